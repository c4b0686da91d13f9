package journal_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"drey/internal/journal"
	"drey/internal/storage/file"
)

// The golden files pin the stored formats. Edit them by hand, and only to add an optional field.
const (
	goldenRecordPath  = "testdata/record.json"
	goldenStandbyPath = "testdata/standby_record.json"
	goldenRescalePath = "testdata/rescale_record.json"
	goldenBatchPath   = "testdata/batch_record.json"
	goldenIntentPath  = "testdata/deletion_intent.json"
)

func readGolden[T any](t *testing.T, path string) (value T, content string) {
	t.Helper()
	encoded, err := os.ReadFile(path)
	requireNoError(t, err)
	requireNoError(t, json.Unmarshal(encoded, &value))
	return value, string(encoded)
}

// collectFields records, for each stored struct field in value, whether it is non-zero anywhere.
func collectFields(value reflect.Value, isSet map[string]bool) {
	switch value.Kind() {
	case reflect.Pointer:
		collectFields(value.Elem(), isSet)
	case reflect.Slice, reflect.Map:
		for _, element := range value.Seq2() {
			collectFields(element, isSet)
		}
	case reflect.Struct:
		for field, fieldValue := range value.Fields() {
			if field.IsExported() && field.Tag.Get("json") != "-" {
				name := value.Type().String() + "." + field.Name
				isSet[name] = isSet[name] || !fieldValue.IsZero()
				collectFields(fieldValue, isSet)
			}
		}
	default:
	}
}

func TestGoldenFilesSetEveryField(t *testing.T) {
	record, _ := readGolden[journal.Record](t, goldenRecordPath)
	intent, _ := readGolden[journal.DeletionIntent](t, goldenIntentPath)
	isSet := map[string]bool{}
	collectFields(reflect.ValueOf(record), isSet)
	withStandby, _ := readGolden[journal.Record](t, goldenStandbyPath)
	collectFields(reflect.ValueOf(withStandby), isSet)
	rescaled, _ := readGolden[journal.Record](t, goldenRescalePath)
	collectFields(reflect.ValueOf(rescaled), isSet)
	scheduled, _ := readGolden[journal.Record](t, goldenBatchPath)
	collectFields(reflect.ValueOf(scheduled), isSet)
	collectFields(reflect.ValueOf(intent), isSet)
	for name, hasValue := range isSet {
		if !hasValue {
			t.Errorf("%s has no value in the golden files", name)
		}
	}
}

func TestEveryFieldIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/journal.md")
	requireNoError(t, err)
	for _, path := range []string{goldenRecordPath, goldenStandbyPath, goldenRescalePath, goldenBatchPath, goldenIntentPath} {
		_, content := readGolden[any](t, path)
		// Every map in the golden files has one entry, named "key".
		for _, match := range regexp.MustCompile(`"(\w+)":`).FindAllStringSubmatch(content, -1) {
			if match[1] != "key" && !strings.Contains(string(page), "`"+match[1]+"`") {
				t.Errorf("docs/journal.md does not mention the field %s", match[1])
			}
		}
	}
}

func TestAppendWritesTheGoldenRecord(t *testing.T) {
	for _, path := range []string{goldenRecordPath, goldenStandbyPath, goldenRescalePath, goldenBatchPath} {
		record, expected := readGolden[journal.Record](t, path)
		root := t.TempDir()
		requireNoError(t, journal.Journal{Store: file.New(root), Dir: filepath.Join(root, "shop/orders/journal")}.Append(t.Context(), record))
		actual, err := os.ReadFile(filepath.Join(root, "shop/orders/journal/000001/00000123.json"))
		requireNoError(t, err)
		if diff := cmp.Diff(expected, strings.ReplaceAll(string(actual), root, "/state")); diff != "" {
			t.Errorf("stored record of %s (-expected +actual):\n%s", path, diff)
		}
	}
}

func TestDeletionLogWritesTheGoldenIntent(t *testing.T) {
	golden, expected := readGolden[journal.DeletionIntent](t, goldenIntentPath)
	root := t.TempDir()
	deletionLog := journal.DeletionLog{Store: file.New(root), Dir: filepath.Join(root, "_gc/snapshots"), ProjectDirectory: root}
	intent, err := deletionLog.WriteIntent(t.Context(), golden.Actor, golden.Paths)
	requireNoError(t, err)
	content, err := os.ReadFile(intent.File)
	requireNoError(t, err)
	actual := regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`).ReplaceAllString(string(content), "2026-05-04T12:00:00Z")
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("stored intent (-expected +actual):\n%s", diff)
	}

	intent, err = deletionLog.WriteEmptyIntent(t.Context(), "orders/a", "orders/b")
	requireNoError(t, err)
	expectedName := regexp.MustCompile(`^/_gc-snapshots-id=\w+&path=orders%2Fa&path=orders%2Fb$`)
	if name := strings.TrimPrefix(intent.File, root); !expectedName.MatchString(name) {
		t.Errorf("the empty intent file is %s, expected a match of %s", name, expectedName)
	}
}
