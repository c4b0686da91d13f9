package journal_test

import (
	"encoding/json"
	"errors"
	"testing"
	"testing/fstest"

	"drey/internal/journal"
)

func TestInvalidStateIsNeitherWrittenNorRead(t *testing.T) {
	for name, fields := range map[string]string{
		"next is not staged":                 `"next": {"number": 1, "phase": "running"}`,
		"current is staged":                  `"current": {"number": 1, "phase": "held"}`,
		"an unknown phase":                   `"current": {"number": 1, "phase": "paused"}`,
		"stopping without a stop":            `"current": {"number": 1, "phase": "stopping"}`,
		"ended without a termination":        `"current": {"number": 1, "phase": "ended"}`,
		"a termination of a live run":        `"current": {"number": 1, "phase": "running", "end": {}}`,
		"a rollback without a good release":  `"current": {"number": 1, "phase": "starting"}, "owesRollback": true`,
		"a rollback without a current run":   `"good": {}, "owesRollback": true`,
		"a run number that was not assigned": `"next": {"number": 2, "phase": "held"}`,
	} {
		t.Run(name, func(t *testing.T) {
			content := []byte(`{"format": 2, "record": 1, "runs": 1, ` + fields + `}`)
			var record journal.Record
			requireNoError(t, json.Unmarshal(content, &record))
			j, store := newMemoryJournal()
			if err := j.Append(t.Context(), record); err == nil || len(store.files) > 0 {
				t.Errorf("Append returned %v and wrote %d files, expected an error and none", err, len(store.files))
			}
			store.files["journal/000000/00000001.json"] = &fstest.MapFile{Data: content}
			_, err := j.ReadHead(t.Context())
			if damage, isDamaged := errors.AsType[*journal.DamageError](err); !isDamaged || damage.Number != 1 {
				t.Errorf("ReadHead returned %v, expected a DamageError for record 1", err)
			}
		})
	}
}
