package main

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/shlex"

	"drey/internal/cli"
	"drey/internal/spec"
)

func TestTheManualsImportLinesGiveJobFilesThatLoad(t *testing.T) {
	var lines []string
	for _, text := range readPages(t) {
		for _, match := range regexp.MustCompile(`drey (import -- flink run .*) > drey.yaml`).FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", ""), -1) {
			lines = append(lines, match[1])
		}
	}
	if len(lines) == 0 {
		t.Fatal("the manual has no such line")
	}
	t.Setenv("FLINK_CONF_DIR", "conf/conf-saver")
	t.Chdir("examples/bbdata")
	for _, line := range lines {
		var jobFile, notes bytes.Buffer
		if code := cli.Run(requireValue(shlex.Split(line)), &jobFile, &notes); code != 0 {
			t.Fatalf("drey %s: exit %d\n%s", line, code, &notes)
		}
		path := filepath.Join(t.TempDir(), "drey.yaml")
		if err := os.WriteFile(path, jobFile.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
		if file, err := spec.Load(path, os.LookupEnv); err != nil || len(file.Jobs()) != 1 {
			t.Errorf("drey %s: %v\n%s", line, err, &jobFile)
		}
	}
}

// An operator searches the runbook for the text of a message.
func TestTheRunbookQuotesMessagesThatDreyHas(t *testing.T) {
	_, table, found := strings.Cut(readPages(t)["docs/recovery.md"], "| Message |")
	if !found {
		t.Fatal("the runbook has no table of messages")
	}
	table, _, _ = strings.Cut(table, "\n\n")
	var source strings.Builder
	for _, name := range requireValue(fs.Glob(os.DirFS("."), "internal/*/*.go")) {
		if !strings.HasSuffix(name, "_test.go") {
			source.Write(requireValue(os.ReadFile(name)))
		}
	}
	for _, cell := range regexp.MustCompile(`(?m)^\|([^|]*)\|`).FindAllString(table, -1) {
		for _, quote := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(cell, -1) {
			for words := range strings.SplitSeq(quote[1], "...") {
				if !strings.Contains(source.String(), words) {
					t.Errorf("no message contains %q", words)
				}
			}
		}
	}
}

func TestTheManualsLinksToHeadingsResolve(t *testing.T) {
	texts := readPages(t)
	anchors := map[string]bool{}
	for name, text := range texts {
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
			words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
			anchors[name+"#"+strings.ReplaceAll(words, " ", "-")] = true
		}
	}
	for name, text := range texts {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(#[^)]+)\)`).FindAllStringSubmatch(text, -1) {
			page := name
			if link[1] != "" {
				page = filepath.Join(filepath.Dir(name), link[1])
			}
			if !anchors[page+link[2]] {
				t.Errorf("%s: %s has no heading %s", name, page, link[2])
			}
		}
	}
}
