package test

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/shlex"

	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/test/fixture"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/tier"
	"drey/test/wait"
)

// knownDifferences lists the properties in which drey's submission may differ from that of Flink's client. The manual has each reason.
var knownDifferences = []struct{ pattern, reason string }{
	{`^tag drey-`, "drey finds its applications by their tags"},
	{`^(file|visibility|taskmanager file|class path) (counter|drey-runner)\.jar$`, "The runner starts first, and loads the job's jar in the user class loader"},
	{`^((file|visibility|taskmanager file|class path) |command -javaagent:)fatal-exit\.jar$`, "The agent lets Flink exit after a fatal error on Java 24 and later"},
	{`^((file|visibility|taskmanager file|class path) |command -javaagent:)drey-state-agent\.jar$`, "The agent keeps the copying of RocksDB's files out of an upgrade's pause"},
	{`^((file|visibility|taskmanager file) drey-env\.sh|command (\.|\./drey-env\.sh|&&))$`, "A file keeps the values of variables out of YARN's logs"},
	{`^((file|visibility|taskmanager file) drey-(java|archive)\.sh|command (/bin/bash|drey-java\.sh|jobmanager|1600|1200))$`, "The JVMs start from [class-data archives]"},
	{`^file (config\.yaml|log4j\.properties)$|^class path config\.yaml$`, "drey writes the configuration, with its own settings"},
	{`^(file|taskmanager file) (log4j-|logback)`, "A log configuration may include the other files of `conf-dir`"},
	{`^visibility `, "Nodes cache these files for the user's next application"},
	{`^env _FLINK_YARN_FILES$`, "The files are staged in the state directory"},
	{`^env (_APP_ID|_CLIENT_HOME_DIR)$`, "Flink does not read them"},
	{`^(env _KRB5_PATH|taskmanager file krb5\.conf)$`, "`krb5.conf` is shipped like any other file"},
	{`^label$`, "The REST API cannot leave the label unset, so drey sends the queue's default"},
	{`^(attempts|first attempt guard)$`, "Without high availability, a second attempt would restore outdated state"},
	{`^keeps containers$`, "The TaskManagers of two attempts must never run at once"},
	{`^command (exec|2>.*|<LOG_DIR>/jobmanager\.err)$`, "YARN then signals Java itself, and quotes its errors in the diagnostics"},
	{`^command -XX:TieredStopAtLevel=1$`, "The JobManager starts sooner"},
	{`^command -Djava\.util\.concurrent\.ForkJoinPool\.common\.parallelism=`, "On few cores, the submit would delay the start of its own job"},
	{`^command --(sun-misc-unsafe-memory-access|enable-native-access|add-opens|add-exports)=`, "The options suit every Java from 11 on"},
	{`^command -Dlogback\.configurationFile=`, "It applies only if the cluster has Logback"},
}

// submissionCase is a configuration that both clients submit. expected holds properties that show that it took effect.
type submissionCase struct {
	name, user string
	config     flink.Config
	expected   map[string]string
}

func listSubmissionCases(inputDir, quorum string) []submissionCase {
	return []submissionCase{
		{"defaults", hadooptest.Owner, flink.Config{}, map[string]string{
			"priority": "2", "file usrlib/user.jar": "FILE", "class path lib": "true", "file plugins/external-resource-gpu/gpu-discovery-common.sh": "FILE",
		}},
		{"queue defaults and files", hadooptest.Owner, flink.Config{
			"yarn.application.queue": "labeled", "yarn.application-attempts": "3",
			"yarn.ship-files": inputDir + "/rules;" + inputDir + "/single.txt", "yarn.ship-archives": inputDir + "/model.zip",
			"security.kerberos.krb5-conf.path": inputDir + "/kerberos.conf",
		}, map[string]string{"priority": "3", "master label": "gpu", "file model.zip": "ARCHIVE", "class path rules/a": "true", "file krb5.conf": "FILE"}},
		{"settings", hadooptest.Owner, flink.Config{
			"yarn.application.queue": "labeled", "yarn.application.node-label": "ssd", "yarn.application.priority": "0",
			"yarn.application.type": "Streaming", "yarn.tags": "a, b", "yarn.view.acls": "colleague team", "yarn.modify.acls": "*",
			"yarn.rolled-logs.include-pattern": "jobmanager.*", "yarn.rolled-logs.exclude-pattern": "gc.*", "yarn.appmaster.vcores": "2",
			"env.java.home": "/opt/java", "containerized.master.env.JAVA_HOME": "/opt/other", "containerized.master.env.CLASSPATH": "/opt/first.jar",
			"env.log.level": "WARN", "env.log.max": "7", "env.java.opts.jobmanager": "-Dmine=1", "jobmanager.memory.process.size": "1200m",
			"yarn.container-start-command-template": "nice %java% %jvmmem% %jvmopts% -Dtemplate=1 %logging% %class% %args% %redirects%",
			"high-availability.type":                "zookeeper", "high-availability.zookeeper.quorum": quorum,
			"high-availability.storageDir": "hdfs:///tmp/ha", "yarn.application-attempts": "2",
		}, map[string]string{"priority": "0", "master label": "ssd", "type": "Streaming", "acl VIEW_APP": "colleague team", "command nice": "true"}},
		{"placement rule", hadooptest.Teammate, flink.Config{"yarn.application.queue": "absent"}, map[string]string{"priority": "4", "placed in": "mapped"}},
	}
}

// startHadoopWithoutCapacity starts a cluster whose queues run no application, and which stores submissions in stateDir.
func startHadoopWithoutCapacity(t *testing.T, stateDir string) *hadooptest.Cluster {
	const root = "yarn.scheduler.capacity.root."
	settings := map[string]string{
		"yarn.resourcemanager.recovery.enabled":   "true",
		"yarn.resourcemanager.store.class":        "org.apache.hadoop.yarn.server.resourcemanager.recovery.FileSystemRMStateStore",
		"yarn.resourcemanager.fs.state-store.uri": "file://" + stateDir,
		"yarn.node-labels.enabled":                "true",
		"yarn.node-labels.fs-store.root-dir":      "file://" + t.TempDir(),
		"yarn.cluster.max-application-priority":   "10",

		"yarn.scheduler.capacity.max-parallel-apps":              "0",
		"yarn.scheduler.capacity.queue-mappings":                 "u:" + hadooptest.Teammate + ":mapped",
		"yarn.scheduler.capacity.queue-mappings-override.enable": "true",

		root + "queues": "default,labeled,mapped", root + "labeled.default-node-label-expression": "gpu", root + "labeled.accessible-node-labels": "gpu,ssd",
		root + "default.capacity": "50", root + "labeled.capacity": "25", root + "mapped.capacity": "25",
	}
	for queue, priority := range map[string]string{"default": "2", "labeled": "3", "mapped": "4"} {
		settings[root+queue+".default-application-priority"] = priority
	}
	for _, label := range []string{"gpu", "ssd"} {
		settings[root+"accessible-node-labels."+label+".capacity"] = "100"
		settings[root+"labeled.accessible-node-labels."+label+".capacity"] = "100"
	}
	hadoop := harness.StartHadoop(t, hadooptest.Options{Settings: settings})
	const labels = `{"nodeLabelInfo":[{"name":"gpu"},{"name":"ssd"}]}`
	harness.Must(hadoop.CallDaemon(t.Context(), hadooptest.ResourceManager, http.MethodPost, "/ws/v1/cluster/add-node-labels", labels))(t)
	return hadoop
}

// assembleFlinkHome returns a small distribution that has Flink's scripts, from Apache's Python package.
func assembleFlinkHome(p *project) string {
	linkFlinkHome(p, "lib/flink-dist*", "lib/log4j*", "plugins/external-resource-gpu/*", "bin/bash-java-utils.jar")
	p.WriteFile("flink/lib/hive-site.xml", "<configuration/>")
	writeZip(p, "flink/usrlib/user.jar", "entry", "user")
	downloads, version := p.T.TempDir(), harness.Must(dist.Open(p.Path("flink")))(p.T).Version
	harness.Check(p.T, fixture.Run(exec.CommandContext(p.T.Context(), "python3", "-m", "pip", "download", "--dest", downloads,
		"--no-deps", "--only-binary", ":all:", "--python-version", "3.11", "apache-flink=="+string(version))))
	wheel := harness.Must(zip.OpenReader(harness.Must(filepath.Glob(filepath.Join(downloads, "*.whl")))(p.T)[0]))(p.T)
	defer wheel.Close()
	for _, name := range []string{"bin", "conf"} {
		harness.Check(p.T, os.CopyFS(p.Path("flink", name), harness.Must(fs.Sub(wheel, "pyflink/"+name))(p.T)))
	}
	// Flink's scripts do not support the characters in the project's path.
	home := filepath.Join(p.T.TempDir(), "flink")
	harness.Check(p.T, os.Rename(p.Path("flink"), home))
	return home
}

type pendingApplication struct {
	ID, Queue, AMNodeLabelExpression string
	Priority                         int
}

// waitForSubmission returns the first accepted application that is not in known, and adds it.
func waitForSubmission(p harness.HadoopProject, known map[string]bool, hasClientExited func() bool) (app pendingApplication) {
	p.T.Helper()
	p.WaitUntil("a submission", func() bool {
		var reply struct {
			Apps struct{ App []pendingApplication }
		}
		text := harness.Must(p.Hadoop.CallDaemon(p.T.Context(), hadooptest.ResourceManager, http.MethodGet, "/ws/v1/cluster/apps?states=ACCEPTED", ""))(p.T)
		harness.Check(p.T, json.Unmarshal(text, &reply))
		for _, candidate := range reply.Apps.App {
			if !known[candidate.ID] {
				app = candidate
			}
		}
		return app.ID != "" || hasClientExited()
	})
	known[app.ID] = true
	return app
}

func submitWithFlinksClient(p harness.HadoopProject, home string, testCase submissionCase, known map[string]bool) pendingApplication {
	p.T.Helper()
	java := harness.Must(fixture.ProvideJava(p.T.Context(), dist.JavaRange{Program: "Flink's client", Oldest: 17, Newest: 17}))(p.T)
	scratch := p.T.TempDir()
	harness.Check(p.T, os.Link(p.Path("counter.jar"), filepath.Join(scratch, "counter.jar")))
	args := []string{filepath.Join(home, "bin", "flink"), "run", "-t", "yarn-application"}
	for key, value := range testCase.config {
		args = append(args, "-D"+key+"="+value)
	}
	client := exec.Command("bash", append(args, filepath.Join(scratch, "counter.jar"))...)
	client.Env = append(p.Hadoop.EnvAs(testCase.user), "JAVA_HOME="+java.Home, "PATH="+java.Home+"/bin:/usr/bin:/bin",
		"FLINK_LOG_DIR="+scratch, "JVM_ARGS=-XX:TieredStopAtLevel=1 -Djava.io.tmpdir="+scratch)
	var output strings.Builder
	client.Stdout, client.Stderr, client.SysProcAttr = &output, &output, &syscall.SysProcAttr{Setpgid: true}
	harness.Check(p.T, client.Start())
	exited := make(chan error, 1)
	go func() { exited <- client.Wait() }()
	defer func() { _ = syscall.Kill(-client.Process.Pid, syscall.SIGKILL) }() // It waits for a JobManager.
	app := waitForSubmission(p, known, func() bool { return len(exited) > 0 })
	if app.ID == "" {
		p.T.Fatalf("Flink's client exited:\n%s", &output)
	}
	return app
}

func submitWithDrey(p harness.HadoopProject, home string, testCase submissionCase, known map[string]bool) pendingApplication {
	p.T.Helper()
	p.Env = append(p.Env, "HADOOP_USER_NAME="+testCase.user)
	writeJobWithFlinkHome(p.Project, home, keys{"type": "yarn"}, keys{"jar": "counter.jar", "conf-dir": home + "/conf", "config": testCase.config})
	up := p.Start("up")
	defer up.Kill()
	app := waitForSubmission(p, known, up.HasExited)
	if app.ID == "" {
		p.T.Fatalf("drey exited:\n%s", up.Output())
	}
	// After a placement rule, drey corrects the priority. The caller reports a wrong one.
	_ = wait.Until(p.T.Context(), 10*time.Second, 50*time.Millisecond, func() bool {
		text := harness.Must(p.Hadoop.CallDaemon(p.T.Context(), hadooptest.ResourceManager, http.MethodGet, "/ws/v1/cluster/apps/"+app.ID, ""))(p.T)
		harness.Check(p.T, json.Unmarshal(text, &struct{ App *pendingApplication }{&app}))
		return fmt.Sprint(app.Priority) == testCase.expected["priority"]
	})
	return app
}

var (
	descriptorKey     = regexp.MustCompile(`"resourceKey":"([^"]*)"`)
	firstAttemptGuard = regexp.MustCompile(`^\[\[.*?exit 1;.*?; `)
)

// splitProperties replaces each property that is a list with a property for each item.
func splitProperties(t *testing.T, properties map[string]string, app pendingApplication) {
	extract := func(name string) string {
		defer delete(properties, name)
		return properties[name]
	}
	properties["priority"], properties["master label"] = fmt.Sprint(app.Priority), app.AMNodeLabelExpression
	properties["placed in"] = strings.TrimPrefix(app.Queue, "root.")
	for _, match := range descriptorKey.FindAllStringSubmatch(extract("env _CLIENT_SHIP_FILES")+extract("env _FLINK_DIST_JAR"), -1) {
		properties["taskmanager file "+match[1]] = "true"
	}
	flinkClasspath := extract("env _FLINK_CLASSPATH")
	properties["env CLASSPATH"] = strings.ReplaceAll(strings.Replace(properties["env CLASSPATH"], flinkClasspath, "FLINK", 1), "::", ":")
	for entry := range strings.SplitSeq(flinkClasspath, ":") {
		// An empty entry is the working directory.
		if entry = filepath.Clean(entry); properties["class path "+entry] == "" && findDifference("class path "+entry) < 0 {
			properties["class path order"] += " " + entry
		}
		properties["class path "+entry] = "true"
	}
	command := extract("command")
	properties["first attempt guard"] = firstAttemptGuard.FindString(command)
	// The NodeManager puts the command between double quotes.
	command = strings.NewReplacer(`\"`, `"`, `\$`, "$", "1> ", "1>", "2> ", "2>").Replace(firstAttemptGuard.ReplaceAllString(command, ""))
	for _, word := range harness.Must(shlex.Split(command))(t) {
		properties["command "+word] = "true"
	}
}

func findDifference(property string) int {
	return slices.IndexFunc(knownDifferences, func(known struct{ pattern, reason string }) bool {
		return regexp.MustCompile(known.pattern).MatchString(property)
	})
}

// readSubmissions returns the properties of each application, by its id.
func readSubmissions(t *testing.T, hadoop *hadooptest.Cluster, stateDir, distJar string) map[string]map[string]string {
	command := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-cp", hadoop.Classpath, "testdata/PrintSubmissions.java", stateDir)
	command.Stderr = t.Output()
	output := strings.ReplaceAll(string(harness.Must(command.Output())(t)), distJar, "flink-dist.jar")
	submissions := map[string]map[string]string{}
	for line := range strings.Lines(output) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), "\t", 3); len(fields) == 3 {
			if submissions[fields[0]] == nil {
				submissions[fields[0]] = map[string]string{}
			}
			submissions[fields[0]][fields[1]] = fields[2]
		}
	}
	return submissions
}

func TestSubmissionMatchesFlinksClient(t *testing.T) {
	tier.RequireExtended(t)
	stateDir, inputs := t.TempDir(), harness.New(t)
	hadoop, home := startHadoopWithoutCapacity(t, stateDir), assembleFlinkHome(inputs)
	inputs.Dir = t.TempDir()
	for _, name := range []string{"rules/a/b.txt", "rules/c.txt", "single.txt", "kerberos.conf"} {
		inputs.WriteFile(name, name)
	}
	writeZip(inputs, "model.zip", "entry", "model")
	writeZip(inputs, "rules/shipped.jar", "entry", "jar")

	quorum := httptest.NewServer(http.NotFoundHandler()) // No JobManager starts, so it gets no request.
	defer quorum.Close()
	testCases, known := listSubmissionCases(inputs.Dir, quorum.Listener.Addr().String()), map[string]bool{}
	var pairs [][2]pendingApplication
	var p harness.HadoopProject
	for index, testCase := range testCases {
		p = harness.New(t).UseHadoop(hadoop)
		testCase.config["yarn.application.name"] = fmt.Sprint("flink-", index)
		byDrey := submitWithDrey(p, home, testCase, known)
		pairs = append(pairs, [2]pendingApplication{submitWithFlinksClient(p, home, testCase, known), byDrey})
	}

	submissions := readSubmissions(t, hadoop, stateDir, filepath.Base(harness.Must(dist.Open(home))(t).DistJar))
	isObserved := make([]bool, len(knownDifferences))
	for index, testCase := range testCases {
		expected, actual := submissions[pairs[index][0].ID], submissions[pairs[index][1].ID]
		splitProperties(t, expected, pairs[index][0])
		splitProperties(t, actual, pairs[index][1])
		for property, value := range testCase.expected {
			if !strings.HasPrefix(actual[property], value) {
				t.Errorf("%s: %s is %q, expected %q", testCase.name, property, actual[property], value)
			}
		}
		all := maps.Clone(expected)
		maps.Copy(all, actual)
		for _, property := range slices.Sorted(maps.Keys(all)) {
			if expected[property] == actual[property] {
				continue
			}
			if known := findDifference(property); known >= 0 {
				isObserved[known] = true
			} else {
				t.Errorf("%s: %s is %.300q from drey and %.300q from Flink's client", testCase.name, property, actual[property], expected[property])
			}
		}
	}
	for index, known := range knownDifferences {
		if !isObserved[index] {
			t.Errorf("no property that matches %s differs", known.pattern)
		}
	}

	// The application of Flink's client in the case "settings" has the type Streaming.
	p.KillApplication(pairs[2][1].ID)
	p = harness.New(t).UseHadoop(hadoop)
	p.WriteJobs(keys{"type": "yarn"}, jobs{"job": keys{"jar": "counter.jar", "config": keys{"yarn.application.name": "flink-2"}}})
	p.Start("up").ExpectExit(exitRejected, pairs[2][0].ID)

	writeJobWithFlinkHome(p.Project, home, keys{"type": "yarn", "queue": "absent"}, keys{"jar": "counter.jar"})
	p.Start("up").ExpectExit(exitFailed, "one of default, labeled, mapped", "unknown queue")
}

func TestApplicationOfAnotherOwnerIsReported(t *testing.T) {
	tier.RequireExtended(t)
	const filtersKey = "hadoop.http.filter.initializers"
	filters := "org.apache.hadoop.http.lib.StaticUserWebFilter,org.apache.hadoop.security.HttpCrossOriginFilterInitializer"
	p := harness.New(t).UseHadoop(harness.StartHadoop(t, hadooptest.Options{Settings: map[string]string{filtersKey: filters}}))
	linkFlinkHome(p.Project, "lib/flink-dist*")
	writeJobWithFlinkHome(p.Project, "flink", keys{"type": "yarn"}, keys{"jar": "counter.jar"})
	p.Start("doctor").ExpectExit(exitFailed, "as dr.who", filtersKey)
	p.Start("up").ExpectExit(exitFailed, "as dr.who", filtersKey)
}

func TestManualListsDifferencesFromFlinksClient(t *testing.T) {
	manual := string(harness.Must(os.ReadFile("../docs/flink-client.md"))(t))
	for _, known := range knownDifferences {
		if !strings.Contains(manual, known.reason) {
			t.Errorf("docs/flink-client.md lacks the reason %q", known.reason)
		}
	}
}
