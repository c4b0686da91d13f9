package snapshot_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"drey/internal/snapshot"
)

// listFixtures returns the directories of real snapshots next to the repository. NAME.json has the expected values.
func listFixtures(t *testing.T) (dirs []string) {
	t.Helper()
	root := must(filepath.Abs("../../../shared/snapshots"))
	for _, expectedPath := range must(filepath.Glob(filepath.Join(root, "*.json"))) {
		dirs = append(dirs, strings.TrimSuffix(expectedPath, ".json"))
	}
	if len(dirs) == 0 {
		t.Skipf("no real snapshots in %s", root)
	}
	return dirs
}

func TestFixtures(t *testing.T) {
	for _, dir := range listFixtures(t) {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var expected, actual map[string]any
			panicOnError(json.Unmarshal(must(os.ReadFile(dir+".json")), &expected))
			inspection, err := snapshot.Inspect(t.Context(), localStore, dir)
			if version := expected["version"].(float64); version < 2 {
				assertErrorContains(t, err, fmt.Sprintf("format version %v comes from Flink 1.%v", version, version+1))
				return
			}
			panicOnError(err)
			panicOnError(json.Unmarshal(must(json.Marshal(inspection)), &actual))
			assertEqual[any](t, pruneToExpected(expected, actual), expected)
			for _, operator := range inspection.Operators {
				if operator.UID != "" {
					assertEqual(t, snapshot.OperatorID(operator.UID), operator.ID)
				}
			}
		})
	}
}

func TestFixturesSurviveMutation(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, dir := range listFixtures(t) {
		testMutatedCopies(t, random, must(os.ReadFile(filepath.Join(dir, snapshot.MetadataName))), 60)
	}
}

// pruneToExpected drops from decoded JSON the fields that expected lacks.
func pruneToExpected(expected, actual any) any {
	switch expected := expected.(type) {
	case map[string]any:
		fields, _ := actual.(map[string]any)
		kept := map[string]any{}
		for name, value := range fields {
			if expectedValue, ok := expected[name]; ok {
				kept[name] = pruneToExpected(expectedValue, value)
			}
		}
		return kept
	case []any:
		items, _ := actual.([]any)
		for i := range min(len(expected), len(items)) {
			items[i] = pruneToExpected(expected[i], items[i])
		}
	}
	return actual
}
