package yarn

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/storage"
)

// expireFiles makes everything in the project's directory older than expiryAge.
func (f *fakeYARN) expireFiles() {
	requireNoError(f.t, filepath.WalkDir(f.projectDir, func(path string, _ fs.DirEntry, _ error) error {
		return os.Chtimes(path, time.Time{}, time.Now().Add(-2*expiryAge))
	}))
}

func (f *fakeYARN) findGarbage() []cluster.Garbage {
	f.expireFiles()
	garbage, err := f.newProvider().FindGarbage(f.t.Context(), nil)
	requireNoError(f.t, err)
	return garbage
}

func (f *fakeYARN) assertFileCount(pattern string, expected int) {
	f.t.Helper()
	if paths, _ := filepath.Glob(filepath.Join(f.projectDir, pattern)); len(paths) != expected {
		f.t.Fatalf("%s matches %q, expected %d paths", pattern, paths, expected)
	}
}

func TestSharedFilesStayExactlyWhileAnApplicationUsesThem(t *testing.T) {
	f := newFakeYARN(t)
	first := f.startApplication()
	writeJar(t, filepath.Join(f.runtime.Home, "lib", "flink-dist-2.2.1.jar"), "patched dist")
	f.startApplication()
	requireNoError(t, f.newProvider().DeleteGarbage(t.Context(), f.findGarbage()))
	f.assertFileCount("_flink/*flink-dist*", 2)

	requireNoError(t, f.newProvider().Terminate(t.Context(), first))
	withoutManifest := filepath.Join(f.projectDir, "_staging", "application_0_0001")
	requireNoError(t, f.newProvider().store.Create(t.Context(), withoutManifest+"/config", strings.NewReader("")))
	if garbage := f.findGarbage(); len(garbage) > 0 {
		t.Fatalf("%v is garbage beside an application of the first release", garbage)
	}
	requireNoError(t, os.RemoveAll(withoutManifest))
	garbage := f.findGarbage()
	requireNoError(t, f.newProvider().DeleteGarbage(t.Context(), garbage))
	f.assertFileCount("_flink/*flink-dist*", 1)
	if len(garbage) != 1 {
		t.Fatalf("the garbage is %v, expected only the first flink-dist", garbage)
	}
}

func TestSubmitWithoutItsManifestProtectsEverySharedFile(t *testing.T) {
	f := newFakeYARN(t)
	instance := f.startApplication()
	requireNoError(t, os.WriteFile(f.projectDir+"/_flink/000-other.jar", nil, 0o600))
	if garbage := f.findGarbage(); len(garbage) != 1 {
		t.Fatalf("the garbage is %v, expected only other.jar", garbage)
	}
	for _, key := range []string{"config.yaml", "flink-conf.yaml" + encryptedSuffix} {
		staged, err := f.newProvider().stageSecretFile(t.Context(), instance, key, strings.NewReader(""))
		requireNoError(t, err)
		if garbage := f.findGarbage(); len(garbage) > 0 {
			t.Errorf("%v is garbage beside a concurrent submit's %s", garbage, key)
		}
		requireNoError(t, os.Remove(staged.path))
	}
}

// hookedStore calls a function before each deletion.
type hookedStore struct {
	storage.Store
	beforeRemove func()
}

func (s hookedStore) RemoveAll(ctx context.Context, path string) error {
	s.beforeRemove()
	return s.Store.RemoveAll(ctx, path)
}

func TestASubmitKeepsItsFilesBesideAPausedGC(t *testing.T) {
	for _, isAfterTombstones := range []bool{false, true} {
		f := newFakeYARN(t)
		requireNoError(t, f.newProvider().Terminate(t.Context(), f.startApplication()))
		garbage, collector := f.findGarbage(), f.newProvider()
		startOnce := func() {
			if len(f.submitted) == 1 {
				f.startApplication()
			}
		}
		if collector.store = (hookedStore{collector.store, startOnce}); !isAfterTombstones {
			startOnce()
		}
		requireNoError(t, collector.DeleteGarbage(t.Context(), garbage))
		f.assertFileCount("_flink/*", len(garbage))
		f.assertFileCount("_flink/*"+duplicateSeparator+"*flink-dist*", map[bool]int{true: 1}[isAfterTombstones])
		if again := f.findGarbage(); len(again) > 0 || len(f.submitted) != 2 {
			t.Fatalf("after %d submits, %v is garbage", len(f.submitted), again)
		}
	}
}

func TestClaimsOfTerminatedSessionsAreDeleted(t *testing.T) {
	f := newFakeYARN(t)
	request := newRequest(cluster.Session, f.runtime)
	requireNoError(t, f.newProvider().Terminate(t.Context(), f.reserveConcurrently(request)))
	live := f.reserveConcurrently(request)
	requireNoError(t, f.newProvider().DeleteGarbage(t.Context(), f.findGarbage()))
	f.assertFileCount("_sessions/*/*/*", 1)
	if again := f.reserveConcurrently(request); again.ID != live.ID {
		t.Fatalf("got the session %s, expected %s", again.ID, live.ID)
	}
	requireNoError(t, f.newProvider().Terminate(t.Context(), live))
	requireNoError(t, f.newProvider().DeleteGarbage(t.Context(), f.findGarbage()))
	f.assertFileCount("_sessions/*/*", 0)
}
