package journal_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"

	"drey/internal/cluster"
	"drey/internal/journal"
	"drey/internal/redact"
	"drey/internal/release"
	"drey/internal/storage"
	"drey/internal/storage/file"
)

// The golden record sets every field, so a new string field fails this test until it is in one of these lists.
var (
	freeTextKeys = []string{"note", "cause", "failure"}
	verbatimKeys = strings.Fields(`
		application backend by ciphertext class cluster code dir directory displayName entriesSha256 family flink flinkJobId format
		from fromReference home host id intent key master mode name nodeLabel operator outcome path phase preCopy projectKey purpose
		queue runDirectory salt sha256 shelf source staged started sum text time trigger type url version`)
)

func TestAppendRedactsFreeTextAndNoPathOrID(t *testing.T) {
	golden, err := os.ReadFile("testdata/record.json")
	if err != nil {
		t.Fatal(err)
	}
	root := t.TempDir()
	records := journal.Journal{Store: file.New(root), Dir: root + "/orders/journal", Secrets: &redact.Set{}}
	reports := root + "/orders/reports/0a5432"
	member := regexp.MustCompile(`"(\w+)": "([^"]*)"`)
	marked := member.ReplaceAllStringFunc(string(golden), func(text string) string {
		match := member.FindStringSubmatch(text)
		records.Secrets.Add(redact.ListEncodings(match[2], "${VALUE}"))
		if slices.Contains(verbatimKeys, match[1]) {
			return text
		}
		if !slices.Contains(freeTextKeys, match[1]) {
			t.Errorf("add %q to verbatimKeys, or to freeTextKeys and redactRecord", match[1])
		}
		return fmt.Sprintf(`%q: "port 5432, see %s, port 5432"`, match[1], reports)
	})
	records.Secrets.Add(redact.ListEncodings("5432", "${PORT}"))
	var record journal.Record
	if err := json.Unmarshal([]byte(marked), &record); err != nil {
		t.Fatal(err)
	}
	record.Directory = root + "/orders"
	for _, termination := range []*journal.Termination{record.Current.Termination, record.Retired[0].Termination} {
		if termination != nil {
			termination.IsExternal = false
		}
	}
	original, _ := json.MarshalIndent(record, "", " ")
	if err := records.Append(t.Context(), record); err != nil {
		t.Fatal(err)
	}
	stored, _ := os.ReadFile(records.Dir + "/000001/00000123.json")
	if diff := cmp.Diff(strings.ReplaceAll(string(original), "port 5432", "port ${PORT}")+"\n", string(stored)); diff != "" {
		t.Errorf("stored record (-expected +actual):\n%s", diff)
	}
	if after, _ := json.MarshalIndent(record, "", " "); !bytes.Equal(after, original) {
		t.Error("Append has modified its argument")
	}
}

type readCounter struct {
	storage.Store
	count atomic.Int64
}

func (c *readCounter) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	c.count.Add(1)
	return c.Store.Open(ctx, path)
}

func TestFormerSecretsCostOneReadForEachChangeAndNoneForOtherRuns(t *testing.T) {
	root := t.TempDir()
	store := &readCounter{Store: file.New(root)}
	records := journal.Journal{Store: store, Dir: root + "/orders/journal"}
	var head journal.Record
	// Each letter is a run's password, "-" is a run without one, and a capital starts a new session.
	var session int
	for i, letter := range "--aaaabbbBbb--c" {
		if unicode.IsUpper(letter) {
			session++
		}
		run := journal.Run{Number: i + 1, Phase: journal.PhaseRunning, Instance: cluster.Instance{Mode: cluster.Session, ID: fmt.Sprint(session)}}
		if letter != '-' {
			run.Release.Variables = map[string]release.Fingerprint{"PASSWORD": {Sum: strings.ToLower(string(letter))}}
		}
		head = head.NewSuccessor(journal.State{RunCount: run.Number, Current: &run}, "started", "test", time.Now())
		if err := records.Append(t.Context(), head); err != nil {
			t.Fatal(err)
		}
	}
	// The newest record retires run 14, which costs no read.
	for after, expected := range map[int64][]int{0: {6, 9, 12, 14}, 10: {12, 14}} {
		store.count.Store(0)
		runs, err := records.ListRunsWithFormerSecrets(t.Context(), head, after)
		var actual []int
		for _, run := range runs {
			actual = append(actual, run.Number)
		}
		if readCount := int(store.count.Load()); err != nil || !slices.Equal(actual, expected) || readCount != len(expected)-1 {
			t.Errorf("after record %d: runs %v from %d reads (%v), expected %v", after, actual, readCount, err, expected)
		}
	}
}
