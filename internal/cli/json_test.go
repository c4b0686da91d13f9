package cli

import (
	"encoding"
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var updateGolden = flag.Bool("update", false, "rewrite testdata/json.golden")

// listJSONKeys returns a line with the path and the JSON type of each value that valueType encodes to.
func listJSONKeys(path string, valueType reflect.Type, options string) []string {
	line := func(jsonType string) []string { return []string{path + " " + jsonType + options} }
	switch kind := valueType.Kind(); {
	case kind == reflect.Pointer:
		return listJSONKeys(path, valueType.Elem(), options+" nullable")
	case kind == reflect.String || valueType.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return line("string")
	case valueType.Implements(reflect.TypeFor[json.Marshaler]()):
		return line("custom")
	case kind == reflect.Interface:
		return line("any")
	case kind == reflect.Bool:
		return line("boolean")
	case kind == reflect.Slice && valueType.Elem().Kind() == reflect.Uint8:
		return line("string")
	case kind == reflect.Slice:
		return append(line("array"), listJSONKeys(path+"[]", valueType.Elem(), "")...)
	case kind == reflect.Map:
		return append(line("object"), listJSONKeys(path+".*", valueType.Elem(), "")...)
	case kind != reflect.Struct:
		return line("number")
	}
	lines := line("object")
	for _, field := range reflect.VisibleFields(valueType) {
		name, omission, _ := strings.Cut(field.Tag.Get("json"), ",")
		isFlattened := field.Anonymous && name == ""
		if name == "-" || isFlattened || !field.IsExported() {
			continue
		}
		if name == "" {
			name = field.Name
		}
		lines = append(lines, listJSONKeys(path+"."+name, field.Type, strings.TrimRight(" "+omission, " "))...)
	}
	return lines
}

// Scripts depend on these keys and types. A new key is compatible; a changed or removed one is not.
func TestJSONKeysAndTypesMatchTheGoldenFile(t *testing.T) {
	const goldenPath = "testdata/json.golden"
	var lines []string
	for _, output := range JSONOutputs {
		lines = append(lines, listJSONKeys(output.Commands[0]+" ", output.Type, "")...)
	}
	slices.Sort(lines)
	actual := strings.Join(lines, "\n") + "\n"
	if *updateGolden {
		if err := os.WriteFile(goldenPath, []byte(actual), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	expected, err := os.ReadFile(goldenPath)
	if diff := cmp.Diff(string(expected), actual); err != nil || diff != "" {
		t.Errorf("%s (-expected +actual, %v); -update accepts new keys:\n%s", goldenPath, err, diff)
	}
}

func TestEveryCommandPrintsItsDeclaredJSONType(t *testing.T) {
	typesByCommand := map[string]reflect.Type{}
	for _, output := range JSONOutputs {
		for _, command := range output.Commands {
			typesByCommand[command] = output.Type
		}
	}
	for commands := Commands().Commands(); len(commands) > 0; commands = append(slices.Clone(commands[1:]), commands[0].Commands()...) {
		// serve prints only its log.
		if name := strings.TrimPrefix(commands[0].CommandPath(), "drey "); typesByCommand[name] == nil && name != "serve" {
			t.Errorf("JSONOutputs has no type for %s", name)
		}
	}

	p := newFakeProject(t, "orders: ")
	expectType := func(command, output string) {
		t.Helper()
		decoder := json.NewDecoder(strings.NewReader(output))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(reflect.New(typesByCommand[command]).Interface()); err != nil {
			t.Errorf("drey %s did not print a %s: %v\n%s", command, typesByCommand[command], err, output)
		}
	}
	expectType("up", p.expectExit(exitSuccess, "up --json"))
	expectType("error", p.expectExit(exitUsage, "status nothing --json"))
	for _, line := range [][2]string{
		{"plan"}, {"list"}, {"status", "orders"}, {"history", "orders"}, {"logs", "orders"}, {"serve token"}, {"savepoint", "orders"},
		{"snapshots", "orders"}, {"inspect", p.savepointOrders()}, {"verify", "orders"}, {"scan", "state"}, {"gc"}, {"config"}, {"init", "-f new.yaml"},
		{"import", "-- flink run job.jar"}, {"doctor"}, {"runtime"}, {"version"}, {"stop", "orders"},
		{"serve token create", "ci"}, {"serve token list"}, {"serve token revoke", "ci"}, {"audit"}, {"scale", "orders 2"}, {"rename", "orders sales"},
	} {
		expectType(line[0], p.expectExit(exitSuccess, line[0]+" --json "+line[1]))
	}
}
