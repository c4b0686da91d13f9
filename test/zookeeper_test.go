package test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"drey/internal/cluster"
	"drey/internal/flink/rest"
	"drey/internal/storage"
	"drey/internal/zookeeper"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/zktest"
)

var startZooKeeperOnce = sync.OnceValues(func() (*zktest.Server, error) {
	server, err := zktest.Start(context.Background())
	if err == nil {
		harness.RegisterExitHook(server.Stop)
	}
	return server, err
})

// otherApplicationID is an unrelated cluster that has data under the same roots.
const otherApplicationID = "application_1_0001"

// zooKeeperProject is a project on YARN with ZooKeeper high availability.
type zooKeeperProject struct {
	harness.HadoopProject
	quorum, root, storage string
	client                *zk.Conn
}

func newZooKeeperProject(t *testing.T) zooKeeperProject {
	t.Helper()
	p := zooKeeperProject{HadoopProject: newYARNProject(t), quorum: harness.Must(startZooKeeperOnce())(t).Address}
	p.root, p.storage = "/"+p.Name, p.Hadoop.HDFS+"/ha/"+p.Name
	harness.Check(t, p.Hadoop.Mkdir(t.Context(), "/ha/"+p.Name, hadooptest.Owner, hadooptest.Team, 0o770))
	var err error
	p.client, _, err = zk.Connect([]string{p.quorum}, time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
	harness.Check(t, err)
	t.Cleanup(p.client.Close)
	for _, node := range []string{p.root, p.root + "/" + otherApplicationID} {
		harness.Must(p.client.Create(node, nil, 0, zk.WorldACL(zk.PermAll)))(t)
	}
	harness.Check(t, p.HDFS.MkdirAll(t.Context(), storage.Join(p.storage, otherApplicationID)))
	return p
}

// newCluster returns a cluster that YARN fails after two application master failures within validityMillis.
func (p zooKeeperProject) newCluster(mode cluster.Mode, validityMillis int) keys {
	clusterSpec := harness.NewYARNCluster(mode)
	maps.Copy(clusterSpec["config"].(keys), keys{
		"high-availability":                                   "ZooKeeper",
		"high-availability.storageDir":                        "hdfs:///ha/" + p.Name,
		"high-availability.cluster-id":                        otherApplicationID,
		"high-availability.zookeeper.quorum":                  p.quorum,
		"high-availability.zookeeper.path.root":               p.root,
		"high-availability.zookeeper.client.session-timeout":  "8000",
		"yarn.application-attempt-failures-validity-interval": fmt.Sprint(validityMillis),
	})
	return clusterSpec
}

// killApplicationMaster sends SIGKILL to an application master, and waits until YARN has detected that.
func (p zooKeeperProject) killApplicationMaster(id string) {
	p.T.Helper()
	harness.Check(p.T, syscall.Kill(-p.Hadoop.ListContainers(id)[0].ProcessGroup, syscall.SIGKILL))
	p.WaitUntil("YARN to detect the killed application master of "+id, func() bool {
		return !slices.ContainsFunc(p.ListApplications(), func(app harness.Application) bool { return app.ID == id && app.State == "RUNNING" })
	})
}

// assertDataOwners asserts that ZooKeeper and the storage directory hold data of exactly ids and otherApplicationID.
func (p zooKeeperProject) assertDataOwners(t *testing.T, ids ...string) {
	t.Helper()
	nodes, _, err := p.client.Children(p.root)
	harness.Check(p.T, err)
	formatSorted := func(names []string) string { return fmt.Sprint(slices.Sorted(slices.Values(names))) }
	expected := formatSorted(append(ids, otherApplicationID))
	assertEqual(t, "ZooKeeper's nodes", formatSorted(nodes), expected)
	var directories []string
	for _, parent := range []string{"", "job-result-store", "application-result-store"} {
		entries, err := p.HDFS.List(p.T.Context(), storage.Join(p.storage, parent))
		if !errors.Is(err, fs.ErrNotExist) {
			harness.Check(p.T, err)
		}
		for _, entry := range entries {
			if !strings.HasSuffix(entry.Name, "-result-store") && !slices.Contains(directories, entry.Name) {
				directories = append(directories, entry.Name)
			}
		}
	}
	assertEqual(t, "storage directories", formatSorted(directories), expected)
}

func TestZooKeeperRecoversApplicationInEveryPhase(t *testing.T) {
	p := newZooKeeperProject(t)
	clusterSpec, slow := p.newCluster(cluster.Application, 1), "slow="+p.Path("slow")
	// With a variable, every attempt has to decrypt its configuration, and the cleanup the address of ZooKeeper.
	p.Env = append(p.Env, "QUORUM="+p.quorum)
	clusterSpec["config"].(keys)["high-availability.zookeeper.quorum"] = "${QUORUM}"
	p.WriteJobs(clusterSpec, jobs{"orders": p.NewCounterJob("orders", slow, "hold="+p.Path("hold"))})
	p.Start("doctor").ExpectExit(0, "ZooKeeper: ${QUORUM} responds", "attempts", "high availability storage")

	// Kill before the first checkpoint. The next JobManager must not call main() again.
	p.WriteFile("slow", "")
	up := p.Start("up")
	up.WaitForOutput("taking its first checkpoint")
	first := p.GetStatus("orders").ApplicationID
	p.WriteFile("hold", "")
	p.killApplicationMaster(first)
	p.RemoveFile("slow")
	up.ExpectExit(0, "another JobManager has taken run 1 over")
	assertRunState(p.Project, "orders", 1, "running")
	assertEqual(t, "output reports waiting for queue capacity", strings.Contains(up.Output(), "take over: waiting for resources"), false)
	p.WaitForOutputGrowth("orders")

	// Kill the JobManagers of the stopping run and of the run at the gate.
	p.WriteFile("slow", "savepoints")
	p.WriteJobs(clusterSpec, jobs{"orders": p.NewCounterJob("orders")})
	up = p.Start("up")
	up.WaitForOutput("stopping run 1")
	for _, app := range p.ListApplications() {
		if app.ID != first {
			p.killApplicationMaster(app.ID)
		}
	}
	p.killApplicationMaster(first)
	newest := p.GetStatus("orders").LatestSnapshot
	p.RemoveFile("slow")
	up.ExpectExit(0)
	assertRunState(p.Project, "orders", 2, "running")
	second := p.GetStatus("orders")
	assertEqual(t, "restoredFrom", second.RestoredFrom, newest)
	p.WaitForOutputGrowth("orders")
	assertEqual(t, "applications", len(p.ListApplications()), 1)
	p.assertDataOwners(t, second.ApplicationID)
	assertValuesNotStored(p.HadoopProject, p.quorum)

	// ZooKeeper no longer has the job, as after its termination. The next JobManager must not start it again.
	p.killApplicationMaster(second.ApplicationID)
	for _, store := range []string{"jobgraphs", "execution-plans"} {
		harness.Check(t, zookeeper.RemoveAll(t.Context(), p.quorum, p.root+"/"+second.ApplicationID+"/"+store, false))
	}
	newest = p.GetStatus("orders").LatestSnapshot
	waitForNoApplication(p.HadoopProject)
	p.Start("down").ExpectExit(0, newest)
	p.Run("verify", newest)
	p.AssertExactlyOnce("orders")
	p.assertDataOwners(t)
}

func TestZooKeeperRecoversSessionExceptStoppingJob(t *testing.T) {
	p := newZooKeeperProject(t)
	p.WriteJobs(p.newCluster(cluster.Session, 600_000), jobs{"a": p.NewCounterJob("a"), "b": p.NewCounterJob("b", "slow="+p.Path("slow"))})
	p.Run("up")
	session := p.GetStatus("a").ApplicationID
	server, _ := startServe(p.Project)

	p.WriteFile("slow", "")
	stop := p.Start("stop", "b")
	stop.WaitForOutput("stopping run 1")
	p.killApplicationMaster(session)
	p.RemoveFile("slow")
	stop.ExpectExit(0)
	assertRunState(p.Project, "b", 1, "stopped")
	stopped := p.AssertExactlyOnce("b")
	server.WaitForOutput("another JobManager has taken run 1 over")
	p.WaitForOutputGrowth("a")
	assertEqual(t, "run of job a", p.GetStatus("a").Run, 1)
	assertEqual(t, "output count of job b after its stop", p.AssertExactlyOnce("b"), stopped)
	assertEqual(t, "jobs in the session", len(harness.Must(rest.New(p.GetStatus("a").URL, nil).ListJobs(t.Context()))(t)), 1)
	p.assertDataOwners(t, session)

	// YARN's attempts are exhausted, so serve recovers the job.
	p.killApplicationMaster(session)
	p.WaitUntil("serve to resume a", func() bool { status := p.GetStatus("a"); return status.Run == 2 && status.State == "running" })
	p.Run("up", "b")
	p.WaitForOutputGrowth("a")
	p.WaitForOutputGrowth("b")
	session = p.GetStatus("a").ApplicationID
	p.assertDataOwners(t, session)

	server.Kill()
	p.Run("cancel", "a", "b")
	p.KillApplication(session)
	p.WaitUntil("the session's containers to exit", func() bool { return len(p.Hadoop.ListContainers(session)) == 0 })
	p.WaitUntil("down to delete the session's ZooKeeper node", func() bool {
		p.Run("down")
		isPresent, _, err := p.client.Exists(p.root + "/" + session)
		return !isPresent && err == nil
	})
	p.assertDataOwners(t)
	p.Run("verify", "a")
}

func TestZooKeeperRemoveAllRetainsEphemeralAndProtectedNodes(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a JVM")
	}
	quorum := harness.Must(startZooKeeperOnce())(t).Address
	client, _, err := zk.Connect([]string{quorum}, time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
	harness.Check(t, err)
	defer client.Close()
	open := zk.WorldACL(zk.PermAll)
	for _, node := range []string{"/chroot", "/chroot/app", "/chroot/app/jobs", "/chroot/app2"} {
		harness.Must(client.Create(node, nil, 0, open))(t)
	}
	harness.Must(client.Create("/chroot/app/leader", nil, zk.FlagEphemeral, open))(t)
	harness.Must(client.Create("/chroot/app2/closed", nil, 0, zk.DigestACL(zk.PermAll, "owner", "word")))(t)
	listChildren := func(node string) string {
		names, _, err := client.Children(node)
		harness.Check(t, err)
		return fmt.Sprint(slices.Sorted(slices.Values(names)))
	}

	quorum += "/chroot"
	assertEqual(t, "error reports an ephemeral node", errors.Is(zookeeper.RemoveAll(t.Context(), quorum, "/app", true), zookeeper.ErrInUse), true)
	assertEqual(t, "children after the rejected removal", listChildren("/chroot/app"), "[jobs leader]")
	assertEqual(t, "error is fs.ErrPermission", errors.Is(zookeeper.RemoveAll(t.Context(), quorum, "/app2", false), fs.ErrPermission), true)
	for range 2 {
		harness.Check(t, zookeeper.RemoveAll(t.Context(), quorum, "/app", false))
	}
	assertEqual(t, "children after the removal", listChildren("/chroot"), "[app2]")
}
