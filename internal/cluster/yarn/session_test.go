package yarn

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"drey/internal/cluster"
	"drey/internal/storage"
)

// reserveConcurrently reserves a session from many processes at once, and returns the one that they agree on.
func (f *fakeYARN) reserveConcurrently(request cluster.Request) cluster.Instance {
	f.t.Helper()
	instances := make([]cluster.Instance, 8)
	var reserves errgroup.Group
	for i := range instances {
		provider := f.newProvider()
		reserves.Go(func() (err error) { instances[i], err = provider.Reserve(f.t.Context(), request); return err })
	}
	requireNoError(f.t, reserves.Wait())
	if len(slices.Compact(slices.Clone(instances))) != 1 {
		f.t.Fatalf("the sessions are %+v", instances)
	}
	return instances[0]
}

func TestEachInstanceOfASessionStartsOnce(t *testing.T) {
	f := newFakeYARN(t)
	request := newRequest(cluster.Session, f.runtime)
	first := f.reserveConcurrently(request)
	if again := f.reserveConcurrently(request); again != first {
		t.Errorf("got %+v, then %+v", first, again)
	}
	f.updateLocked(func() { f.apps[first.ID].State = "FAILED" })
	f.reserveConcurrently(request)
	f.updateLocked(func() { clear(f.apps); f.generation++ })
	f.reserveConcurrently(request)
	request.Env = map[string]string{"A": "other settings"}
	f.reserveConcurrently(request)
	if len(f.submitted) != 4 {
		t.Errorf("%d sessions were started, expected 4", len(f.submitted))
	}
}

func TestSessionIsReplacedOnceAndIsIdentifiedByItsLibraries(t *testing.T) {
	f := newFakeYARN(t)
	request := newRequest(cluster.Session, f.runtime)
	first := f.reserveConcurrently(request)
	request.ReplacedSessionID = first.ID
	second := f.reserveConcurrently(request)
	request.ReplacedSessionID = ""
	if third := f.reserveConcurrently(request); second == first || third != second {
		t.Errorf("the sessions are %s, %s and %s; expected one replacement", first.ID, second.ID, third.ID)
	}
	open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("jar")), nil }
	request.Libraries = []cluster.Library{{Name: "jdbc driver.jar", SHA256: "1", Open: open}}
	f.reserveConcurrently(request)
	if len(f.submitted) != 3 || !strings.Contains(fmt.Sprint(f.submitted[2]), ":lib/0-jdbc_driver.jar") {
		t.Errorf("expected a third session with the library on its class path, got %+v", f.submitted[2:])
	}
}

func TestAnyProcessCompletesAClaimedSubmit(t *testing.T) {
	f := newFakeYARN(t)
	request := newRequest(cluster.Session, f.runtime)
	provider := f.newProvider()
	claimed, err := provider.reserveApplication(t.Context(), request)
	requireNoError(t, err)
	requireNoError(t, provider.writeClaim(t.Context(), provider.getClaimDirectory(request), sessionClaim{Application: claimed.ID, number: 1}))
	if instance := f.reserveConcurrently(request); instance.ID != claimed.ID {
		t.Errorf("got %s, expected the claimed %s", instance.ID, claimed.ID)
	}
}

// skewedStore is a store whose clock is ahead of drey's by skew.
type skewedStore struct {
	storage.Store
	skew time.Duration
}

func (s skewedStore) Stat(ctx context.Context, path string) (storage.Entry, error) {
	entry, err := s.Store.Stat(ctx, path)
	entry.Modified = entry.Modified.Add(s.skew)
	return entry, err
}

func (s skewedStore) List(ctx context.Context, dir string) ([]storage.Entry, error) {
	entries, err := s.Store.List(ctx, dir)
	for i := range entries {
		entries[i].Modified = entries[i].Modified.Add(s.skew)
	}
	return entries, err
}

func TestAClaimExpiresByTheStorageClock(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		for age, isReused := range map[time.Duration]bool{0: true, 2 * claimTimeout: false} {
			f := newFakeYARN(t)
			request, provider := newRequest(cluster.Session, f.runtime), f.newProvider()
			provider.store = skewedStore{provider.store, skew}
			claimed, err := provider.reserveApplication(t.Context(), request)
			requireNoError(t, err)
			claim, dir := sessionClaim{Application: claimed.ID, number: 1}, provider.getClaimDirectory(request)
			requireNoError(t, provider.writeClaim(t.Context(), dir, claim))
			requireNoError(t, os.Chtimes(storage.Join(dir, claim.getFileName()), time.Time{}, time.Now().Add(-age)))
			instance, err := provider.Reserve(t.Context(), request)
			if err != nil || (instance.ID == claimed.ID) != isReused {
				t.Errorf("skew %s, age %s: the claim names %s, and Reserve returned %s, %v", skew, age, claimed.ID, instance.ID, err)
			}
		}
	}
}

func TestAttachFindsASessionByNameOrID(t *testing.T) {
	f := newFakeYARN(t)
	for id, name := range map[string]string{"application_1_0001": "twin", "application_1_0002": "twin", "application_1_0003": "single"} {
		f.apps[id] = &application{ID: id, Name: name, State: "RUNNING", MasterAddress: f.Listener.Addr().String()}
	}
	attach := func(name string) (cluster.Instance, error) {
		return f.newProvider().Reserve(t.Context(), cluster.Request{Mode: cluster.Session, Application: name})
	}
	for name, id := range map[string]string{"single": "application_1_0003", "application_1_0002": "application_1_0002"} {
		instance, err := attach(name)
		requireNoError(t, err)
		requireNoError(t, f.newProvider().Terminate(t.Context(), instance))
		if instance.ID != id || instance.Owned || instance.URL != f.URL || getStatus(t, f.newProvider(), instance).State != cluster.StateRunning {
			t.Errorf("%s: got %+v, expected %s, left running", name, instance, id)
		}
	}
	_, err := attach("twin")
	assertError(t, err, "application_1_0001")
	_, err = attach("absent")
	assertError(t, err, "drey list --all")
}
