package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"drey/internal/cli"
	"drey/internal/spec"
)

func requireValue[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestGeneratedReferencesAreCurrent(t *testing.T) {
	t.Chdir("../..")
	for name, content := range requireValue(generateReferences()) {
		if !bytes.Equal(requireValue(os.ReadFile(name)), content) {
			t.Errorf("%s is out of date; go run ./packaging/manual", name)
		}
	}
}

func readPages(t *testing.T) map[string]string {
	t.Chdir("../..")
	texts := map[string]string{}
	for _, name := range append(requireValue(filepath.Glob("*.md")), requireValue(filepath.Glob("docs/*.md"))...) {
		texts[name] = string(requireValue(os.ReadFile(name)))
	}
	return texts
}

func TestTheManualsJobFilesLoadAndMatchTheSchema(t *testing.T) {
	examples := map[string]string{}
	for name, text := range readPages(t) {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1) {
			if !strings.HasPrefix(block[1], "# prometheus.yml") {
				examples[block[1]] = name
			}
		}
	}
	for _, name := range requireValue(filepath.Glob("examples/*/*.yaml")) {
		if text := string(requireValue(os.ReadFile(name))); !strings.Contains(text, "\nsource:") { // That is a Flink CDC pipeline.
			examples[text] = name
		}
	}
	examples[string(spec.NewStarterFile("shop"))] = "the starter"

	schema := requireValue(jsonschema.NewCompiler().Compile("docs/drey.schema.json"))
	check := func(text string) error {
		var document any
		if err := yaml.Unmarshal([]byte(text), &document); err != nil {
			return err
		}
		return schema.Validate(document)
	}
	for text, name := range examples {
		isComplete := regexp.MustCompile(`(?m)^project:`).MatchString(text)
		if !isComplete {
			text = "project: shop\n" + text
		}
		if !regexp.MustCompile(`(?m)^state:`).MatchString(text) {
			text = "state: hdfs:///state\n" + text
		}
		if err := check(text); err != nil {
			t.Errorf("%s: %v\n%s", name, err, text)
		}
		path, isOverride := filepath.Join(t.TempDir(), "drey.yaml"), strings.Contains(text, "merged into drey.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := spec.Load(path, func(string) (string, bool) { return "value", true }); isComplete && !isOverride && err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	if check("project: a\nstate: b\njobs: {c: {jarr: d}}") == nil {
		t.Error("the schema accepts an unknown key")
	}
}

func TestTheManualsCommandsFlagsAndLinksExist(t *testing.T) {
	commandLine := regexp.MustCompile("(?m)(?:`|^\\$ |^)drey ([a-z]+)([^`\n#|]*)(?:`|$| *#)")
	for name, text := range readPages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[)#]`).FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(name), link[1])); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		code := strings.Join(regexp.MustCompile("(?s)```(?:sh|console)\n.*?```|`drey [^`\n]+`").FindAllString(text, -1), "\n")
		for _, line := range commandLine.FindAllStringSubmatch(code, -1) {
			own, _, _ := strings.Cut(line[2], " -- ")
			root := cli.Commands()
			root.InitDefaultCompletionCmd()
			command, _, err := root.Find(strings.Fields(line[1] + own))
			for _, flag := range regexp.MustCompile(`--([a-z-]+)`).FindAllStringSubmatch(own, -1) {
				if err == nil && command.Flag(flag[1]) == nil && flag[1] != "help" {
					t.Errorf("%s: drey %s has no %s", name, line[1], flag[0])
				}
			}
			if err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}
