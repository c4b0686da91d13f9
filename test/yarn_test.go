package test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/internal/flink/rest"
	"drey/internal/storage"
	"drey/test/fixture"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/tier"
)

func newYARNProject(t *testing.T) harness.HadoopProject {
	t.Helper()
	return newProject(t).UseSharedHadoop()
}

func waitForNoApplication(p harness.HadoopProject) {
	p.T.Helper()
	p.WaitUntil("every application to terminate", func() bool { return len(p.ListApplications()) == 0 })
}

// assertValuesNotStored searches every file in the project's state directory for values, also in base64.
func assertValuesNotStored(p harness.HadoopProject, values ...string) {
	p.T.Helper()
	var patterns []string
	for _, value := range values {
		patterns = append(patterns, value)
		for offset := range 3 { // The encoding depends on where in a group of three bytes the value starts.
			tail := value[offset:]
			patterns = append(patterns, base64.StdEncoding.EncodeToString([]byte(tail[:len(tail)/3*3])))
		}
	}
	stagedFileCount := 0
	for paths := []string{p.StatePath()}; len(paths) > 0; paths = paths[1:] {
		entries, err := p.HDFS.List(p.T.Context(), paths[0])
		if !errors.Is(err, fs.ErrNotExist) { // Flink deletes old checkpoints meanwhile.
			harness.Check(p.T, err)
		}
		for _, entry := range entries {
			path := storage.Join(paths[0], entry.Name)
			if entry.IsDir {
				paths = append(paths, path)
				continue
			}
			if isFlinkJar := strings.Contains(path, "/_flink/") && entry.Size > 1<<20; isFlinkJar {
				continue
			}
			content, err := storage.ReadFile(p.T.Context(), p.HDFS, path)
			if err != nil && !strings.Contains(path, "/checkpoints/") {
				p.T.Error(err)
			}
			if strings.Contains(path, "/_staging/") {
				stagedFileCount++
			}
			for _, pattern := range patterns {
				if bytes.Contains(content, []byte(pattern)) {
					p.T.Errorf("%s contains %q", path, pattern)
				}
			}
		}
	}
	if stagedFileCount == 0 {
		p.T.Error("found no staged file to search")
	}
}

// verifyYARNLifecycle starts, upgrades, kills, resumes and stops a job, to check one combination of Flink and Hadoop.
func verifyYARNLifecycle(t *testing.T, p harness.HadoopProject, mode cluster.Mode) {
	t.Helper()
	const password = "value-of-the-password"
	p.Env = append(p.Env, "PASSWORD="+password)
	clusterSpec := harness.With(harness.NewYARNCluster(mode), "env", keys{"COUNTER_ENV": "${PASSWORD}"})
	clusterSpec["config"].(keys)["example.password"] = "${PASSWORD}"
	job := p.NewCounterJob("orders", "echo="+p.Path("echo"), "password=${PASSWORD}")
	p.WriteJobs(clusterSpec, jobs{"orders": job})
	p.Run("up")
	p.WriteJobs(clusterSpec, jobs{"orders": harness.With(job, "parallelism", 2)})
	p.Run("up")
	p.WaitForCheckpoints("orders", 5)
	if echoed, expected := p.ReadFile("echo"), "arg password="+password+"\nenv "+password+"\n"; !strings.HasSuffix(echoed, expected) {
		t.Errorf("main() received %q, expected it to end in %q", echoed, expected)
	}
	assertValuesNotStored(p, password)

	killed := p.GetStatus("orders")
	p.KillJobManager("orders")
	// Without high availability a second attempt would go back to the run's own restore path.
	waitForNoApplication(p)
	p.WaitForState("orders", "failed")
	newest := p.GetStatus("orders").LatestSnapshot
	p.Run("up")
	resumed := p.GetStatus("orders")
	assertEqual(t, "restoredFrom", resumed.RestoredFrom, newest)
	assertEqual(t, "containers of the killed application", len(p.Hadoop.ListContainers(killed.ApplicationID)), 0)
	p.WaitForOutputGrowth("orders")

	p.Run("down")
	waitForNoApplication(p)
	assertEqual(t, "staging directories", fmt.Sprint(p.ListStagingDirectories()), "[]")
	p.AssertExactlyOnce("orders")
}

func TestYARNApplicationResumesAfterJobManagerKill(t *testing.T) {
	runOnEveryVersion(t, func(t *testing.T, p *project) { verifyYARNLifecycle(t, p.UseSharedHadoop(), cluster.Application) })
}

func TestYARNSessionResumesAfterJobManagerKill(t *testing.T) {
	runOnEveryVersion(t, func(t *testing.T, p *project) {
		h := p.UseSharedHadoop()
		p.State = h.Hadoop.WebHDFS + "/team/" + p.Name
		verifyYARNLifecycle(t, h, cluster.Session)
	})
}

func TestYARNOnOlderHadoopWithStateOnWebHDFS(t *testing.T) {
	tier.RequireExtended(t)
	for _, version := range []string{hadooptest.OldestVersion, hadooptest.PreviousVersion} {
		t.Run(version, func(t *testing.T) {
			p := newProject(t).UseHadoop(harness.StartHadoop(t, hadooptest.Options{Version: version}))
			p.State = p.Hadoop.WebHDFS + "/team/" + p.Name
			verifyYARNLifecycle(t, p, cluster.Application)
		})
	}
}

func TestKilledYARNSessionIsRecreatedOnceAndEachJobResumes(t *testing.T) {
	p := newYARNProject(t)
	verifyThreeJobsResume(t, p.Project, harness.NewYARNCluster(cluster.Session), func() {
		p.KillJobManager("a")
		waitForNoApplication(p)
	})
	assertEqual(t, "applications", len(p.ListApplications()), 1)

	p.State += "/moved"
	p.WriteJobs(harness.NewYARNCluster(cluster.Session), jobs{"a": p.NewCounterJob("a")})
	p.Start("up").ExpectExit(exitRejected, "a copy of this job")
}

func TestExternalYARNSessionIsFoundByNameOrIDAndNotTerminated(t *testing.T) {
	p := newYARNProject(t)
	flinkDist := harness.Must(harness.InstallFlink(t.Context(), p.Flink))(t)
	p.WriteFile("conf/config.yaml", `{jobmanager.memory.process.size: 900m, taskmanager.memory.process.size: 1100m,
 rest.bind-address: 127.0.0.1, jobmanager.bind-host: 127.0.0.1, taskmanager.bind-host: 127.0.0.1,
 yarn.staging-directory: "`+p.State+`", yarn.properties-file.location: "`+p.Dir+`",
 env.java.opts.all: "-XX:TieredStopAtLevel=1 --add-opens=java.base/java.util=ALL-UNNAMED --add-opens=java.base/java.lang=ALL-UNNAMED"}`)
	if !p.Flink.AtLeast("1.19") {
		t.Skip("the configuration is in the newer format")
	}
	// This is the command that yarn-session.sh runs.
	client := exec.CommandContext(t.Context(), "java", "-cp", flinkDist.Home+"/lib/*:"+p.Hadoop.Classpath,
		"org.apache.flink.yarn.cli.FlinkYarnSessionCli", "-j", filepath.Join(flinkDist.Home, flinkDist.DistJar), "-d", "-nm", p.Name)
	client.Env = slices.Concat(os.Environ(), p.Hadoop.Env(), []string{
		"HADOOP_USER_NAME=" + hadooptest.Owner, "FLINK_CONF_DIR=" + p.Path("conf"), "FLINK_LIB_DIR=" + flinkDist.Home + "/lib",
	})
	harness.Check(t, fixture.Run(client))
	id := p.ListApplications()[0].ID
	for _, nameOrID := range []string{p.Name, id} {
		p.WriteJobs(keys{"type": "yarn", "application": nameOrID}, jobs{"orders": p.NewCounterJob("orders")})
		p.Run("up")
		assertEqual(t, "applicationId", p.GetStatus("orders").ApplicationID, id)
		p.WaitForOutputGrowth("orders")
	}
	p.Run("down", "--yes")
	assertEqual(t, "applications after down", len(p.ListApplications()), 1)
}

func TestYARNCommandsWithSpecialCharactersAndSecondUser(t *testing.T) {
	p := newYARNProject(t)
	specialText := `it's "odd" #1; $(touch pwned) {{x}} ` + "`id` <LOG_DIR>"
	p.WriteFile("app settings.properties", "colour=red")
	job := p.NewCounterJob("orders", "echo="+p.Path("echo"), specialText, "app settings.properties")
	job["files"], job["env"], job["display-name"] = []string{"app settings.properties"}, keys{"COUNTER_ENV": specialText}, p.Name+" "+specialText
	clusterSpec := harness.With(harness.NewYARNCluster(cluster.Application), "tags", []string{"billing"})
	p.WriteJobs(clusterSpec, jobs{"orders": job})
	p.Start("doctor").ExpectExit(0, "queue")
	var previews []struct{ Action string }
	p.RunJSON(&previews, "plan")
	assertEqual(t, "planned actions", fmt.Sprint(previews), "[{start}]")
	p.Run("up")
	for _, line := range []string{"arg " + specialText + "\n", "content colour=red\n", "env " + specialText + "\n"} {
		if echoed := p.ReadFile("echo"); !strings.Contains(echoed, line) {
			t.Errorf("main() did not receive %q:\n%s", line, echoed)
		}
	}
	app := p.ListApplications()[0]
	assertEqual(t, "application's name", app.Name, p.Name+" "+specialText)
	assertEqual(t, "applicationId", p.GetStatus("orders").ApplicationID, app.ID)
	assertEqual(t, "has the user's tag", strings.Contains(app.ApplicationTags, "billing"), true)
	p.Start("logs", "orders", "--tail", "0").ExpectExit(0, "jobmanager.log", "Completed checkpoint", "taskmanager.log")
	savepoint := strings.TrimSpace(p.Run("savepoint", "orders"))
	p.Start("snapshots", "orders").ExpectExit(0, savepoint)
	p.Run("verify", "orders")

	state := p.State
	p.State += "/moved"
	p.WriteJobs(clusterSpec, jobs{"orders": job})
	p.Start("up").ExpectExit(exitRejected, "a copy of this job")
	p.State = state
	p.WriteJobs(clusterSpec, jobs{"orders": job})

	setUser := func(user string) { p.Env = append(p.Env, "HADOOP_USER_NAME="+user) }
	setUser(hadooptest.NonMember)
	p.Start("up").ExpectExit(exitFailed, hadooptest.NonMember)
	setUser(hadooptest.Teammate)
	p.Run("stop", "orders")
	_, _, pathWithoutScheme := storage.Split(p.GetStatus("orders").LatestSnapshot)
	p.Run("up", "orders", "--from", pathWithoutScheme)
	p.WaitForOutputGrowth("orders")
	assertEqual(t, "user", p.ListApplications()[0].User, hadooptest.Teammate)
	p.Run("cancel", "orders")
	p.Run("gc", "--yes")
	waitForNoApplication(p)
	assertEqual(t, "staging directories", fmt.Sprint(p.ListStagingDirectories()), "[]")
}

func TestRepeatedYARNUpgradesLeakNoApplicationOrDirectory(t *testing.T) {
	p := newYARNProject(t)
	upgradeCount := 3
	if tier.IsExtended() {
		upgradeCount = 10
	}
	for upgrade := range 1 + upgradeCount {
		p.WriteJobs(harness.NewYARNCluster(cluster.Application), jobs{"orders": p.NewCounterJob("orders", fmt.Sprint("tag=", upgrade))})
		p.Run("up")
		// The id is the name of a directory in java.io.tmpdir.
		jobManagerID := harness.Must(rest.New(p.GetStatus("orders").URL, nil).GetJobManagerID(t.Context()))(t)
		if _, err := os.Stat(filepath.Join("/tmp", jobManagerID)); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("the JobManager's directory %s is in the node's /tmp (%v), expected it in its container", jobManagerID, err)
		}
	}
	p.WaitForOutputGrowth("orders")
	assertEqual(t, "applications", len(p.ListApplications()), 1)
	assertEqual(t, "staging directories", fmt.Sprint(p.ListStagingDirectories()), fmt.Sprint([]string{p.GetStatus("orders").ApplicationID}))
}

func TestFullYARNQueueGetsOneApplicationAndUpgradeStopsFirst(t *testing.T) {
	p, blocker := newYARNProject(t), harness.New(t).UseSharedHadoop()
	small := harness.With(harness.NewYARNCluster(cluster.Application), "queue", hadooptest.SmallQueue)
	blocker.WriteJobs(small, jobs{"hog": blocker.NewCounterJob("hog")})
	blocker.Run("up")

	p.WriteJobs(small, jobs{"orders": p.NewCounterJob("orders")})
	first := p.Start("up")
	first.WaitForOutput("waiting for resources in the queue root.small")
	first.Kill()
	p.Start("up", "--timeout", "4s").ExpectExit(exitUnknown, "waiting for resources in the queue root.small")
	assertEqual(t, "state", p.GetStatus("orders").State, "starting")
	blocker.Run("cancel", "hog")
	p.Run("up")
	assertEqual(t, "applications", len(p.ListApplications()), 1)
	assertEqual(t, "run", p.GetStatus("orders").Run, 1)

	p.WriteJobs(small, jobs{"orders": p.NewCounterJob("orders", "fail=main")})
	p.Start("up").ExpectExit(exitRejected, "was built on this machine", "The old run keeps running")
	assertEqual(t, "run", p.GetStatus("orders").Run, 1)

	p.WriteJobs(small, jobs{"orders": p.NewCounterJob("orders", "tag=new")})
	p.Start("up").ExpectExit(0, "no capacity for both runs; stopping")
	p.WaitForOutputGrowth("orders")
}

func TestGateTimeoutReleasesContainers(t *testing.T) {
	p := newYARNProject(t)
	p.WriteFile("hold", "")
	job := harness.With(p.NewCounterJob("orders", "hold="+p.Path("hold")), "config", keys{"drey.gate-timeout": "1s"})
	p.WriteJobs(harness.NewYARNCluster(cluster.Application), jobs{"orders": job})
	up := p.Start("up")
	up.WaitForOutput("waits for its cluster")
	up.Kill()
	application := p.ListApplications()[0].ID
	p.RemoveFile("hold")
	waitForNoApplication(p)
	p.WaitUntil("its containers to exit", func() bool { return len(p.Hadoop.ListContainers(application)) == 0 })
	p.Start("status", "orders").ExpectExit(0, "timed out waiting at the gate")
	assertEqual(t, "output", p.AssertExactlyOnce("orders"), 0)
}

func TestResourceManagerErrorsDoNotConfirmTermination(t *testing.T) {
	p := newYARNProject(t)
	proxy := routeThroughProxy(t, p, p.Hadoop.ResourceManagerURL)
	p.WriteJobs(harness.NewYARNCluster(cluster.Application), jobs{"orders": p.NewCounterJob("orders")})
	p.Run("up")
	first := p.GetStatus("orders")

	newResponseHook := func(code int, header, value, body string) harness.Hook {
		return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set(header, value)
			w.WriteHeader(code)
			fmt.Fprint(w, body)
		}
	}
	rewriteToUnknownApplication := func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		r.URL.Path = regexp.MustCompile(`application_\d+`).ReplaceAllString(r.URL.Path, "application_1")
		r.URL.RawQuery = "user=nobody"
		forward.ServeHTTP(w, r)
	}
	p.WriteJobs(harness.NewYARNCluster(cluster.Application), jobs{"orders": p.NewCounterJob("orders", "tag=new")})
	for name, hook := range map[string]harness.Hook{
		"no response":   harness.DropConnection,
		"401":           newResponseHook(http.StatusUnauthorized, "WWW-Authenticate", "Basic", "Authentication required"),
		"standby":       newResponseHook(http.StatusTemporaryRedirect, "Refresh", "3", "This is standby RM."),
		"HTML":          newResponseHook(http.StatusOK, "Content-Type", "text/html", "<html>Sign in</html>"),
		"a proxy's 404": newResponseHook(http.StatusNotFound, "Content-Type", "text/html", "<html>Not found</html>"),
	} {
		proxy.SetHook(hook)
		assertEqual(t, "state after "+name, p.GetStatus("orders").State, "unknown")
		p.Start("up", "--timeout", "1s").ExpectExit(exitUnknown)
	}
	// A restarted ResourceManager does not know the application, but the JobManager still responds.
	proxy.SetHook(rewriteToUnknownApplication)
	assertEqual(t, "state after a real 404", p.GetStatus("orders").State, "running")

	proxy.SetHook(nil)
	assertEqual(t, "applications", len(p.ListApplications()), 1)
	assertEqual(t, "job id", p.GetStatus("orders").FlinkJobID, first.FlinkJobID)
	p.WaitForOutputGrowth("orders")

	// The JobManager's address comes from the ResourceManager, even if the journal has a stale one.
	head := p.Hadoop.HDFS + "/team/" + p.Name + "/" + p.Name + "/orders/journal/000000"
	records := harness.Must(p.HDFS.List(t.Context(), head))(t)
	head = storage.Join(head, records[len(records)-1].Name)
	staleRecord := strings.ReplaceAll(string(harness.Must(storage.ReadFile(t.Context(), p.HDFS, head))(t)), first.URL, proxy.URL)
	harness.Check(t, p.HDFS.RemoveAll(t.Context(), head))
	harness.Check(t, p.HDFS.Create(t.Context(), head, strings.NewReader(staleRecord)))
	assertEqual(t, "url", p.GetStatus("orders").URL, first.URL)
	p.Start("stop", "orders").ExpectExit(0, "savepoint-")
}

// This test is not parallel, since safe mode would disrupt the other tests.
func TestYARNAndHDFSRejectionsAreReportedAndCleanedUp(t *testing.T) {
	p := harness.New(t).UseSharedHadoop()
	clusterSpec, job := harness.NewYARNCluster(cluster.Application), p.NewCounterJob("orders")
	assertUpFails := func(clusterSpec, job keys, expectedTexts ...string) {
		t.Helper()
		p.WriteJobs(clusterSpec, jobs{"orders": job})
		p.Start("doctor").ExpectExit(exitFailed, expectedTexts...)
		p.Start("up").ExpectExit(exitFailed, expectedTexts...)
		assertEqual(t, "applications", len(p.ListApplications()), 0)
		assertEqual(t, "staging directories", fmt.Sprint(p.ListStagingDirectories()), "[]")
	}
	assertUpFails(harness.With(clusterSpec, "queue", "streaming"), job, "streaming", "default")
	assertUpFails(clusterSpec, harness.With(job, "config", keys{"taskmanager.memory.process.size": "64g"}), "8192")
	assertUpFails(clusterSpec, harness.With(job, "config", keys{"jobmanager.memory.process.size": "64g"}), "8192")

	harness.Check(t, p.Hadoop.SetSafeMode(t.Context(), true))
	t.Cleanup(func() { harness.Check(t, p.Hadoop.SetSafeMode(context.Background(), false)) })
	assertUpFails(clusterSpec, job, "safe mode")
	harness.Check(t, p.Hadoop.SetSafeMode(t.Context(), false))

	p.WriteJobs(clusterSpec, jobs{"orders": harness.With(job, "config", keys{"env.java.opts.jobmanager": "-javaagent:no-such.jar"})})
	p.Start("up").ExpectExit(exitFailed, "no-such.jar")
	p.Start("logs", "orders").ExpectExit(0, "no-such.jar")
	assertEqual(t, "staging directories", fmt.Sprint(p.ListStagingDirectories()), "[]")

	p.State = "hdfs:///not-ours"
	assertUpFails(clusterSpec, job, hadooptest.Owner)
	p.State = p.Path("state")
	p.WriteJobs(clusterSpec, jobs{"orders": job})
	p.Start("up").ExpectExit(exitUsage, "state")
}

func TestJobMovesBetweenYARNAndLocalClusterAndIsAdopted(t *testing.T) {
	p := newYARNProject(t)
	p.Env = append(p.Env, "PATH="+os.Getenv("PATH"))
	job := harness.With(p.NewCounterJob("orders"), "display-name", p.Name)
	for _, clusterSpec := range []keys{harness.NewYARNCluster(cluster.Session), harness.NewLocalCluster(cluster.Session), harness.NewYARNCluster(cluster.Application)} {
		p.WriteJobs(clusterSpec, jobs{"orders": job})
		p.Run("up")
		p.WaitForOutputGrowth("orders")
	}

	// For another project, the application is equivalent to one that a launch script started.
	application := p.GetStatus("orders").ApplicationID
	adopter := harness.New(t).UseSharedHadoop()
	adopter.WriteFile("conf/flink-conf.yaml", fmt.Sprintf("state.checkpoints.dir: %s/%s/orders/checkpoints\n", p.State, p.Name))
	adopter.WriteJobs(harness.NewYARNCluster(cluster.Application), jobs{"orders": harness.With(harness.With(job, "display-name", adopter.Name), "conf-dir", "conf")})
	adopter.Start("up").ExpectExit(exitRejected, "--from "+p.Hadoop.HDFS+"/team/"+p.Name)
	adopter.WriteJobs(harness.NewYARNCluster(cluster.Application), jobs{"orders": job})
	adopter.Start("list", "--all").ExpectExit(0, application)
	adopter.Start("up").ExpectExit(exitRejected, "drey adopt orders "+application)
	adopter.Run("adopt", "orders", application)
	p.WaitForOutputGrowth("orders")
}

// copyExample copies examples/bbdata into the project, and returns a function that runs its launch.sh.
func copyExample(t *testing.T, p harness.HadoopProject) func(code int, args ...string) {
	t.Helper()
	for _, name := range []string{"launch.sh", "augmenter.sql", "saver.sql", "conf/conf-saver/flink-conf.yaml", "conf/conf-augmenter/flink-conf.yaml", "bbdata.properties", "yarn.yaml"} {
		text := string(harness.Must(os.ReadFile(filepath.Join("../examples/bbdata", name)))(t))
		text = strings.NewReplacer("hdfs:///bbdata", p.State, "project: bbdata", "project: "+p.Name, "BBDATA", p.Name, ": 5 s", ": 500 ms").Replace(text)
		if strings.HasPrefix(name, "conf/") {
			text += "env.java.opts.all: -XX:TieredStopAtLevel=1\n"
		}
		p.WriteFile(name, text)
	}
	harness.Check(t, os.Symlink("yarn.yaml", p.Path("drey.yaml")))
	return func(code int, args ...string) {
		t.Helper()
		p.StartScript("launch.sh", args...).ExpectExit(code)
	}
}

func TestLaunchScriptRunsExampleOnYARN(t *testing.T) {
	p := newYARNProject(t)
	runLaunchScript := copyExample(t, p)
	data := p.Hadoop.HDFS + "/team/" + p.Name + "/data"
	for _, name := range []string{"objects/objects.csv", "measures/first.csv", "augmented/.keep"} {
		content := harness.Must(fs.ReadFile(os.DirFS("../examples/bbdata/data"), name))(t)
		harness.Check(t, p.HDFS.Create(t.Context(), storage.Join(data, name), strings.NewReader(string(content))))
	}
	runLaunchScript(exitUsage, "savr")
	runLaunchScript(exitUsage)
	runLaunchScript(exitUsage, "saver", "")
	runLaunchScript(0, "augmenter")
	runLaunchScript(0, "saver")
	saved := ""
	p.WaitUntil("the saver's output", func() bool {
		dir := storage.Join(data, "saved/object_id=1/month=2026-02")
		parts, _ := p.HDFS.List(t.Context(), dir)
		for _, part := range parts {
			if strings.HasPrefix(part.Name, "part-") {
				saved = string(harness.Must(storage.ReadFile(t.Context(), p.HDFS, storage.Join(dir, part.Name)))(t))
			}
		}
		return saved != ""
	})
	assertEqual(t, "row", strings.ReplaceAll(saved, `"`, ""), "4,2026-02-01 00:05:00,21.4,°C,physics\n")
}

func TestLaunchScriptResumesEachJobFromItsOwnState(t *testing.T) {
	p := newYARNProject(t)
	runLaunchScript := copyExample(t, p)
	newJob := func(name string) keys {
		job := p.NewCounterJob(name, "bbdata.properties", name)
		job["files"], job["conf-dir"] = []string{"bbdata.properties"}, "conf/conf-"+name
		return job
	}
	p.WriteJobs(keys{"type": "yarn"}, jobs{"saver": newJob("saver"), "augmenter": newJob("augmenter")})
	runLaunchScript(0, "augmenter")
	runLaunchScript(0, "saver")
	assertEqual(t, "applications", len(p.ListApplications()), 2)
	p.KillApplication(p.GetStatus("saver").ApplicationID)
	p.WaitForState("saver", "failed")
	runLaunchScript(0, "saver")
	p.WaitForOutputGrowth("saver")

	p.Run("stop", "augmenter")
	savepoint := p.GetStatus("augmenter").LatestSnapshot
	runLaunchScript(exitRejected, "saver", savepoint)
	runLaunchScript(0, "augmenter", savepoint)
	p.WaitForOutputGrowth("augmenter")
}
