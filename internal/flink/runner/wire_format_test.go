package runner

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"drey/internal/storage/file"
)

// The files in testdata/wire set every field. Running jobs depend on their keys, so a key may be added but never changed.

func TestRequestMatchesGoldenFile(t *testing.T) {
	var request LaunchRequest
	expected := readGoldenFile(t, "request.json")
	if err := json.Unmarshal(expected, &request); err != nil {
		t.Fatal(err)
	}
	encoded, err := request.Encode()
	if err != nil {
		t.Fatal(err)
	}
	actual, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		t.Fatal(err)
	}
	assertEqualJSON(t, expected, actual)
}

func TestReportsMatchGoldenFiles(t *testing.T) {
	directory, err := filepath.Abs("testdata/wire/reports")
	if err != nil {
		t.Fatal(err)
	}
	reports, err := ReadReports(t.Context(), file.New(directory), directory)
	if err != nil {
		t.Fatal(err)
	}
	for name, report := range map[string]any{"graph.json": reports.Graph, "ending.json": reports.JobResult} {
		actual, err := json.Marshal(report)
		if err != nil {
			t.Fatal(err)
		}
		assertEqualJSON(t, readGoldenFile(t, "reports/"+name), actual)
	}
	reports.Graph, reports.JobResult = nil, nil
	expected := Reports{Failure: "failure text\n", Rejection: "rejection text\n", IsWarmedUp: true, HasReservedSlots: true, IsPrefetched: true, IsGateExpired: true}
	if reports != expected {
		t.Errorf("reports = %+v, expected %+v", reports, expected)
	}
}

func readGoldenFile(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", "wire", name))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func assertEqualJSON(t *testing.T, expected, actual []byte) {
	t.Helper()
	var expectedValue, actualValue any
	if err := json.Unmarshal(expected, &expectedValue); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(actual, &actualValue); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(expectedValue, actualValue) {
		t.Errorf("JSON is\n%s\nexpected\n%s", actual, expected)
	}
}
