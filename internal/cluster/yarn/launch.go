package yarn

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/sync/errgroup"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/internal/flink/process"
	"drey/internal/flink/runner"
	"drey/internal/hadoop"
	"drey/internal/storage"
)

const (
	distKey   = "flink-dist.jar"
	runnerKey = "drey-runner.jar"
)

// launchPlan holds everything that is needed to submit a cluster, except its application id.
type launchPlan struct {
	setup                           process.ClusterSetup
	jobManager                      process.Command
	jobManagerSize, taskManagerSize containerSize
	sharedFiles, privateFiles       []sharedFile
	envFile                         []byte
	identity                        kerberosIdentity
	// stagingKey and decryptCommand are zero unless the staged files are encrypted.
	stagingKey     *stagingKey
	decryptCommand string

	user, name, queue string
	tags              []string
	// priority is negative unless it is configured.
	priority int
	// commandTemplate is the user's yarn.container-start-command-template.
	commandTemplate string
	isSingleHost    bool
}

func getQueueName(request cluster.Request) string {
	return cmp.Or(request.Queue, request.Config["yarn.application.queue"])
}

// getApplicationName prefers a display name to yarn.application.name, unless it is only the job's name.
func (p *Provider) getApplicationName(request cluster.Request) string {
	configured := request.Config["yarn.application.name"]
	if request.DisplayName == request.Job && configured != "" {
		return configured
	}
	return cmp.Or(request.DisplayName, configured, p.project+" "+cmp.Or(request.Job, request.Name))
}

// planLaunch validates request and builds its plan. It writes nothing to storage.
func (p *Provider) planLaunch(ctx context.Context, request cluster.Request) (launchPlan, error) {
	isSingleHost, err := p.isSingleHost(ctx)
	if err != nil {
		return launchPlan{}, err
	}
	return p.planLaunchOnNodes(ctx, request, isSingleHost)
}

func (p *Provider) planLaunchOnNodes(ctx context.Context, request cluster.Request, isSingleHost bool) (launchPlan, error) {
	if err := p.checkStateDirectory(request.Runtime.Version, isSingleHost); err != nil {
		return launchPlan{}, err
	}
	config, err := p.buildConfig(request, isSingleHost)
	if err != nil {
		return launchPlan{}, err
	}
	l := launchPlan{
		setup: process.ClusterSetup{
			Version: request.Runtime.Version, Java: process.UnknownJava, IsSession: request.Mode == cluster.Session,
			Config: config, LogConfigFiles: request.LogFiles,
		},
		user:  p.conf.User,
		name:  p.getApplicationName(request),
		queue: getQueueName(request),

		commandTemplate: request.Config[templateKey], isSingleHost: isSingleHost,
	}
	if l.identity, err = p.resolveIdentity(config); err != nil {
		return launchPlan{}, err
	}
	if l.tags, err = p.buildTags(request); err != nil {
		return launchPlan{}, err
	}
	if l.envFile, err = buildEnvFile(request.Env); err != nil {
		return launchPlan{}, err
	}
	if len(request.Env) == 0 { // It then holds no secret, and need not be written for each launch.
		l.sharedFiles, l.envFile = append(l.sharedFiles, newSharedBytes(envKey, l.envFile)), nil
	}
	if err := l.sizeContainers(); err != nil {
		return launchPlan{}, err
	}
	config[templateKey] = buildStartScript(l.commandTemplate, process.TaskManager, l.taskManagerSize)
	l.sharedFiles = append(l.sharedFiles, listLauncherFiles()...)
	if len(request.VariableValues) > 0 || l.identity.keytab != nil {
		if err := l.enableEncryption(request.Env["JAVA_HOME"]); err != nil {
			return launchPlan{}, err
		}
	}
	flinkDist, err := dist.FindOrInstall(ctx, request.Runtime, p.reportProgress)
	if err != nil {
		return launchPlan{}, err
	}
	err = p.collectSharedFiles(&l, flinkDist)
	l.addShippedFiles(ctx, request.Files)
	l.separatePrivateFiles()
	l.sharedFiles = append(l.sharedFiles, newSharedLibraries(ctx, request.Libraries)...)
	return l, err
}

// prepareSubmission stores a launch's files and fetches its tokens. defaults is the zero queue if it is not known yet.
func (p *Provider) prepareSubmission(ctx context.Context, l launchPlan, instance cluster.Instance, defaults queue) (submission, error) {
	var shared, staged, private []resource
	var tokens []hadoop.Token
	var group errgroup.Group
	if defaults.Name == "" {
		group.Go(func() error { defaults = p.findQueueDefaults(ctx, l); return nil })
	}
	group.Go(func() (err error) {
		// The staged configuration protects the shared files from gc, so it precedes their listing.
		if staged, err = p.stageSecretFiles(ctx, l, instance); err != nil {
			return err
		}
		entries, err := p.listIfPresent(ctx, p.getSharedDirectory())
		if err == nil {
			shared, err = p.ensureSharedFiles(ctx, l.sharedFiles, entries)
		}
		return err
	})
	group.Go(func() (err error) { private, err = p.stagePrivateFiles(ctx, l.privateFiles, instance); return err })
	group.Go(func() (err error) { tokens, err = p.fetchTokens(ctx, l); return err })
	if err := group.Wait(); err != nil {
		return submission{}, err
	}
	if tokens != nil && l.identity.keytabPath == "" {
		p.reportProgress(noKeytabWarning)
	}
	s := l.buildSubmission(instance, slices.Concat(shared, staged, private))
	s.addTokens(tokens)
	s.queueDefaults = defaults
	return s, nil
}

func (p *Provider) checkStateDirectory(version flink.Version, isSingleHost bool) error {
	if scheme, _, _ := storage.Split(p.projectDir); scheme == "" && !isSingleHost {
		return fmt.Errorf("YARN's nodes cannot share the local directory %s: set state: to a path on hdfs://", p.projectDir)
	}
	if !version.AtLeast("1.19") && strings.ContainsFunc(p.getFilesDirectory(), func(r rune) bool {
		return unicode.IsSpace(r) || r == ';' || r > unicode.MaxASCII
	}) {
		return fmt.Errorf("Flink %s cannot start TaskManagers from %s, which has a space, a ';' or an accent: "+
			"choose another state directory, or Flink 1.19 or later", version, p.getFilesDirectory())
	}
	return nil
}

func (l *launchPlan) sizeContainers() (err error) {
	if l.jobManager, err = l.setup.BuildCommand(process.JobManager, "", logDirMarker); err != nil {
		return err
	}
	taskManager, err := l.setup.BuildCommand(process.TaskManager, "", logDirMarker)
	number := func(fallback int, keys ...string) int {
		for _, key := range keys {
			if text, set := l.setup.Config[key]; set {
				value, parseErr := strconv.ParseFloat(strings.TrimSpace(text), 32)
				if parseErr != nil {
					err = fmt.Errorf("%s must be a number, not %q", key, text)
				}
				if value >= 0 {
					return int(math.Ceil(value))
				}
			}
		}
		return fallback
	}
	inMB := func(bytes int64) int64 { return (bytes + 1<<20 - 1) >> 20 }
	l.jobManagerSize = containerSize{inMB(l.jobManager.MemoryBytes), number(1, "yarn.appmaster.vcores")}
	l.taskManagerSize = containerSize{inMB(taskManager.MemoryBytes), number(1, "taskmanager.cpu.cores", "yarn.containers.vcores", process.SlotsKey)}
	l.priority = number(-1, "yarn.application.priority")
	return err
}

// collectSharedFiles lists the shared files in the order of the class path.
func (p *Provider) collectSharedFiles(l *launchPlan, flinkDist dist.Distribution) error {
	files, err := l.setup.RenderConfigFiles()
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !isConfigFile(name) {
			l.sharedFiles = append(l.sharedFiles, newSharedBytes(name, files[name]))
		}
	}
	if !l.setup.IsSession || l.isHighlyAvailable() {
		l.sharedFiles = append(l.sharedFiles, newSharedBytes(runnerKey, runner.Jar))
	}
	plugins, err := flinkDist.ListPluginFiles()
	if err != nil {
		return err
	}
	for _, name := range append(plugins, process.BuildClasspath(flinkDist, "")...) {
		file, err := p.newDistributionFile(name, filepath.Join(flinkDist.Home, name))
		if err != nil {
			return err
		}
		if name == flinkDist.DistJar {
			file.key, file.classpathEntry = distKey, distKey
		}
		l.sharedFiles = append(l.sharedFiles, file)
	}
	return nil
}

func isConfigFile(name string) bool { return name == "config.yaml" || name == "flink-conf.yaml" }

func (l launchPlan) buildSecretFiles(instance cluster.Instance) (map[string][]byte, error) {
	l.setup.Config = maps.Clone(l.setup.Config)
	// Under any other id, a cluster with high availability could recover the jobs of an earlier one.
	l.setup.Config["high-availability.cluster-id"] = instance.ID
	files, err := l.collectSecretFiles()
	if err != nil || l.stagingKey == nil {
		return files, err
	}
	return l.stagingKey.encryptFiles(files)
}

// collectSecretFiles returns the keytab and the files that may hold the values of variables, unencrypted.
func (l launchPlan) collectSecretFiles() (map[string][]byte, error) {
	files, err := l.setup.RenderConfigFiles()
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return !isConfigFile(name) })
	if l.envFile != nil {
		files[envKey] = l.envFile
	}
	if l.identity.keytab != nil {
		files[keytabKey] = l.identity.keytab
	}
	return files, nil
}

// stageSecretFiles stores the files that may hold secrets.
func (p *Provider) stageSecretFiles(ctx context.Context, plan launchPlan, instance cluster.Instance) ([]resource, error) {
	files, err := plan.buildSecretFiles(instance)
	if err != nil {
		return nil, err
	}
	return concurrent.Map(ctx, uploadConcurrency, slices.Collect(maps.Keys(files)), func(key string) (resource, error) {
		return p.stageSecretFile(ctx, instance, key, bytes.NewReader(files[key]))
	})
}
