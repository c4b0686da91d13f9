package yarn

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/storage"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRequest(mode cluster.Mode, runtime flink.Runtime) cluster.Request {
	request := cluster.Request{
		Name: "Prod", Type: cluster.YARN, Mode: mode, Tags: []string{"team a"},
		Runtime: runtime,
		Config:  flink.Config{"jobmanager.memory.process.size": "768m", "taskmanager.memory.process.size": "1g"},
		JobID:   flink.DeriveJobIDPrefix("Test", "rows").NewID(),
	}
	if mode == cluster.Application {
		request.Job, request.DisplayName, request.Parallelism = "rows", `Rows "é" $(id) {{x}} #1`, 1
	}
	return request
}

func getStatus(t *testing.T, provider *Provider, instance cluster.Instance) cluster.Status {
	t.Helper()
	status, err := provider.GetStatus(t.Context(), instance)
	requireNoError(t, err)
	return status
}

func assertNoStaging(t *testing.T, provider *Provider) {
	t.Helper()
	left, err := provider.store.List(t.Context(), storage.Join(provider.projectDir, "_staging"))
	if len(left) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("staging holds %v, %v", left, err)
	}
}

func startInstance(t *testing.T, provider *Provider, request cluster.Request) cluster.Instance {
	t.Helper()
	instance, err := provider.Reserve(t.Context(), request)
	requireNoError(t, err)
	requireNoError(t, provider.Start(t.Context(), instance, request))
	return instance
}

func assertError(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got the error %v, expected one with %q", err, expected)
	}
}
