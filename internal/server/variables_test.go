package server_test

import (
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"testing"

	"drey/internal/plan"
	"drey/internal/release"
)

const targetJob = `jobs: {orders: {args: ["${TARGET}"]}}`

func withVariable(env map[string]string, name, value string) map[string]string {
	env = maps.Clone(env)
	env[name] = value
	return env
}

// deployTarget deploys orders with a value of ${TARGET}, as a user with a home directory.
func (f *fixture) deployTarget(home, target string) {
	f.Helper()
	f.writeJobFile(targetJob)
	f.env = withVariable(withVariable(f.env, "HOME", home), "TARGET", target)
	f.runCommand(plan.VerbUp, "orders")
}

func (f *fixture) expectArgs(job string, expected ...string) {
	f.Helper()
	if args := f.main.Args(f.getStatus(job).FlinkJobID); !slices.Equal(args, expected) {
		f.Errorf("%s runs with %q, expected %q", job, args, expected)
	}
}

func TestServeRecoversWithTheDeployedValuesAndNotItsOwn(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	home := t.TempDir()
	f.deployTarget(home, "old")
	s := f.startServerWithEnv(map[string]string{
		"HOOK": f.hook.URL, "TARGET": "old", release.KeyFileVariable: filepath.Join(home, ".config/drey/keys/shop"),
	})
	// This user has never had the project key.
	f.deployTarget(t.TempDir(), "new target")
	f.failJob("orders", "IOException: cannot reach new target")
	f.waitForEvents("orders", "failed 3", "recovered 4")
	f.expectArgs("orders", "new target")
	f.expectContains(f.hook.Alerts("failed")[0]["cause"], "cannot reach ${TARGET}")
	s.expectResponse(http.StatusOK, get, "/api/jobs/orders/logs", "cannot reach ${TARGET}")
}

func TestServeWithoutTheKeyAlertsWhenAValueChangesAndNeverUsesItsOwn(t *testing.T) {
	f := newFixture(t, "jobs: {orders:}")
	home := t.TempDir()
	f.deployTarget(home, "old")
	f.startServerWithEnv(map[string]string{"HOOK": f.hook.URL, "TARGET": "old"})
	f.failJob("orders", "Boom")
	f.waitForEvents("orders", "failed 2", "recovered 3")
	f.expectArgs("orders", "old")

	f.deployTarget(home, "new")
	f.waitForEvents("orders", "failed 2", "recovered 3", "unprotected 4")
	f.expectContains(f.hook.Alerts("unprotected")[0]["cause"], "${TARGET} differs from the deployed value", "$DREY_KEY")
	f.failJob("orders", "Boom")
	f.waitForEvents("orders", "failed 2", "recovered 3", "unprotected 4", "failed 4", "gave-up 4")
	if live := f.main.ListLiveJobs(); len(live) > 0 {
		t.Errorf("%v runs, expected no job", live)
	}
}

func TestAnAlertAndTheAPIRedactAnotherJobsSecret(t *testing.T) {
	f := newFixture(t, `jobs: {orders:, billing: {cluster: other, args: ["${PASSWORD}"]}}`)
	s := f.startServer()
	f.failJob("orders", "SQLException: cannot log in with "+secret)
	f.waitForEvents("orders", "failed 1", "recovered 2")
	f.expectContains(f.hook.Alerts("failed")[0]["cause"], "log in with ${PASSWORD}")
	for _, path := range []string{"history", "exception", "logs"} {
		s.expectResponse(http.StatusOK, get, "/api/jobs/orders/"+path, "log in with ${PASSWORD}")
	}
}
