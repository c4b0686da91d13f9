package yarn

import (
	"os"
	"path/filepath"
	"testing"

	"drey/internal/cluster"
	"drey/internal/storage"
)

func TestCopiedStateStartsItsOwnSession(t *testing.T) {
	f := newFakeYARN(t)
	request := newRequest(cluster.Session, f.runtime)
	original, originalDirectory := f.reserveConcurrently(request), f.projectDir

	f.projectDir = filepath.Join(t.TempDir(), "link")
	requireNoError(t, os.Symlink(originalDirectory, f.projectDir))
	if viaLink := f.reserveConcurrently(request); viaLink.ID != original.ID {
		t.Errorf("a second path to the state started %s beside %s", viaLink.ID, original.ID)
	}

	f.projectDir = t.TempDir()
	requireNoError(t, os.CopyFS(f.projectDir, os.DirFS(originalDirectory)))
	copied := f.reserveConcurrently(request)
	found, err := f.newProvider().ListInstances(t.Context(), request.Spec)
	requireNoError(t, err)
	if len(found) != 2 {
		t.Fatalf("found %+v, expected two sessions", found)
	}
	for _, discovered := range found {
		if discovered.InProject != (discovered.ID == copied.ID) || discovered.InSameNamedProject != (discovered.ID == original.ID) {
			t.Errorf("the copy, which started %s, finds %+v", copied.ID, discovered)
		}
	}
}

func TestProjectMarkerDiffersByBucketAndFileSystem(t *testing.T) {
	provider := newFakeYARN(t).newProvider()
	getMarker := func(state string) string {
		provider.projectDir = storage.Join(state, "shop")
		return provider.getProjectMarker()
	}
	if getMarker("s3://production/flink") == getMarker("s3://staging/flink") || getMarker("hdfs://east/flink") == getMarker("hdfs://west/flink") {
		t.Error("two state directories with one path share a mark")
	}
	if getMarker("s3://production/flink") != getMarker("s3a://production/flink") {
		t.Error("two schemes of one bucket have different marks")
	}
}

func TestOnlyAMovedStateRemovesTheOriginalsHighAvailabilityData(t *testing.T) {
	f, storageDirectory := newFakeYARN(t), t.TempDir()
	instance, original := startInstance(t, f.newProvider(), newCustomHARequest(f, cluster.Application, storageDirectory)), f.projectDir
	data := filepath.Join(storageDirectory, instance.ID)
	requireNoError(t, os.Mkdir(data, 0o700))
	f.updateLocked(func() { f.apps[instance.ID].State = "FAILED" })
	f.projectDir = t.TempDir()
	requireNoError(t, os.CopyFS(f.projectDir, os.DirFS(original)))
	for _, isMoved := range []bool{false, true} {
		requireNoError(t, f.newProvider().CleanUp(t.Context()))
		if _, err := os.Stat(data); (err != nil) != isMoved {
			t.Errorf("with the state moved: %t, the data gives %v", isMoved, err)
		}
		requireNoError(t, os.RemoveAll(original))
	}
}
