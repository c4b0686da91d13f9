package snapshot_test

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"drey/internal/snapshot"
)

func TestListCheckpoints(t *testing.T) {
	store := newMemoryStore()
	store.writeSnapshot("/job/chk-9", 9)
	store.writeSnapshot("/job/chk-10", 10)
	for _, path := range []string{"chk-11/._metadata.inprogress.1", "chk-12", "chk-x/_metadata", "chk--1/_metadata", "shared/a"} {
		store.putFile("/job/"+path, nil)
	}
	assertEqual(t, must(snapshot.ListCheckpoints(t.Context(), store, "/job")), []snapshot.Entry{
		{Path: "/job/chk-11", ID: 11},
		{Path: "/job/chk-10", ID: 10, Complete: true, Time: store.now},
		{Path: "/job/chk-9", ID: 9, Complete: true, Time: store.now},
	})
	assertEqual(t, must(snapshot.ListCheckpoints(t.Context(), store, "/absent")), nil)

	for _, call := range []string{"List", "Stat /job/chk-10"} {
		store.failCalls(call, fs.ErrPermission)
		_, err := snapshot.ListCheckpoints(t.Context(), store, "/job")
		assertEqual(t, errors.Is(err, fs.ErrPermission), true)
	}
}

// Whenever Flink replaces its one checkpoint, the listing has a complete one.
func TestListCheckpointsDuringAReplacement(t *testing.T) {
	for _, hasStarted := range []bool{false, true} {
		for _, call := range []string{"Stat /job/chk-1/_metadata", "Stat /job/chk-2/_metadata"} {
			store := newMemoryStore()
			store.writeSnapshot("/job/chk-1", 1)
			if hasStarted {
				store.putFile("/job/chk-2/data", nil)
			}
			store.runBeforeFirstCall(call, func() {
				store.writeSnapshot("/job/chk-2", 2)
				store.removePath("/job/chk-1")
			})
			if entries := must(snapshot.ListCheckpoints(t.Context(), store, "/job")); !entries[0].Complete {
				t.Errorf("replaced before %s: %v", call, entries)
			}
		}
	}
}

func TestListCheckpointsLimitsItsAttempts(t *testing.T) {
	store, id := newMemoryStore(), int64(1)
	store.writeSnapshot("/job/chk-1", id)
	store.beforeCall = func(call string) error {
		if dir := fmt.Sprint("/job/chk-", id); call == "Stat "+dir+"/_metadata" {
			id++
			store.writeSnapshot(fmt.Sprint("/job/chk-", id), id)
			store.removePath(dir)
		}
		return nil
	}
	_, err := snapshot.ListCheckpoints(t.Context(), store, "/job")
	assertErrorContains(t, err, "changed during each of 10 listings")
}

func TestListSavepoints(t *testing.T) {
	store := newMemoryStore()
	store.writeSnapshot("/s/savepoint-a", 9)
	store.writeSnapshot("/s/savepoint-b", 10)
	store.writeSnapshot("/s/other", 11)
	store.putFile("/s/savepoint-c/_metadata", []byte("damaged"))
	store.putFile("/s/savepoint-d/data", nil)
	assertEqual(t, must(snapshot.ListSavepoints(t.Context(), store, "/s")), []snapshot.Entry{
		{Path: "/s/savepoint-b", ID: 10, Complete: true, Time: store.now},
		{Path: "/s/savepoint-a", ID: 9, Complete: true, Time: store.now},
		{Path: "/s/savepoint-c", ID: -1, Complete: true, Time: store.now},
		{Path: "/s/savepoint-d", ID: -1},
	})
}
