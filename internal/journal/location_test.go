package journal_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/storage/file"
)

func TestStagingDirectoryIdentifiesACopyOfAFormat1Journal(t *testing.T) {
	for filesDirectory, expectedIsCopy := range map[string]bool{"state/shop": true, "outside/shop": false} {
		root := t.TempDir()
		run := journal.Run{Number: 1, Phase: journal.PhaseStaged, Instance: cluster.Instance{
			Type: cluster.YARN, Owned: true, Dir: filepath.Join(root, filesDirectory, "_staging/application_1_0001"),
		}}
		content, err := json.Marshal(journal.Record{Format: 1, Number: 1, RunCount: 1, Next: &run})
		if err != nil {
			t.Fatal(err)
		}
		for _, state := range []string{"state", "copy"} {
			directory := filepath.Join(root, state, "shop/orders/journal")
			if err := os.MkdirAll(filepath.Join(directory, "000000"), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(filepath.Join(directory, "000000/00000001.json"), content, 0o600); err != nil {
				t.Fatal(err)
			}
			head, err := journal.Journal{Store: file.New(root), Dir: directory}.ReadHead(t.Context())
			expected := expectedIsCopy && state == "copy"
			if err != nil || head.IsCopy() != expected || (head.Origin != nil) != expected {
				t.Errorf("%s with files in %s has origin %+v (%v), expected IsCopy %t", state, filesDirectory, head.Origin, err, expected)
			}
		}
	}
}
