package test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/internal/journal"
	"drey/internal/storage"
	"drey/test/harness"
	"drey/test/tier"
)

const (
	largeStateMegabytes = 160
	largeStateBytes     = largeStateMegabytes << 20
	// maxPauseBytes allows for a file that RocksDB compacts between the pre-copy and the stop.
	maxPauseBytes = largeStateBytes / 4
)

// largeStateProject runs a job whose output shows whether every byte of its RocksDB state is intact.
type largeStateProject struct {
	standbyProject
	job keys
}

func newLargeStateProject(p standbyProject, isIncremental bool) *largeStateProject {
	config := keys{"state.backend.type": "rocksdb", "state.backend.incremental": isIncremental}
	return &largeStateProject{p, keys{"config": config, "checkpoint-interval": "3s"}}
}

// newLocalProjectOnHDFS has local clusters, which start sooner than YARN's and can link no file of the state directory.
func newLocalProjectOnHDFS(t *testing.T, version flink.Version) standbyProject {
	h := newProject(t).UseSharedHadoop()
	h.Flink, h.Env = version, append(h.Env, "HADOOP_CLASSPATH="+h.Hadoop.Classpath)
	useNewestJava(h.Project, dist.GetJavaRange(flink.Runtime{Version: version}, h.Hadoop.Classpath))
	p := newLocalStandbyProject(h.Project)
	p.store, p.stateDirectory = h.HDFS, h.StatePath()
	return p
}

func (p *largeStateProject) writeRelease(tag string, parallelism int) {
	job := p.NewCounterJob("orders", fmt.Sprint("stateMB=", largeStateMegabytes), "verifyState=true", "tag="+tag, "recordLog="+p.Path("records"))
	maps.Copy(job, p.job)
	p.WriteJobs(p.target, jobs{"orders": harness.With(job, "parallelism", parallelism)})
}

func (p *largeStateProject) startJob(parallelism int) {
	p.writeRelease("first", parallelism)
	p.Run("up")
	p.verifyWholeState()
}

// verifyWholeState waits until the current run has committed a number for each megabyte of the state.
func (p *largeStateProject) verifyWholeState() {
	p.T.Helper()
	processedCount := len(harness.Must(harness.ReadProcessedRecords(p.Path("records")))(p.T))
	p.WaitUntil("the output to cover the state", func() bool { return p.AssertExactlyOnce("orders") > processedCount+largeStateMegabytes })
}

// verifyHandover runs a command that replaces the run, checks what its pause has copied, and returns the stop savepoint.
func (p *largeStateProject) verifyHandover(args ...string) string {
	p.T.Helper()
	p.Start(args...).ExpectExit(0, "has copied its state")
	run := p.readHead().Current
	p.verifyWholeState()
	p.verifyUploads(run.Restored.Path)
	p.verifyDownloads()
	p.Run("verify", run.Restored.Path)
	preCopy := journal.JobDirectory(storage.Join(p.stateDirectory, "orders")).PreCopyOf(run.FlinkJobID)
	if _, err := p.store.Stat(p.T.Context(), preCopy); !errors.Is(err, fs.ErrNotExist) {
		p.T.Errorf("stat %s returned %v, expected the directory to be deleted", preCopy, err)
	}
	return run.Restored.Path
}

// verifyUploads relies on a rename and a link keeping a file's modification time. The stop's directory is named for its time.
func (p *largeStateProject) verifyUploads(savepoint string) {
	p.T.Helper()
	_, suffix, _ := strings.Cut(storage.Base(storage.Dir(savepoint)), "-")
	stoppedAt := harness.Must(time.Parse("20060102T150405.000Z", suffix))(p.T)
	var totalBytes, uploadedBytes int64
	for _, file := range harness.Must(p.store.List(p.T.Context(), savepoint))(p.T) {
		totalBytes += file.Size
		if !file.Modified.Before(stoppedAt) {
			uploadedBytes += file.Size
		}
	}
	p.T.Logf("the stop has written %d of the savepoint's %d bytes", uploadedBytes, totalBytes)
	if totalBytes < largeStateBytes || uploadedBytes > maxPauseBytes {
		p.T.Errorf("expected at least %d bytes in %s, and at most %d written by the stop", largeStateBytes, savepoint, maxPauseBytes)
	}
}

var restoredFilePattern = regexp.MustCompile(`drey: the restore (reuses|downloads) [^"]* \((\d+) bytes\)`)

func (p *largeStateProject) verifyDownloads() {
	p.T.Helper()
	log := p.Run("logs", "orders", "--tail", "0", "--json")
	bytesByVerb := map[string]int{}
	for _, match := range restoredFilePattern.FindAllStringSubmatch(log, -1) {
		bytesByVerb[match[1]] += harness.Must(strconv.Atoi(match[2]))(p.T)
	}
	p.T.Logf("the restore's bytes: %v", bytesByVerb)
	if bytesByVerb["reuses"] < largeStateBytes-maxPauseBytes || bytesByVerb["downloads"] > maxPauseBytes {
		p.T.Errorf("expected the restore to reuse the state's %d bytes, and to download at most %d", largeStateBytes, maxPauseBytes)
	}
	if warning := regexp.MustCompile(`drey: (cannot place|the restore will download)[^"]*`).FindString(log); warning != "" && p.job["standby"] == nil {
		p.T.Errorf("unexpected warning %q", warning)
	}
}

// verifySavepointIsSelfContained restores savepoint on a new cluster, after every checkpoint has been deleted.
func (p *largeStateProject) verifySavepointIsSelfContained(savepoint string) {
	p.T.Helper()
	p.Run("cancel", "orders")
	harness.Check(p.T, p.store.RemoveAll(p.T.Context(), storage.Join(p.stateDirectory, "orders", "checkpoints")))
	listParts := func() []string { return harness.Must(fs.Glob(os.DirFS(p.Dir), "out/orders/part-*"))(p.T) }
	oldParts := listParts()
	p.writeRelease("restored", 1)
	p.Run("up", "orders", "--from", savepoint, "--yes")
	var lines []string
	p.WaitUntil("the output to cover the state", func() bool {
		lines = nil
		for _, part := range listParts() {
			if !slices.Contains(oldParts, part) {
				lines = slices.AppendSeq(lines, strings.Lines(p.ReadFile(part)))
			}
		}
		return len(lines) > largeStateMegabytes
	})
	for _, line := range lines {
		var number, count int
		harness.Must(fmt.Sscan(line, &number, &count))(p.T)
		if number < largeStateMegabytes || count != number/8+1 {
			p.T.Fatalf("the restored job wrote %q, expected a number after the savepoint and count %d", line, number/8+1)
		}
	}
}

func TestLargeStateOnLocalDisk(t *testing.T) {
	tier.RequireExtended(t)
	p := newLargeStateProject(newLocalStandbyProject(newProject(t)), false)
	p.startJob(1)
	p.writeRelease("second", 2)
	savepoint := p.verifyHandover("up")
	p.verifyHandover("rollback", "orders")
	p.Run("gc", "--yes")
	p.verifySavepointIsSelfContained(savepoint)
}

// Each subtask has its own TaskManager, so the restore reuses files only if the subtasks are placed where they are.
func TestLargeStateOnYARN(t *testing.T) {
	tier.RequireExtended(t)
	p := newLargeStateProject(newYARNStandbyProject(newYARNProject(t)), true)
	p.target["config"].(keys)["taskmanager.numberOfTaskSlots"] = "1"
	p.startJob(3)
	p.writeRelease("second", 3)
	savepoint := p.verifyHandover("up")
	p.verifyHandover("rollback", "orders")
	p.Run("gc", "--yes")
	p.verifySavepointIsSelfContained(savepoint)
}

func TestLargeStateOnFlink24(t *testing.T) {
	tier.RequireExtended(t)
	p := newLargeStateProject(newLocalProjectOnHDFS(t, "2.4.0"), true)
	p.startJob(1)
	p.writeRelease("second", 1)
	p.verifyHandover("up")
}

func TestStandbyPrefetchesCheckpoints(t *testing.T) {
	tier.RequireExtended(t)
	p := newLargeStateProject(newLocalProjectOnHDFS(t, harness.Version()), true)
	p.job["standby"] = cluster.StandbyFull
	p.startJob(1)
	startServe(p.project)
	standby := p.waitForStandby(cluster.StandbyFull)
	p.WaitUntil("the standby's cache to fill", func() bool { return measureCache(standby.Instance.Dir) >= largeStateBytes })
	p.verifyTakeover(standby, "jobmanager", func() {})
	p.verifyWholeState()
	p.verifyDownloads()
	p.WaitUntil("the deletion of the cache", func() bool { return measureCache(standby.Instance.Dir) == 0 })
}

// measureCache returns the bytes that a local cluster has prefetched.
func measureCache(clusterDirectory string) (totalBytes int64) {
	_ = filepath.WalkDir(clusterDirectory, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(filepath.Base(filepath.Dir(path)), "drey-sst-cache-") {
			if info, err := entry.Info(); err == nil {
				totalBytes += info.Size()
			}
		}
		return nil // Files come and go.
	})
	return totalBytes
}
