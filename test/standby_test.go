package test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/query"
	"drey/internal/storage"
	"drey/internal/storage/file"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/tier"
)

// standbyProject is a project with the job orders, on local clusters or on YARN.
type standbyProject struct {
	*project
	target keys
	// store holds the project's directory, stateDirectory.
	store          storage.Store
	stateDirectory string
	killProcess    func(instance cluster.Instance, role string)
	countClusters  func() int
}

func newLocalStandbyProject(p *project) standbyProject {
	return standbyProject{
		project: p, target: harness.NewLocalCluster(cluster.Application), store: file.New(p.State), stateDirectory: filepath.Join(p.State, p.Name),
		countClusters: func() int { return len(p.ListClusters()) },
		killProcess: func(instance cluster.Instance, role string) {
			for _, candidate := range harness.Must(process.Processes())(p.T) {
				if line, _ := candidate.Cmdline(); strings.Contains(line, "-Ddrey.cluster="+instance.ID) && strings.Contains(line, "-Ddrey.role="+role) {
					harness.Check(p.T, candidate.Kill())
					return
				}
			}
			p.T.Fatalf("cluster %s has no %s", instance.ID, role)
		},
	}
}

func newYARNStandbyProject(p harness.HadoopProject) standbyProject {
	return standbyProject{
		project: p.Project, target: harness.NewYARNCluster(cluster.Application), store: p.HDFS, stateDirectory: p.StatePath(),
		countClusters: func() int { return len(p.ListApplications()) },
		killProcess: func(instance cluster.Instance, role string) {
			container := p.Hadoop.ListContainers(instance.ID)[slices.Index([]string{"jobmanager", "taskmanager"}, role)]
			harness.Check(p.T, syscall.Kill(-container.ProcessGroup, syscall.SIGKILL))
		},
	}
}

func (p standbyProject) writeJob(mode cluster.StandbyMode, parallelism int) {
	job := harness.With(p.NewCounterJob("orders", "recordLog="+p.Path("records")), "parallelism", parallelism)
	p.WriteJobs(p.target, jobs{"orders": harness.With(job, "standby", mode)})
}

func (p standbyProject) readHead() journal.Record {
	return harness.Must(journal.Journal{Store: p.store, Dir: storage.Join(p.stateDirectory, "orders", "journal")}.ReadHead(p.T.Context()))(p.T)
}

// waitForStandby returns the standby once it is ready, has the mode, and is none of the former ones.
func (p standbyProject) waitForStandby(mode cluster.StandbyMode, former ...journal.Standby) (standby journal.Standby) {
	p.T.Helper()
	p.WaitUntil("a standby", func() bool {
		time.Sleep(500 * time.Millisecond) // Each request slows the standby's start down.
		head := p.readHead()
		if head.Standby == nil {
			return false
		}
		standby = *head.Standby
		return standby.Mode == mode && !slices.Contains(former, standby) && p.GetStatus("orders").Standby == plan.StandbyReady
	})
	return standby
}

// verifyTakeover kills a process of the current run, calls recoverJob, and checks that standby continues from the newest checkpoint.
func (p standbyProject) verifyTakeover(standby journal.Standby, role string, recoverJob func()) {
	p.T.Helper()
	old, killedAt := p.readHead().Current, time.Now()
	p.killProcess(old.Instance, role)
	recoverJob()
	var run *journal.Run
	p.WaitUntil("the next run", func() bool { run = p.readHead().Current; return run.Number > old.Number && run.StartVerified })
	assertEqual(p.T, "run", run.Number, old.Number+1)
	assertEqual(p.T, "Flink job id", run.FlinkJobID, standby.FlinkJobID)
	assertEqual(p.T, "writer of the restored checkpoint", run.Restored.Run, old.Number)
	p.WaitForOutputGrowth("orders")
	records := harness.Must(harness.ReadProcessedRecords(p.Path("records")))(p.T)
	first := records[slices.IndexFunc(records, func(record harness.ProcessedRecord) bool { return record.Time.After(run.StartedAt) })]
	p.T.Logf("standby %s, killed %s: the gate opened after %s, and the first record followed %s later",
		standby.Mode, role, run.StartedAt.Sub(killedAt), first.Time.Sub(run.StartedAt))
}

func verifyStandbyLifecycle(p standbyProject) {
	p.writeJob("off", 1)
	p.Run("up")
	p.writeJob(cluster.StandbyFull, 1)
	p.Run("up")
	assertRunState(p.project, "orders", 1, "running")
	assertEqual(p.T, "standby without serve", p.GetStatus("orders").Standby, plan.StandbyMissing)

	first, _ := startServe(p.project)
	second, _ := startServe(p.project)
	standby := p.waitForStandby(cluster.StandbyFull)
	assertEqual(p.T, "clusters", p.countClusters(), 2)
	var rows []struct{ Standby string }
	p.RunJSON(&rows, "list", "--all")
	assertEqual(p.T, "rows of list --all", fmt.Sprint(rows), "[{ready}]")
	runGC(p.project)
	p.verifyTakeover(standby, "jobmanager", func() {})
	second.Kill()

	killed := p.waitForStandby(cluster.StandbyFull)
	p.killProcess(killed.Instance, "jobmanager")
	p.verifyTakeover(p.waitForStandby(cluster.StandbyFull, killed), "taskmanager", func() {})

	first.Kill() // A test's command has a time limit.
	server, _ := startServe(p.project)
	p.WaitUntil("a standby to withdraw", func() bool { return p.readHead().Standby != nil })
	p.writeJob(cluster.StandbyFull, 2)
	p.Run("up")
	p.writeJob(cluster.StandbyJobManager, 2)
	standby = p.waitForStandby(cluster.StandbyJobManager)
	server.Kill()
	p.verifyTakeover(standby, "jobmanager", func() { p.Run("up") })
	assertEqual(p.T, "parallelism", p.readHead().Current.Parallelism, 2)

	startServe(p.project)
	p.waitForStandby(cluster.StandbyJobManager)
	p.Run("stop", "orders")
	p.WaitUntil("every cluster to terminate", func() bool { return p.countClusters() == 0 })
	p.AssertExactlyOnce("orders")
	var history []query.HistoryRow
	p.RunJSON(&history, "history", "orders")
	var summary []string
	for _, row := range slices.Backward(history) {
		summary = append(summary, string(row.Purpose)+" "+row.State)
	}
	assertEqual(p.T, "history", strings.Join(summary, ", "), "start lost, recovery lost, recovery stopped, upgrade lost, resume stopped")
	if cause := history[3].Cause; !strings.Contains(cause, "a TaskManager was lost") {
		p.T.Errorf("run 2 ended with %q, expected a lost TaskManager", cause)
	}
}

func TestLocalStandbyTakesOver(t *testing.T) {
	tier.RequireExtended(t)
	verifyStandbyLifecycle(newLocalStandbyProject(newProject(t)))
}

func TestYARNStandbyTakesOver(t *testing.T) {
	tier.RequireExtended(t)
	verifyStandbyLifecycle(newYARNStandbyProject(newYARNProject(t)))
}

func TestYARNStandbyIsEvictedForAnotherJob(t *testing.T) {
	tier.RequireExtended(t)
	const queues = "yarn.scheduler.capacity.root."
	// The queue's 4.6 GB hold two runs, but no JobManager besides.
	h := newProject(t).UseHadoop(harness.StartHadoop(t, hadooptest.Options{Settings: map[string]string{
		queues + "default.capacity": "86", queues + "small.capacity": "14", queues + "small.maximum-capacity": "14", queues + "small.maximum-am-resource-percent": "1",
	}}))
	p := newYARNStandbyProject(h)
	orders := harness.With(p.NewCounterJob("orders"), "standby", cluster.StandbyJobManager)
	p.WriteJobs(harness.With(p.target, "queue", hadooptest.SmallQueue), jobs{"orders": orders, "other": p.NewCounterJob("other")})
	p.Run("up", "orders")
	server, _ := startServe(p.project)
	p.waitForStandby(cluster.StandbyJobManager)
	server.Kill()

	p.Run("up", "other")
	p.Start("status", "orders").ExpectExit(0, "missing", "other needed its capacity")
	assertEqual(t, "applications", p.countClusters(), 2)
	assertRunState(p.project, "orders", 1, "running")
	p.WaitForOutputGrowth("other")
}

func TestYARNStandbyKeepsIdleTaskManagers(t *testing.T) {
	tier.RequireExtended(t)
	runOnEveryVersion(t, func(t *testing.T, project *project) {
		h := project.UseSharedHadoop()
		p := newYARNStandbyProject(h)
		if p.Flink.AtLeast("1.19") { // On 1.18 this setting is what keeps them.
			p.target["config"].(keys)["resourcemanager.taskmanager-timeout"] = "2000"
		}
		p.writeJob(cluster.StandbyFull, 1)
		p.Run("up")
		startServe(p.project)
		standby := p.waitForStandby(cluster.StandbyFull)
		containers := fmt.Sprint(h.Hadoop.ListContainers(standby.Instance.ID))
		time.Sleep(6 * time.Second)
		assertEqual(t, "containers of the idle standby", fmt.Sprint(h.Hadoop.ListContainers(standby.Instance.ID)), containers)
		assertEqual(t, "their count", len(h.Hadoop.ListContainers(standby.Instance.ID)), 2)
		p.verifyTakeover(standby, "jobmanager", func() {})
		p.Run("down")
		waitForNoApplication(h)
	})
}

func TestStandbyPreemptsZooKeeperFailover(t *testing.T) {
	tier.RequireExtended(t)
	z := newZooKeeperProject(t)
	p := newYARNStandbyProject(z.HadoopProject)
	p.target = z.newCluster(cluster.Application, 10_000)
	p.writeJob(cluster.StandbyFull, 1)
	p.Run("up")
	server, _ := startServe(p.project)
	p.verifyTakeover(p.waitForStandby(cluster.StandbyFull), "jobmanager", func() {})
	server.Kill()
	p.Run("down")
	waitForNoApplication(z.HadoopProject)
	z.assertDataOwners(t)
	p.AssertExactlyOnce("orders")
}
