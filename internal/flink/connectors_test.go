package flink_test

import (
	"strings"
	"testing"

	"drey/internal/flink"
)

func TestMissingConnectorGetsItsLineForTheFlinkVersion(t *testing.T) {
	const factory = "org.apache.flink.table.api.ValidationException: Could not find any "
	for _, testCase := range []struct {
		trace    string
		version  flink.Version
		expected string
	}{
		{"factory for identifier 'kafka' that", "2.2.1", `libs: ["mvn:org.apache.flink:flink-sql-connector-kafka:5.0.0-2.2"]`},
		{"factory for identifier 'upsert-kafka' that", "1.20.6", "flink-sql-connector-kafka:3.4.0-1.20"},
		{"factory for identifier 'jdbc' that", "2.4.0", `jdbc-postgres:4.1.0-2.2", "mvn:org.postgresql:postgresql:`},
		{"factory for identifier 'jdbc' that", "1.18.1", "flink-connector-jdbc:3.2.0-1.18"},
		{"jdbc factory that can handle url 'jdbc:mysql://db/shop'", "2.0.2", "flink-connector-jdbc-mysql:4.0.0-2.0"},
		{"format factory for identifier 'parquet' in", "2.1.3", "flink-sql-parquet:2.1.3"},
		{"factory for identifier 'debezium-avro-confluent' that", "2.1.3", "flink-sql-avro-confluent-registry:2.1.3"},
		{"factory for identifier 'kafak' that", "2.2.1", "Check the spelling"},
	} {
		if actual := flink.ExplainBuildFailure(factory+testCase.trace, testCase.version); !strings.Contains(actual, testCase.expected) {
			t.Errorf("%s on %s: actual %q, expected %q", testCase.trace, testCase.version, actual, testCase.expected)
		}
	}
	if actual := flink.ExplainBuildFailure("java.io.IOException: disk full", "2.2.1"); strings.Contains(actual, "\n") {
		t.Errorf("actual %q, expected only the cause", actual)
	}
}
