package snapshot_test

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"drey/internal/snapshot"
	"drey/internal/snapshot/snapshottest"
)

// getSeeds returns metadata that between them use every handle.
func getSeeds() [][]byte {
	operators := []snapshottest.Operator{
		{UID: "zähler-😀", Files: []snapshot.File{{Path: "s3://bucket/shared/a", Size: 3}}, InFlight: true},
		{UID: "relative", Files: []snapshot.File{{Path: "b", Size: 5}}},
	}
	all := [][]byte{
		snapshottest.Snapshot{Operators: operators}.Metadata(),
		snapshottest.Snapshot{Operators: operators, Kind: snapshot.StopSavepoint, Backend: snapshot.CanonicalBackend}.Metadata(),
	}
	for _, handle := range rareHandles {
		all = append(all, handle.metadata)
	}
	for _, path := range must(filepath.Glob("testdata/*.metadata")) {
		all = append(all, must(os.ReadFile(path)))
	}
	return all
}

// assertParsesOrFails checks that any bytes give a result, or a FormatError with an offset inside the file.
func assertParsesOrFails(t *testing.T, data []byte) {
	store := newMemoryStore()
	store.putFile("/chk-1/_metadata", data)
	inspection, err := snapshot.Inspect(t.Context(), store, "/chk-1")
	if err == nil {
		must(json.Marshal(inspection))
		return
	}
	formatErr, ok := errors.AsType[*snapshot.FormatError](err)
	if !ok || formatErr.Path != "/chk-1/_metadata" || formatErr.Offset > int64(len(data)) {
		t.Fatalf("%v\n%x", err, data)
	}
}

func FuzzInspect(f *testing.F) {
	for _, seed := range getSeeds() {
		f.Add(seed)
	}
	f.Fuzz(assertParsesOrFails)
}

func TestMutations(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, seed := range getSeeds() {
		testMutatedCopies(t, random, seed, 1000)
	}
}

// testMutatedCopies corrupts copies of seed, often with a huge length, and checks that parsing allocates little memory.
func testMutatedCopies(t *testing.T, random *rand.Rand, seed []byte, rounds int) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range rounds {
		data := slices.Clone(seed)
		for range 1 + random.IntN(3) {
			patches := [][]byte{{byte(random.IntN(20))}, {byte(random.Uint32())}, {0x7F, 0xFF, 0xFF, 0xFF}, {0xFF, 0xFF, 0xFF, 0xFF}}
			copy(data[random.IntN(len(data)):], patches[random.IntN(len(patches))])
		}
		assertParsesOrFails(t, data)
	}
	runtime.ReadMemStats(&after)
	// The limit allows for the race detector, but not for allocating one corrupt length.
	if each := int(after.TotalAlloc-before.TotalAlloc) / rounds; each > 512<<10+100*len(seed) {
		t.Errorf("reading %d bytes allocated %d", len(seed), each)
	}
}

func TestEveryTruncationIsRejected(t *testing.T) {
	for _, seed := range getSeeds() {
		for length := range seed {
			if _, err := parseMetadata(t, seed[:length]); err == nil {
				t.Fatalf("%d of %d bytes were accepted as a snapshot", length, len(seed))
			}
		}
	}
}
