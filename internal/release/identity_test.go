package release_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/internal/release"
)

// ignoredFields are the fields of Release that are not part of its identity.
var ignoredFields = []string{".Runtime.Home", ".HomeFiles", ".ArtifactSubdirectory", ".Encrypted", ".Scale.Parallelism", ".Scale.Vertices"}

var (
	firstJar   = release.Artifact{Name: "a.jar", SHA256: "1", EntriesSHA256: "e"}
	rebuiltJar = release.Artifact{Name: "a.jar", SHA256: "2", EntriesSHA256: "e"}
	editedJar  = release.Artifact{Name: "a.jar", SHA256: "3"}
	otherJar   = release.Artifact{Name: "b.jar", SHA256: "1"}
)

// samples holds values for each type of field. The first two of a type differ from each other.
var samples = []any{
	"x", "y", "", 1, 2,
	&firstJar, &editedJar, &rebuiltJar, &otherJar, (*release.Artifact)(nil),
	[]release.Artifact{firstJar}, []release.Artifact{editedJar}, []release.Artifact{rebuiltJar},
	[]release.Artifact{firstJar, otherJar}, []release.Artifact{otherJar, firstJar},
	[]release.Arg{{Text: "a b"}}, []release.Arg{{Text: "a"}, {Text: "b"}}, []release.Arg{{}}, []release.Arg{},
	[]release.Arg{{File: &firstJar}}, []release.Arg{{File: &editedJar}}, []release.Arg{{Text: "<a.jar>"}},
	[]release.ShippedFile{{Path: "a", Artifact: firstJar}}, []release.ShippedFile{{Path: "a", Artifact: editedJar}},
	[]release.ShippedFile{{Path: "b", Artifact: firstJar}}, []release.ShippedFile{{Path: "a", Artifact: firstJar, IsArchive: true}},
	[]release.HomeFile{{Path: "a"}}, []release.HomeFile{{Path: "b"}},
	[]string{"x", "y"}, []string{"x y"}, []string{"y", "x"},
	map[string]release.Text{"k": ""}, map[string]release.Text{}, map[string]release.Text{"token": "a"}, map[string]release.Text{"token": "b"},
	map[string]release.Fingerprint{"A": {Sum: "1"}}, map[string]release.Fingerprint{"A": {Sum: "2"}}, map[string]release.Fingerprint{},
	map[string]int{"v": 1}, map[string]int{"v": 2},
	&release.PythonProgram{Script: firstJar}, &release.PythonProgram{Script: editedJar}, &release.PythonProgram{Script: firstJar, Interpreter: "x"},
	&release.Batch{}, &release.Batch{Arguments: map[string]string{"a": "b"}}, (*release.Batch)(nil),
	&release.EncryptedValues{ProjectKey: "1"}, &release.EncryptedValues{ProjectKey: "2"},
}

type releaseField struct {
	name   string
	index  []int
	values []reflect.Value
}

func (f releaseField) setValue(r *release.Release, valueIndex int) {
	reflect.ValueOf(r).Elem().FieldByIndex(f.index).Set(f.values[valueIndex])
}

// listFields returns the leaf fields of a struct type, each with the samples of its type.
func listFields(t *testing.T, fieldType reflect.Type, name string, index ...int) (fields []releaseField) {
	if fieldType.Kind() == reflect.Struct {
		for field := range fieldType.Fields() {
			fields = append(fields, listFields(t, field.Type, name+"."+field.Name, slices.Concat(index, field.Index)...)...)
		}
		return fields
	}
	field := releaseField{name: name, index: index}
	for _, sample := range samples {
		if value := reflect.ValueOf(sample); value.CanConvert(fieldType) {
			field.values = append(field.values, value.Convert(fieldType))
		}
	}
	if len(field.values) < 2 {
		t.Fatalf("Release%s has the type %s; add two samples of it", name, fieldType)
	}
	return []releaseField{field}
}

// If Equal missed a field, up would never apply a change to it.
func TestEveryFieldIsComparedOrIgnored(t *testing.T) {
	for _, field := range listFields(t, reflect.TypeFor[release.Release](), "") {
		var a, b release.Release
		field.setValue(&a, 0)
		field.setValue(&b, 1)
		expectedCount := 1
		if slices.Contains(ignoredFields, field.name) {
			expectedCount = 0
		}
		if changes := release.Changes(a, b); release.Equal(a, b) != (expectedCount == 0) || len(changes) != expectedCount {
			t.Errorf("Release%s has the changes %q, expected %d; compare it in findDifferences, or add it to ignoredFields", field.name, changes, expectedCount)
		}
	}
}

func TestEqualHoldsExactlyWhenChangesIsEmpty(t *testing.T) {
	random, fields := rand.New(rand.NewPCG(1, 2)), listFields(t, reflect.TypeFor[release.Release](), "")
	const pairCount = 5000
	equalCount := 0
	for range pairCount {
		var a release.Release
		for _, field := range fields {
			field.setValue(&a, random.IntN(len(field.values)))
		}
		b := a
		for range 1 + random.IntN(2) {
			field := fields[random.IntN(len(fields))]
			field.setValue(&b, random.IntN(len(field.values)))
		}
		isEqual, changes := release.Equal(a, b), release.Changes(a, b)
		if isEqual != (len(changes) == 0) || isEqual != release.Equal(b, a) {
			t.Fatalf("Equal is %t with the changes %q for\n%+v\n%+v", isEqual, changes, a, b)
		}
		for _, change := range changes {
			if before, after, _ := strings.Cut(change, " -> "); strings.HasSuffix(before, ": "+after) {
				t.Fatalf("%q shows no difference", change)
			}
		}
		if isEqual {
			equalCount++
		}
	}
	if equalCount < pairCount/10 || equalCount > pairCount*9/10 {
		t.Errorf("%d of %d pairs are equal, so one outcome is hardly tested", equalCount, pairCount)
	}
}

func TestEqualIgnoresRepresentation(t *testing.T) {
	for name, pair := range map[string][2]release.Release{
		"rebuilt jar":    {{Jar: &firstJar}, {Jar: &rebuiltJar}},
		"renamed jar":    {{Jar: &firstJar}, {Jar: &otherJar}},
		"order of files": {{Files: []release.Artifact{firstJar, otherJar}}, {Files: []release.Artifact{otherJar, firstJar}}},
		"order of tags":  {{Cluster: cluster.Spec{Tags: []string{"x", "y"}}}, {Cluster: cluster.Spec{Tags: []string{"y", "x"}}}},
		"nil and empty":  {{}, {Cluster: cluster.Spec{Tags: []string{}}, Args: []release.Arg{}}},
	} {
		if !release.Equal(pair[0], pair[1]) {
			t.Errorf("%s: unexpected changes %q", name, release.Changes(pair[0], pair[1]))
		}
	}
}

func TestKind(t *testing.T) {
	assertEqual(t, release.Release{Jar: &firstJar}.Kind(), "jar")
	assertEqual(t, release.Release{SQL: &firstJar}.Kind(), "sql")
}
