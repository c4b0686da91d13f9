package local

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/flink/process"
)

// newProvider returns a provider for a project of the test's own, whose clusters end with the test.
func newProvider(t *testing.T) *Provider {
	t.Setenv("XDG_STATE_HOME", filepath.Join(t.TempDir(), "état local"))
	provider := New(newID("test"), func(line string) { t.Log(line) })
	t.Cleanup(func() {
		found, err := provider.ListInstances(context.Background(), cluster.Spec{})
		requireNoError(t, err)
		for _, remaining := range found {
			requireNoError(t, provider.Terminate(context.Background(), remaining.Instance))
		}
	})
	return provider
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertError(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got error %v, expected one with %q", err, expected)
	}
}

func assertNothingRuns(t *testing.T, provider *Provider) {
	t.Helper()
	found, err := provider.ListInstances(t.Context(), cluster.Spec{})
	if err != nil || len(found) > 0 {
		t.Errorf("found %+v, %v", found, err)
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	requireNoError(t, os.WriteFile(path, []byte(content), 0o600))
}

func getStatus(t *testing.T, provider *Provider, instance cluster.Instance) cluster.Status {
	t.Helper()
	status, err := provider.GetStatus(t.Context(), instance)
	requireNoError(t, err)
	return status
}

func waitUntil(t *testing.T, description string, condition func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	if err := concurrent.WaitUntil(ctx, pollInterval, func() (bool, error) { return condition(), nil }); err != nil {
		t.Fatalf("waiting for %s: %v", description, err)
	}
}

// killRole kills one of a cluster's processes and waits until it is gone.
func killRole(t *testing.T, instance cluster.Instance, role process.Role) {
	t.Helper()
	pid := 0
	waitUntil(t, "the "+string(role), func() bool {
		processes, err := listClusterProcesses(t.Context(), instance.ID)
		requireNoError(t, err)
		if index := slices.IndexFunc(processes, func(m clusterProcess) bool { return m.role == role }); index >= 0 {
			pid = processes[index].pid
		}
		return pid != 0
	})
	requireNoError(t, syscall.Kill(pid, syscall.SIGKILL))
	waitUntil(t, "the end of the "+string(role), func() bool { return syscall.Kill(pid, 0) != nil })
}
