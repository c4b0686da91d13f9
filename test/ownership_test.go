package test

import (
	"bytes"
	"net/http"
	"os"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/internal/storage"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/tier"
)

func TestCopiedAndMovedStateWithSharedCheckpointFiles(t *testing.T) {
	p := newProject(t)
	useState := func(directory, output string) {
		p.State = p.Path(directory)
		p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{"orders": harness.With(p.NewCounterJob(output), "config", incrementalRocksDB)})
	}
	useState("state", "orders")
	p.Run("up")
	p.WaitForOutputGrowth("orders")
	original := p.GetStatus("orders")

	useState("idle", "idle")
	p.Start("down", "--yes").ExpectExit(exitRejected, "another state directory")
	useState("state", "orders")
	assertEqual(t, "the original's run", p.GetStatus("orders").FlinkJobID, original.FlinkJobID)
	p.WaitForOutputGrowth("orders")

	p.Run("cancel", "orders")
	harness.Check(t, os.CopyFS(p.Path("copy"), os.DirFS(p.State)))
	useState("copy", "staging")
	p.Start("up").ExpectExit(exitRejected, "is a copy of", "drey up orders --from "+p.State)
	p.Start("down", "--yes").ExpectExit(0, "whose runs are not stopped from here", "another state directory")
	assertEqual(t, "the number of clusters", len(p.ListClusters()), 1)

	useState("state", "orders")
	newest := strings.Replace(p.GetStatus("orders").LatestSnapshot, p.State, p.Path("moved"), 1)
	harness.Check(t, os.Rename(p.State, p.Path("moved")))
	useState("moved", "orders")
	p.Run("verify", "orders")
	p.Run("down")
	assertEqual(t, "the number of clusters", len(p.ListClusters()), 0)
	p.Run("up", "orders")
	assertEqual(t, "restoredFrom", p.GetStatus("orders").RestoredFrom, newest)
	p.WaitForOutputGrowth("orders")
}

func TestCopiedAliasedAndMovedStateOnYARN(t *testing.T) {
	tier.RequireExtended(t)
	p := newProject(t).UseSharedHadoop()
	root := "/team/" + p.Name
	useState := func(state string) {
		p.State = state
		p.WriteJobs(harness.NewYARNCluster(cluster.Session), jobs{"orders": harness.With(p.NewCounterJob("orders"), "config", incrementalRocksDB)})
	}
	useState("hdfs://" + root + "/original")
	p.Run("up")
	if result := runGC(p.Project); len(result.Project.Garbage)+len(result.Jobs[0].Garbage) > 0 {
		t.Fatalf("gc returned %+v, expected no garbage", result)
	}

	getJournalPath := func(state string) string {
		return storage.Join(p.Hadoop.HDFS, root, state, p.Name, "orders/journal/000000")
	}
	for _, entry := range harness.Must(p.HDFS.List(t.Context(), getJournalPath("original")))(t) {
		content := harness.Must(storage.ReadFile(t.Context(), p.HDFS, storage.Join(getJournalPath("original"), entry.Name)))(t)
		harness.Check(t, p.HDFS.Create(t.Context(), storage.Join(getJournalPath("copy"), entry.Name), bytes.NewReader(content)))
	}
	useState("hdfs://" + root + "/copy")
	p.Start("down", "--yes").ExpectExit(0, "is a copy of", "another state directory")
	p.WaitForOutputGrowth("orders")

	useState(p.Hadoop.WebHDFS + root + "/original")
	p.Run("up")
	assertRunState(p.Project, "orders", 1, "running")
	p.Run("cancel", "orders")
	newest := storage.Base(p.GetStatus("orders").LatestSnapshot)
	rename := "/webhdfs/v1" + root + "/original?op=RENAME&destination=" + root + "/moved"
	harness.Must(p.Hadoop.CallDaemon(t.Context(), hadooptest.NameNode, http.MethodPut, rename, ""))(t)
	useState("hdfs://" + root + "/moved")
	p.Run("up", "orders")
	assertEqual(t, "the restored checkpoint", storage.Base(p.GetStatus("orders").RestoredFrom), newest)
	assertEqual(t, "the number of applications", len(p.ListApplications()), 1)
	p.WaitForOutputGrowth("orders")
	p.Run("down")
	assertEqual(t, "the number of applications", len(p.ListApplications()), 0)
}
