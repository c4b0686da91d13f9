package spec_test

import (
	"strings"
	"testing"
)

func TestASetCannotOverrideTheJobFile(t *testing.T) {
	for _, testCase := range []struct{ keys, set, expected string }{
		{"parallelism: 2", "'parallelism.default' = '1'", `a.sql:2: this SET of parallelism.default to "1" would override parallelism: 2`},
		{"parallelism: 2, args: [n=3]", "'parallelism.default' = '${n}'", "would override parallelism: 2"},
		{"checkpoint-interval: 5s", "'execution.checkpointing.interval' = '30s'", "would override checkpoint-interval: 5s"},
		{"display-name: orders", "'pipeline.name' = 'other'", "would override display-name: orders"},
		{"parallelism: 2", "'taskmanager.memory.process.size' = '4g'", "move it to the config of job a"},
		{"parallelism: 2, args: [n=2]", "'parallelism.default' = '${n}'", ""},
		{"checkpoint-interval: 60s", "'execution.checkpointing.interval' = '1 min'", ""},
		{"checkpoint-interval: 5s", "'parallelism.default' = '4'", ""},
	} {
		content := fileContents{"drey.yaml": applicationClusterHeader + "jobs: {a: {sql: a.sql, " + testCase.keys + "}}", "a.sql": "\nSET " + testCase.set + "; INSERT a"}
		_, err := loadFile(t, content).Resolve(t.Context(), "a", newEnv())
		if (err == nil) != (testCase.expected == "") || err != nil && !strings.Contains(err.Error(), testCase.expected) {
			t.Errorf("%s with SET %s: actual %v, expected %q", testCase.keys, testCase.set, err, testCase.expected)
		}
	}
}
