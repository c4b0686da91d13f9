package flink_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"drey/internal/flink"
)

func createConfigDir(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func assertConfig(t *testing.T, files map[string]string, expected flink.Config) {
	t.Helper()
	actual, err := flink.ReadConfigDir(createConfigDir(t, files))
	if diff := cmp.Diff(expected, actual); err != nil || diff != "" {
		t.Errorf("error %v, (-expected +actual)\n%s", err, diff)
	}
}

func TestLegacyFileIsParsedByLineAndTakesPrecedence(t *testing.T) {
	assertConfig(t, map[string]string{
		"config.yaml":     "from: yaml",
		"flink-conf.yaml": "\ufeffa: 1\r\n# caf\xe9\r\n  b: \"x: y\" # why\rc: pass#word\nno:space\nempty: \na: 007\nd: é",
	}, flink.Config{"a": "007", "b": `"x: y"`, "c": "pass", "d": "é"})
}

func TestYAMLFileIsFlattened(t *testing.T) {
	assertConfig(t, map[string]string{"config.yaml": "\ufeff" + `env: {java: {opts: {all: -Da=#b}}}
version: 1.20
empty:
list: [a, b;c, "it's", no]
maps: [{x.Y: {type: kryo}}]
base: &base {k: v}
copy: {<<: *base, l: w}
`}, flink.Config{
		"env.java.opts.all": "-Da=#b", "version": "1.20", "list": "a;'b;c';'it''s';no", "maps": `[{"x.Y": {"type": "kryo"}}]`,
		"base.k": "v", "copy.k": "v", "copy.l": "w",
	})
}

func TestUnreadableConfigNamesTheCause(t *testing.T) {
	for expected, files := range map[string]map[string]string{
		"config.yaml: line 2: \"a\" is given twice":               {"config.yaml": "a: 1\na: 2"},
		"expected Flink settings":                                 {"config.yaml": "a:1"},
		"flink-conf.yaml: line 2 is not UTF-8":                    {"flink-conf.yaml": "\na: caf\xe9"},
		"flink-conf.yaml: line 1: this line has a no-break space": {"flink-conf.yaml": "a:\u00a0b"},
		"config.yaml: line 2: this line has a no-break space":     {"config.yaml": "a:\n\u00a0 b: c"},
		"limit of 4 MB": {"flink-conf.yaml": strings.Repeat("#", 4<<20+1)},
	} {
		if _, err := flink.ReadConfigDir(createConfigDir(t, files)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("got %v, expected %q", err, expected)
		}
	}
	if _, err := flink.ReadConfigDir(t.TempDir()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an empty directory returned %v", err)
	}
}

func TestConfigYAMLRoundTrip(t *testing.T) {
	for seed := range 30 {
		config := flink.Config(rapid.MapOf(rapid.StringN(1, 20, -1), rapid.String()).Example(seed))
		name, content, err := config.MarshalFile("1.19.0")
		if err != nil {
			t.Fatal(err)
		}
		assertConfig(t, map[string]string{name: string(content)}, config)
	}
}

func TestLegacyFileRejectsValuesThatItWouldTruncate(t *testing.T) {
	name, content, err := flink.Config{"b": "x: 'y'", "a": "1"}.MarshalFile("1.18.1")
	if name != "flink-conf.yaml" || string(content) != "a: 1\nb: x: 'y'\n" || err != nil {
		t.Errorf("got %s, %q, %v", name, content, err)
	}
	for _, value := range []string{"hush#1", "hush\nb: 2"} {
		_, _, err := flink.Config{"password": value}.MarshalFile("1.18.1")
		if err == nil || !strings.Contains(err.Error(), "password") || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q gave %v", value, err)
		}
	}
}

func TestListLogConfigFiles(t *testing.T) {
	actual, err := flink.ListLogConfigFiles(createConfigDir(t, map[string]string{"log4j.properties": "", "logback.xml": "", "masters": ""}))
	if diff := cmp.Diff([]string{"log4j.properties", "logback.xml"}, actual); err != nil || diff != "" {
		t.Error(err, diff)
	}
}
