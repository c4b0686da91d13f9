package journal_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"drey/internal/journal"
	"drey/internal/release"
	"drey/internal/storage/file"
)

func TestTheFormatRisesWithTheFirstStandby(t *testing.T) {
	golden, _ := readGolden[journal.Record](t, goldenStandbyPath)
	if format := (journal.Record{}).NewSuccessor(journal.State{LastGoodRelease: &golden.Current.Release}, "", "", time.Now()).Format; format != 3 {
		t.Errorf("a record with sqlPrelude has format %d, expected 3", format)
	}
	golden.Current.Release.SQLPrelude = nil
	withoutStandby := journal.State{RunCount: golden.RunCount, Intent: golden.Intent, Current: golden.Current}
	var head journal.Record
	for i, state := range []journal.State{withoutStandby, golden.State, withoutStandby} {
		if head = head.NewSuccessor(state, "", "", time.Now()); head.Format != min(2+i, 3) {
			t.Errorf("record %d has format %d, expected %d", head.Number, head.Format, min(2+i, 3))
		}
	}
}

func TestFieldsThatFormat2LacksRaiseTheFormat(t *testing.T) {
	for name, state := range map[string]journal.State{
		"shippedFiles": {LastGoodRelease: &release.Release{ShippedFiles: []release.ShippedFile{{}}}},
		"homeFiles":    {LastGoodRelease: &release.Release{HomeFiles: []release.HomeFile{{}}}},
		"clusterLost":  {Current: &journal.Run{Stop: &journal.StopRequest{IsClusterLost: true}}},
	} {
		if format := (journal.Record{}).NewSuccessor(state, "", "", time.Now()).Format; format != 3 {
			t.Errorf("a record with %s has format %d, expected 3", name, format)
		}
	}
}

func TestAStandbyBelongsToOneDirectory(t *testing.T) {
	golden, _ := readGolden[journal.Record](t, goldenStandbyPath)
	golden.Current.Instance.Host = "host" // Otherwise a directory of another machine may be the original.
	root := t.TempDir()
	openJournal := func(state string) journal.Journal {
		return journal.Journal{Store: file.New(root), Dir: filepath.Join(root, state, "shop/orders/journal")}
	}
	requireNoError(t, openJournal("old").Append(t.Context(), golden))
	requireNoError(t, os.CopyFS(filepath.Join(root, "new"), os.DirFS(filepath.Join(root, "old"))))
	head, err := openJournal("new").ReadHead(t.Context())
	if err != nil || head.Standby != nil || len(head.ClustersToDelete) != 0 {
		t.Errorf("a copy has the standby %v and deletes %v (%v), expected neither", head.Standby, head.ClustersToDelete, err)
	}
	requireNoError(t, os.RemoveAll(filepath.Join(root, "old")))
	head, err = openJournal("new").ReadHead(t.Context())
	if err != nil || head.Standby != nil || len(head.ClustersToDelete) != 1 {
		t.Errorf("a moved journal has the standby %v and deletes %v (%v), expected only the deletion", head.Standby, head.ClustersToDelete, err)
	}
}
