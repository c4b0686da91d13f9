package test

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"drey/internal/cluster"
	"drey/test/harness"
	"drey/test/tier"
)

func TestFullDiskAllowsCancelAndGC(t *testing.T) {
	tier.RequireExtended(t)
	p := newProject(t)
	harness.Check(t, os.Mkdir(p.State, 0o700))
	if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=8m,mode=700", "tmpfs", p.State).CombinedOutput(); err != nil {
		t.Skipf("cannot mount a small file system: %s", output)
	}
	t.Cleanup(func() {
		p.KillClusters()
		harness.Check(t, exec.Command("umount", p.State).Run())
	})
	fillDisk := func() {
		filler := harness.Must(os.CreateTemp(p.State, "filler"))(t)
		defer filler.Close()
		if _, err := filler.Write(make([]byte, 8<<20)); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk returned %v, expected ENOSPC", err)
		}
	}
	job := harness.With(harness.With(p.NewCounterJob("orders", "stateMB=1"), "keep", 1), "checkpoint-interval", "1h")
	p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{"orders": job})
	p.Run("up")
	p.Run("restart", "orders")
	p.Run("restart", "orders")
	fillDisk()

	p.Start("doctor").ExpectExit(exitFailed, "is full", "drey gc --yes")
	p.Start("stop", "orders").ExpectExit(exitFailed, "drey gc --yes")
	p.Start("cancel", "orders").ExpectExit(0, "not recorded")
	assertEqual(t, "the state", p.GetStatus("orders").State, "stopped")
	fillDisk()
	if result := runGC(p); !result.Deleted || result.Files == 0 {
		t.Fatalf("gc returned %+v, expected deleted files", result)
	}
	p.Run("cancel", "orders")

	harness.Check(t, exec.Command("mount", "-o", "remount,size=64m", p.State).Run())
	p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{"orders": harness.With(job, "checkpoint-interval", "300ms")})
	p.Run("up", "orders")
	p.WaitForOutputGrowth("orders")
}
