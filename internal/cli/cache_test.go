package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"drey/internal/flink"
	"drey/internal/server/servetest"
	"drey/internal/snapshot"
	"drey/internal/storage"
	"drey/internal/storage/hdfs/hdfstest"
)

// hdfsProject is a fakeProject whose job orders runs, with its state on a fake HDFS.
type hdfsProject struct {
	*fakeProject
	server *hdfstest.Server
	store  storage.Store
}

const ordersDirectory = "/state/shop/orders"

func startHDFSProject(t *testing.T) hdfsProject {
	p := hdfsProject{fakeProject: newFakeProject(t, ""), server: hdfstest.Start()}
	t.Cleanup(p.server.Close)
	t.Setenv("HADOOP_CONF_DIR", t.TempDir())
	state := p.server.GetURI("/state")
	p.store = p.server.OpenStore(t, state)
	p.flink = servetest.NewFlinkOn(p.store, nil)
	t.Cleanup(p.flink.Close)
	p.requireNoError(os.WriteFile("drey.yaml", fmt.Appendf(nil,
		"project: shop\nstate: %s\nclusters: {main: {type: remote, url: %q}}\njobs: {orders: {jar: job.jar, keep: 1}}\n", state, p.flink.URL), 0o600))
	p.expectExit(exitSuccess, "up")
	return p
}

// listJobRequests runs a command line, and returns its requests for the files of the job.
func (p hdfsProject) listJobRequests(line string, texts ...string) []string {
	p.Helper()
	p.server.TakeRequests()
	p.expectExit(exitSuccess, line, texts...)
	return slices.DeleteFunc(p.server.TakeRequests(), func(request string) bool { return !strings.Contains(request, ordersDirectory) })
}

func (p hdfsProject) getNewestRecordName() string {
	return fmt.Sprintf("%s/journal/000000/%08d.json", ordersDirectory, p.countRecords())
}

func (p hdfsProject) countRecords() int {
	records, err := p.store.List(p.Context(), p.server.GetURI(ordersDirectory+"/journal/000000"))
	p.requireNoError(err)
	return len(records)
}

func TestRepeatedCommandDownloadsNothingFromHDFS(t *testing.T) {
	p := startHDFSProject(t)
	p.takeCheckpoint("orders")
	for line, expectedCount := range map[string]int{"list": 2, "up": 1, "gc": 8} {
		p.expectExit(exitSuccess, line)
		requests := p.listJobRequests(line)
		if len(requests) != expectedCount || strings.Contains(strings.Join(requests, "\n"), "OPEN") {
			t.Errorf("%s sends %q, expected %d requests and no OPEN", line, requests, expectedCount)
		}
	}
}

func TestCacheFollowsChangesOnHDFS(t *testing.T) {
	p := startHDFSProject(t)
	p.expectExit(exitSuccess, "list", "running", "chk-1")
	checkpoint := p.takeCheckpoint("orders")
	p.expectExit(exitSuccess, "list", "chk-2")
	p.requireNoError(p.store.RemoveAll(t.Context(), storage.Join(checkpoint, snapshot.MetadataName)))
	p.expectExit(exitSuccess, "list", "chk-1")

	cacheDirectory := os.Getenv("XDG_CACHE_HOME")
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	p.expectExit(exitSuccess, "stop orders")
	t.Setenv("XDG_CACHE_HOME", cacheDirectory)
	p.expectExit(exitSuccess, "list", "stopped")

	p.requireNoError(p.store.RemoveAll(t.Context(), p.server.GetURI("/state")))
	p.expectExit(exitSuccess, "list", "new")
}

func TestCacheFollowsAJournalThatIsCreatedAgainWithAsManyRecords(t *testing.T) {
	p := startHDFSProject(t)
	oldID, oldRecordCount, cacheDirectory := p.getStatus("orders").FlinkJobID, p.countRecords(), os.Getenv("XDG_CACHE_HOME")
	p.flink.TerminateJob(oldID, flink.Canceled)
	p.requireNoError(p.store.RemoveAll(t.Context(), p.server.GetURI("/state")))
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	p.expectExit(exitSuccess, "up")
	t.Setenv("XDG_CACHE_HOME", cacheDirectory)
	if id := p.getStatus("orders").FlinkJobID; id == oldID || p.countRecords() != oldRecordCount {
		t.Errorf("the job has the id %s and %d records, expected another id than %s and %d records", id, p.countRecords(), oldID, oldRecordCount)
	}
}

func TestCacheFollowsARecordThatIsReplaced(t *testing.T) {
	p := startHDFSProject(t)
	p.expectExit(exitSuccess, "list")
	damaged := storage.Overwrite{Reader: strings.NewReader("{")}
	p.requireNoError(p.store.Create(t.Context(), p.server.GetURI(p.getNewestRecordName()), damaged))
	p.expectExit(exitFailed, "up", "is damaged")
}

func TestDoctorAndVerifyIgnoreTheCache(t *testing.T) {
	p := startHDFSProject(t)
	p.expectExit(exitSuccess, "list")
	p.server.CorruptFile(p.getNewestRecordName())
	p.expectExit(exitFailed, "doctor", "is damaged")
	p.expectExit(exitFailed, "verify orders", "is damaged")
}

func TestCachedMetadataIsNeitherRestoredNorReplacesAnOlderSnapshot(t *testing.T) {
	p := startHDFSProject(t)
	p.expectExit(exitSuccess, "cancel orders")
	p.expectExit(exitSuccess, "up orders")
	older := p.getStatus("orders").RestoredFrom
	p.expectExit(exitSuccess, "gc")
	p.expectExit(exitSuccess, "cancel orders")
	newest := p.getStatus("orders").LatestSnapshot
	_, _, name := storage.Split(storage.Join(newest, snapshot.MetadataName))
	content, err := storage.ReadFile(t.Context(), p.store, storage.Join(newest, snapshot.MetadataName))
	p.requireNoError(err)
	if !isInCache(t, content) {
		t.Fatalf("gc has not cached the metadata of %s", newest)
	}

	p.server.CorruptFile(name)
	p.expectExit(exitRejected, "up orders", "damaged")
	p.expectExit(exitRejected, "gc --yes", newest)
	if _, err := p.store.Stat(t.Context(), storage.Join(older, snapshot.MetadataName)); err != nil {
		t.Errorf("gc has deleted %s although %s is unreadable: %v", older, newest, err)
	}
}

func isInCache(t *testing.T, content []byte) bool {
	paths, err := filepath.Glob(filepath.Join(os.Getenv("XDG_CACHE_HOME"), "drey/hdfs/*/*"))
	if err != nil {
		t.Fatal(err)
	}
	return slices.ContainsFunc(paths, func(path string) bool {
		entry, _ := os.ReadFile(path)
		return bytes.HasSuffix(entry, content)
	})
}
