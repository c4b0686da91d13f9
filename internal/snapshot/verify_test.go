package snapshot_test

import (
	"errors"
	"io/fs"
	"testing"

	"drey/internal/snapshot"
	"drey/internal/storage"
)

func TestVerify(t *testing.T) {
	store := newMemoryStore()
	store.writeSnapshot("/job/chk-1", 1, "own", "/job/shared/long", "/job/shared/short", "/job/shared/gone", "/old/shared/gone too")
	m := must(snapshot.Read(t.Context(), store, "/job/chk-1"))
	assertEqual(t, must(snapshot.Verify(t.Context(), store, m)), nil)

	store.putFile("/job/shared/long", make([]byte, 2))
	store.putFile("/job/shared/short", nil)
	store.removePath("/job/shared/gone")
	store.removePath("/old")
	clear(store.calls)
	var messages []string
	for _, problem := range must(snapshot.Verify(t.Context(), store, m)) {
		messages = append(messages, problem.String())
	}
	assertEqual(t, messages, []string{"/job/shared/gone is missing", "/job/shared/short has 0 bytes and needs 1", "/old/shared/gone too is missing"})
	assertEqual(t, store.calls, map[string]int{"List /job/chk-1": 1, "List /job/shared": 1, "List /old/shared": 1})

	for _, failure := range []error{storage.ErrUnreachable, fs.ErrPermission} {
		store.failCalls("List /old", failure)
		problems, err := snapshot.Verify(t.Context(), store, m)
		assertEqual(t, []any{len(problems), errors.Is(err, failure)}, []any{0, true})
	}
}

func TestFilePathsUseTheSnapshotsSchemeAndAuthority(t *testing.T) {
	for _, testCase := range []struct{ snapshot, written, expected string }{
		{"s3://bucket/chk-1", "s3a://bucket/shared/a", "s3://bucket/shared/a"},
		{"s3://bucket/chk-1", "s3p://other/shared/a", "s3://other/shared/a"},
		{"hdfs://nn:8020/chk-1", "hdfs:///shared/a", "hdfs://nn:8020/shared/a"},
		{"hdfs://nn:8020/chk-1", "hdfs://old/shared/a", "hdfs://old/shared/a"},
		{"webhdfs://nn:9870/chk-1", "hdfs:///shared/a", "hdfs:///shared/a"},
	} {
		store := newMemoryStore()
		assertEqual(t, must(snapshot.Read(t.Context(), store, store.writeSnapshot(testCase.snapshot, 1, testCase.written))).Files[0].Path, testCase.expected)
	}
}
