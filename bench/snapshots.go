package main

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"drey/internal/flink"
	"drey/internal/journal"
	"drey/internal/snapshot"
	"drey/internal/snapshot/snapshottest"
	"drey/internal/storage"
	"drey/internal/storage/file"
	"drey/test/harness"
)

//go:embed java/Inspect.java
var inspectSource string

func benchmarkInspect(b *bench) {
	const loader = "Flink's loader"
	b.ensureFlink()
	sh := shell{ctx: b.ctx, dir: b.createDirectory("snapshots")}
	classpath := must(harness.BuildJar(b.ctx, sh.dir, "Inspect", inspectSource)) + ":" + filepath.Join(b.flink.Home, "lib", "*")
	compare := func(r row, dir string, measure func(...string) float64) {
		r.baselineLabel = loader
		r.drey = b.collectSamples(func() float64 { return measure(b.drey, "inspect", dir) })
		r.baseline = b.collectSamples(func() float64 { return measure("java", "-cp", classpath, "Inspect", dir) })
		b.table.addRows(r)
	}
	small, large := filepath.Join(sh.dir, "small", "chk-1"), filepath.Join(sh.dir, "large", "chk-1")
	operators := []snapshottest.Operator{{UID: "source"}, {UID: "count", InlineHandles: 4, InlineSize: 1000}, {UID: "sink"}}
	writeFile(filepath.Join(small, snapshot.MetadataName), snapshottest.Snapshot{ID: 1, Operators: operators}.Metadata())
	writeFile(filepath.Join(large, snapshot.MetadataName), snapshottest.NewLargeCheckpoint(filepath.Join(sh.dir, "large", "shared"), 100_000, 200<<20).Metadata())

	compare(row{label: "`inspect`, small", format: formatSeconds, target: 30}, small, sh.timeCommand)
	compare(row{label: "`inspect`, 200 MB and 100,000 handles", format: formatSeconds, target: 3}, large, sh.timeCommand)
	compare(row{label: "Peak memory of `inspect`, 200 MB and 100,000 handles", format: formatMegabytes, target: 4}, large, sh.measurePeakMemory)
}

func benchmarkVerifyAndGC(b *bench) {
	const scaledLabel = "drey at 10,000 files, times 10"
	smallVerify, smallGC := b.measureVerifyAndGC(10_000)
	verify, gc := b.measureVerifyAndGC(100_000)
	b.table.addRows(
		row{label: "`verify`, 100,000 files", drey: verify, baselineLabel: scaledLabel, baseline: samples{10 * smallVerify.median()}, format: formatSeconds, target: parityTarget},
		row{label: "`gc --yes`, 100,000 files kept and 10,000 deleted", drey: gc, baselineLabel: scaledLabel, baseline: samples{10 * smallGC.median()}, format: formatSeconds, target: parityTarget})
}

// measureVerifyAndGC uses a cancelled job whose checkpoint has the given number of files, and a tenth as many
// unreferenced files.
func (b *bench) measureVerifyAndGC(files int) (verify, gc samples) {
	b.withDrey(sessionSetup, func(d *dreyDeployer) {
		run := &journal.Run{
			Number: 1, FlinkJobID: flink.DeriveJobIDPrefix(d.projectName(), jobName).NewID(),
			Phase: journal.PhaseEnded, StartVerified: true, Termination: &journal.Termination{Outcome: journal.OutcomeCancelled},
		}
		state := journal.State{RunCount: 1, Intent: journal.IntentStoppedByName, Current: run}
		abortOnError(d.openJournal().Append(b.ctx, journal.Record{}.NewSuccessor(state, "run 1 cancelled", "bench", time.Now())))
		checkpoints := d.jobDirectory().CheckpointsOf(run.FlinkJobID)
		shared, oldTime := storage.Join(checkpoints, "shared"), time.Now().AddDate(0, -1, 0)
		abortOnError(snapshottest.Write(b.ctx, newUnsyncedStore(), storage.Join(checkpoints, "chk-1"), snapshottest.NewLargeCheckpoint(shared, 2*files, 0)))

		verify = b.collectSamples(func() float64 { return d.timeCommand(d.drey, "verify", jobName) })
		gc = b.collectSamples(func() float64 {
			for i := range files / 10 {
				path := storage.Join(shared, fmt.Sprintf("%08x-0000-4000-9000-000000000000", i))
				writeFile(path, nil)
				abortOnError(os.Chtimes(path, oldTime, oldTime))
			}
			elapsed := d.timeCommand(d.drey, "gc", "--yes")
			if remaining := len(must(os.ReadDir(shared))); remaining != files {
				abortOnError(fmt.Errorf("gc retained %d files, expected %d", remaining, files))
			}
			return elapsed
		})
	})
	return verify, gc
}

// unsyncedStore writes without fsync.
type unsyncedStore struct{ storage.Store }

func newUnsyncedStore() unsyncedStore { return unsyncedStore{file.New("")} }

func (unsyncedStore) Create(_ context.Context, path string, content io.Reader) error {
	writeFile(path, must(io.ReadAll(content)))
	return nil
}
