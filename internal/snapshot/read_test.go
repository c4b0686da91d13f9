package snapshot_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"testing"
	"testing/iotest"

	"drey/internal/snapshot"
	"drey/internal/snapshot/snapshottest"
	"drey/internal/storage"
)

var encode = snapshottest.Encode

const magic = 0x4960672D

func parseMetadata(t *testing.T, data []byte) (*snapshot.Metadata, error) {
	store := newMemoryStore()
	store.putFile("/chk-1/_metadata", data)
	return snapshot.Read(t.Context(), store, "/chk-1")
}

// encodeVersion3 returns a file with one operator that has one subtask.
func encodeVersion3(subtask ...any) []byte {
	return encode(magic, 3, int64(7), 0, 1, make([]byte, 16), 1, 128, byte(0), 1, 0, encode(subtask...))
}

func encodeKeyedHandle(handle ...any) []byte {
	return encodeVersion3(0, 0, encode(handle...), byte(0), 0, 0)
}

var (
	someFile  = encode(byte(2), int64(9), "file:/shared/a")
	keyGroups = encode(0, 128)
)

// rareHandles are those that today's Flink does not write in TestRealFlink. Each needs nine bytes of /shared/a.
var rareHandles = []struct {
	name     string
	metadata []byte
	size     int64
}{
	{"database of 1.3", encodeKeyedHandle(byte(5), int64(1), "window", keyGroups, byte(0), 1, "1.sst", someFile, 0), 9},
	{"key group wrapper", encodeKeyedHandle(byte(3), 0, 1, int64(0), byte(3), 0, 1, int64(0), someFile), 9},
	{"changelog of 1.15", encodeKeyedHandle(byte(8), keyGroups, int64(0), 0, 1,
		byte(10), keyGroups, 1, int64(0), someFile, int64(4), int64(4), "changes", int64(1), "log"), 4},
	{"segment", encodeVersion3(1, byte(17), 1, "list", byte(0), 1, int64(2), "/taskowned/job_1", "/shared/job_1", false,
		byte(15), int64(4), int64(5), 0, "file:/shared/a", "logical", 0, byte(0), byte(0), 0, 0), 5},
}

func TestRareHandles(t *testing.T) {
	for _, handle := range rareHandles {
		t.Run(handle.name, func(t *testing.T) {
			m := must(parseMetadata(t, handle.metadata))
			assertEqual(t, m.Files, []snapshot.File{{Path: "/shared/a", Size: 9}})
			assertEqual(t, []any{m.Kind, m.Operators[0].HasState, m.Operators[0].Size}, []any{snapshot.UnknownKind, true, handle.size})
		})
	}
}

func TestLayoutsThatChangedWithinVersion3(t *testing.T) {
	channels := must(snapshot.Read(t.Context(), localStore, "testdata/unaligned-1.11.metadata"))
	assertEqual(t, []any{channels.InFlight, channels.Files}, []any{true, []snapshot.File{{Path: "/state/channels", Size: 100}}})
	changelog := must(snapshot.Read(t.Context(), localStore, "testdata/changelog-1.14.metadata"))
	assertEqual(t, []any{changelog.Changelog, changelog.Files}, []any{true, []snapshot.File{{Path: "/state/base", Size: 100}, {Path: "/state/log", Size: 50}}})
}

func TestReadAcceptsDirectoryMetadataOrFlatFile(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "état 100%20")
	s := snapshottest.Snapshot{ID: 12, Kind: snapshot.StopSavepoint, Operators: []snapshottest.Operator{
		{UID: "zähler-😀\x00", Name: "count", Parallelism: 2, Files: []snapshot.File{{Path: "a b%20", Size: 5}, {Path: "a b%20", Size: 5}}},
		{UID: "map", Stateless: true},
	}}
	writeSnapshot(t, dir, s)
	flat := filepath.Join(dir, "checkpoint_metadata-1a2b")
	panicOnError(localStore.Create(t.Context(), flat, bytes.NewReader(s.Metadata())))

	for path, expected := range map[string]string{dir: dir, "file:" + dir + "/": dir, dir + "/_metadata": dir, flat: flat} {
		m := must(snapshot.Read(t.Context(), localStore, path))
		assertEqual(t, []any{m.Path, m.ID, m.Kind, m.Format, m.Backend}, []any{expected, int64(12), s.Kind, snapshot.Native, snapshot.RocksDBBackend})
		assertEqual(t, m.Files, []snapshot.File{{Path: dir + "/a b%20", Size: 5}})
		assertEqual(t, m.Size, int64(len(s.Metadata())+5))
		assertEqual(t, findOperator(t, m, "zähler-😀\x00").UID, "zähler-😀\x00")
		assertEqual(t, findOperator(t, m, "map").HasState, false)
		assertEqual(t, must(snapshot.ReadID(t.Context(), localStore, path)), 12)
	}
	_, err := snapshot.Read(t.Context(), localStore, filepath.Dir(dir))
	assertErrorContains(t, err, "has no _metadata")
	assertEqual(t, errors.Is(err, fs.ErrNotExist), true)
}

func TestNamedStatesShareTheirStream(t *testing.T) {
	m := must(parseMetadata(t, encodeVersion3(1, byte(4), 3,
		"rules", byte(2), 1, int64(30),
		"empty", byte(1), 0,
		"pending", byte(0), 2, int64(10), int64(18),
		byte(6), "data", int64(100), 0, byte(0), byte(0), 0, 0)))
	assertEqual(t, m.Operators[0].States, []snapshot.State{
		{Kind: snapshot.BroadcastState, Name: "rules", Size: 70},
		{Kind: snapshot.ListState, Name: "pending", Size: 20},
		{Kind: snapshot.UnionState, Name: "empty"},
	})
}

func TestBadInput(t *testing.T) {
	for _, testCase := range []struct {
		data       []byte
		message    string
		cannotTell bool
	}{
		{nil, "/chk-1/_metadata: at offset 0: the file is truncated", false},
		{[]byte("jobs: {}"), "not the metadata of a Flink snapshot", false},
		{encode(magic, 1, int64(1)), "version 1 comes from Flink 1.2", false},
		{encode(magic, 7, int64(1)), "at offset 4: unknown format version 7", true},
		{encode(magic, 6, int64(-2)), "snapshot id is -2", false},
		{encode(magic, 6, int64(1), 0, 1<<30), "at offset 20: the file is truncated or corrupt: a count of 1073741824", false},
		{encode(magic, 6, int64(1), 0, 100_001, make([]byte, 100_001)), "reads up to 100000", false},
		{encodeKeyedHandle(byte(99)), "at offset 65: unknown keyed state handle 99", true},
		{encodeKeyedHandle(byte(3), 0, 0, byte(42)), "unknown stream handle 42", true},
		{encodeVersion3(1, byte(5), 0), "unknown operator state handle 5", true},
		{append(encodeKeyedHandle(byte(0)), 0), "1 bytes follow the last known field", true},
		{encodeKeyedHandle(bytes.Repeat(encode(byte(3), 0, 0), 100)), "nests deeper", false},
		{encodeKeyedHandle(byte(3), 0, 0, byte(6), "a", int64(-5)), "references -5 bytes", false},
	} {
		_, err := parseMetadata(t, testCase.data)
		assertErrorContains(t, err, testCase.message)
		assertEqual(t, errors.Is(err, snapshot.ErrUnsupportedFormat), testCase.cannotTell)
	}
}

// disconnectingStore is a store whose connection breaks after a file's first bytes.
type disconnectingStore struct{ storage.Store }

func (u disconnectingStore) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	return io.NopCloser(io.MultiReader(io.LimitReader(must(u.Store.Open(ctx, path)), 10), iotest.ErrReader(storage.ErrUnreachable))), nil
}

func TestBrokenConnectionIsNotCorruption(t *testing.T) {
	store := newMemoryStore()
	_, err := snapshot.Read(t.Context(), disconnectingStore{store}, store.writeSnapshot("/savepoint-a", 1))
	_, corrupt := errors.AsType[*snapshot.FormatError](err)
	assertEqual(t, []bool{errors.Is(err, storage.ErrUnreachable), corrupt}, []bool{true, false})
	_, err = snapshot.ListSavepoints(t.Context(), disconnectingStore{store}, "/")
	assertEqual(t, errors.Is(err, storage.ErrUnreachable), true)
}

func TestOperatorID(t *testing.T) {
	assertEqual(t, snapshot.OperatorID("my-uid"), "8409efe6adc6d20787611f16017c808f")
	assertEqual(t, snapshot.OperatorID("Sink Committer: orders-sink"), "fc428c7d64bfe5c756b1d3ab83d213b1")
	assertEqual(t, snapshot.OperatorID("zähler-😀"), "5ada38d8530928747cd622e3a63c4ef9")
}
