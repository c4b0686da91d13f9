// Package removed lists the settings and values that a Flink release no longer reads.
package removed

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"drey/internal/flink"
)

// removed.json is derived from Flink's jars by `DREY_TEST_EXTENDED=1 go test ./internal/flink/removed -update`.
//
//go:embed removed.json
var removalsJSON []byte

// removal is a setting, or with Value one of its values, that Flink has not read since a release.
type removal struct {
	Key   string        `json:"key"`
	Value string        `json:"value,omitempty"`
	Since flink.Version `json:"since"`
	// Alternatives are the key that replaces the setting, or the values that remain.
	Alternatives []string `json:"alternatives,omitempty"`
}

var loadRemovals = sync.OnceValue(func() (removals []removal) {
	if err := json.Unmarshal(removalsJSON, &removals); err != nil {
		panic(err)
	}
	return removals
})

// ExplainRemoval returns a message if version no longer reads key or its value, and otherwise "".
func ExplainRemoval(version flink.Version, key, value string) string {
	for _, removed := range loadRemovals() {
		if removed.Key != key || !version.AtLeast(removed.Since) {
			continue
		}
		alternatives := strings.Join(removed.Alternatives, ", ")
		switch {
		case removed.Value == "" && alternatives == "":
			return fmt.Sprintf("Flink %s removed the setting %s, so Flink %s ignores it", removed.Since, key, version)
		case removed.Value == "":
			return fmt.Sprintf("Flink %s removed the setting %s, so Flink %s ignores it; use %s", removed.Since, key, version, alternatives)
		case strings.EqualFold(removed.Value, strings.TrimSpace(value)):
			return fmt.Sprintf("Flink %s removed the value %s of %s; use one of %s", removed.Since, removed.Value, key, alternatives)
		}
	}
	return ""
}
