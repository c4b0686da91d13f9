package server_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"drey/internal/plan"
	"drey/internal/project/projecttest"
	"drey/internal/reconcile"
	"drey/internal/storage"
)

func TestHandoverListsTheStopSavepointOnce(t *testing.T) {
	f := newFixture(t, "jobs: {a: {}}")
	p := f.loadProject()
	var isSavepointRead atomic.Bool
	var listingCount atomic.Int64
	p.Store = projecttest.HookedStore{Store: p.Store, Hook: func(method, path string) error {
		isSavepointPath := strings.Contains(path, "/savepoints/1-")
		if isSavepointPath && method == "Open" {
			isSavepointRead.Store(true)
		} else if isSavepointPath && method == "List" && isSavepointRead.Load() {
			listingCount.Add(1)
		}
		return nil
	}}
	_, err := reconcile.Converge(t.Context(), p, f.newRequest(plan.VerbRestart, "a"))
	f.requireNoError(err)
	head, err := p.Journal("a").ReadHead(t.Context())
	f.requireNoError(err)
	if restored := head.Current.Restored; listingCount.Load() != 0 || !strings.Contains(restored.Path, "/savepoints/1-") {
		t.Errorf("the run starts from %[2]s after %[1]d further listings, expected the stop savepoint and 0", listingCount.Load(), restored.Path)
	}
}

// overlapStore fails the first record of a termination, once the write of the next record has begun.
type overlapStore struct {
	storage.Store
	nextWriteStarted chan struct{}
	// nextWriteResult receives the result of that write.
	nextWriteResult chan error
	hasFailed       atomic.Bool
}

func (s *overlapStore) Create(ctx context.Context, path string, content io.Reader) error {
	if s.hasFailed.Load() {
		return s.Store.Create(ctx, path, content)
	}
	if _, isConditional := content.(storage.Conditional); isConditional {
		close(s.nextWriteStarted)
		err := s.Store.Create(ctx, path, content)
		s.nextWriteResult <- err
		return err
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	if !bytes.Contains(data, []byte(`"phase": "ended"`)) {
		return s.Store.Create(ctx, path, bytes.NewReader(data))
	}
	select {
	case <-s.nextWriteStarted:
	case <-ctx.Done():
	}
	s.hasFailed.Store(true)
	return storage.ErrUnreachable
}

func TestHandoverOverlapsItsRecordsAndKeepsTheirOrder(t *testing.T) {
	f := newFixture(t, "jobs: {a: {}}")
	p := f.loadProject()
	store := &overlapStore{Store: p.Store, nextWriteStarted: make(chan struct{}), nextWriteResult: make(chan error, 1)}
	p.Store = store
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := reconcile.Converge(ctx, p, f.newRequest(plan.VerbRestart, "a"))
	f.requireNoError(err)
	close(store.nextWriteResult)
	if err := <-store.nextWriteResult; !errors.Is(err, storage.ErrUnreachable) {
		t.Errorf("the write of the record that opens the gate returned %v, expected its predecessor's error", err)
	}
	f.expectContains(f.getStatus("a").RestoredFrom, "/savepoints/1-")
	if liveJobs := f.main.ListLiveJobs(); len(liveJobs) != 1 {
		t.Errorf("the jobs %v run, expected one", liveJobs)
	}
}
