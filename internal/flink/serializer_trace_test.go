package flink

import (
	"strings"
	"testing"
)

func TestRootCauseExplainsAStateMigrationException(t *testing.T) {
	const serializer = "org.apache.flink.api.java.typeutils.runtime.PojoSerializer"
	actual := FormatRootCause("java.lang.RuntimeException: Error while getting state\nCaused by: org.apache.flink.util.StateMigrationException: " +
		"The new state serializer (" + serializer + "@3a06d10b) must not be incompatible with the old state serializer (" + serializer + "@7c1f).\n" +
		"\tat org.apache.flink.X.run(X.java:1)\n\tat Job$Count.open(Job.java:22)\n")
	for _, expected := range []string{"new state serializer (PojoSerializer) ", "old state serializer (PojoSerializer).", "(Job.java:22)", "--drop-state OPERATOR"} {
		if !strings.Contains(actual, expected) {
			t.Errorf("%q lacks %q", actual, expected)
		}
	}
}
