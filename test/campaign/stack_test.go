package campaign

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"
	"golang.org/x/sync/errgroup"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/kafkatest"
)

const exampleDirectory = "../../examples/bbdata"

var jobs = []string{"augmenter", "saver"}

type keys = harness.Map

// stack is Kafka, HDFS and YARN, and the Kafka example as a project on them.
type stack struct {
	*Campaign
	kafka *kafkatest.Broker
	// recoveryDirectory has a subdirectory for each daemon's recovery state.
	recoveryDirectory string
	jobFile           keys
	sentCount         atomic.Int64
	augmented, saved  *topicOutput
}

func newStack(t *testing.T) *stack {
	p := harness.New(t)
	s := &stack{recoveryDirectory: t.TempDir()}
	var hadoop *hadooptest.Cluster
	var starts errgroup.Group
	starts.Go(func() (err error) {
		if hadoop, err = hadooptest.Start(t.Context(), hadooptest.Options{Settings: s.getYARNSettings()}); err == nil {
			t.Cleanup(func() { harness.Check(t, hadoop.Stop()) })
		}
		return err
	})
	starts.Go(func() (err error) {
		if s.kafka, err = kafkatest.Start(t.Context()); err == nil {
			t.Cleanup(func() { harness.Check(t, s.kafka.Stop()) })
		}
		return err
	})
	harness.Check(t, starts.Wait())
	harness.Check(t, s.kafka.CreateTopics(t.Context(), 2, "measures", "objects", "augmented", "saved"))

	s.copyExample(p)
	p.Env = append(p.Env, "KAFKA="+s.kafka.Address, "XDG_CONFIG_HOME="+p.Path("config"))
	s.Campaign = New(System{
		HadoopProject: p.UseHadoop(hadoop), Binary: harness.Must(harness.BuildDrey(t.Context(), t.TempDir()))(t), Jobs: jobs,
		DreyKills: []FaultKind{KillUp, KillRollback, KillServe}, Injectors: s.listInjectors(),
		FrequentKinds: frequentKinds, MinRoundSize: 3, MaxStepWait: 2 * time.Minute,
		WriteRelease: s.writeRelease, Poll: s.consumeOutput, ExpectProgress: s.expectSentMeasures,
	})
	s.WriteJobFile(s.jobFile)
	s.augmented, s.saved = s.consumeTopic("augmented", nil), s.consumeTopic("saved", map[[2]int64]bool{})
	return s
}

func (s *stack) consumeOutput() {
	s.augmented.consumeRows(s.T)
	s.saved.consumeRows(s.T)
}

// expectSentMeasures returns a condition that holds once every measure sent so far is saved.
func (s *stack) expectSentMeasures() func() bool {
	sent := s.sentCount.Load()
	return func() bool { return s.saved.contiguousCount >= sent }
}

func (s *stack) getRecoveryDirectory(daemon hadooptest.Daemon) string {
	return filepath.Join(s.recoveryDirectory, string(daemon))
}

// getYARNSettings enables work-preserving recovery and shortens the retry intervals.
func (s *stack) getYARNSettings() map[string]string {
	return map[string]string{
		"yarn.resourcemanager.recovery.enabled":   "true",
		"yarn.resourcemanager.store.class":        "org.apache.hadoop.yarn.server.resourcemanager.recovery.FileSystemRMStateStore",
		"yarn.resourcemanager.fs.state-store.uri": "file://" + s.getRecoveryDirectory(hadooptest.ResourceManager),
		"yarn.nodemanager.recovery.enabled":       "true",
		"yarn.nodemanager.recovery.supervised":    "true",
		"yarn.nodemanager.recovery.dir":           s.getRecoveryDirectory(hadooptest.NodeManager),

		"yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": "500",

		"yarn.am.liveness-monitor.expiry-interval-ms":       "45000",
		"yarn.client.nodemanager-connect.retry-interval-ms": "200",
		"ipc.client.connect.retry.interval":                 "200",
	}
}

// copyExample copies the example, and changes only its memory sizes and intervals.
func (s *stack) copyExample(p *harness.Project) {
	t := p.T
	harness.Check(t, os.CopyFS(p.Path("kafka"), os.DirFS(filepath.Join(exampleDirectory, "kafka"))))
	text := harness.Must(os.ReadFile(filepath.Join(exampleDirectory, "kafka.yaml")))(t)
	harness.Check(t, yaml.Unmarshal(text, &s.jobFile))
	p.Flink = flink.Version(s.getSection("flink")["version"].(string))
	connector := harness.Must(kafkatest.FetchConnector(t.Context(), string(regexp.MustCompile(`connector-kafka:(\S+)`).FindSubmatch(text)[1])))(t)
	harness.Check(t, os.CopyFS(p.Path("lib"), os.DirFS(filepath.Dir(connector))))

	config := harness.NewYARNCluster(cluster.Application)["config"].(keys)
	maps.Copy(config, keys{
		// Class loading dominates the campaign's duration.
		"env.java.opts.all":  "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
		"heartbeat.interval": "1s", "heartbeat.timeout": "20s", "taskmanager.registration.timeout": "20s",
		"restart-strategy.type": "exponential-delay", "restart-strategy.exponential-delay.max-backoff": "1s",
	})
	s.getSection("clusters", "prod")["config"] = config
	s.getSection("defaults")["checkpoint-interval"] = "1s"
	s.getSection("defaults")["recovery"] = keys{"attempts": 100, "backoff": "200ms", "reset-after": "1s"}
	s.jobFile["gc"] = "30s"
}

func (s *stack) getSection(path ...string) keys {
	section := s.jobFile
	for _, key := range path {
		section = section[key].(keys)
	}
	return section
}

func (s *stack) writeRelease(job, argument string, parallelism int) {
	s.getSection("jobs", job)["args"] = append([]any{argument}, s.getSection("defaults")["args"].([]any)...)
	s.getSection("jobs", job)["parallelism"] = parallelism
	s.WriteJobFile(s.jobFile)
}
