package snapshot_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"drey/internal/snapshot"
	"drey/internal/snapshot/snapshottest"
	"drey/internal/storage"
)

// The id that Flink generates for a first source without a uid.
const generatedID = "bc764cd8ddf7a0cff126f51c16239658"

func newJobID(digit string) string { return strings.Repeat(digit, 32) }

// scanFixture is a checkpoint root in which runs are written one after the other.
type scanFixture struct{ *memoryStore }

func (p scanFixture) startRun(digit string) string {
	p.advanceClock(time.Hour)
	dir := "/root/" + newJobID(digit)
	panicOnError(p.MkdirAll(context.Background(), dir+"/taskowned"))
	return dir
}

func (p scanFixture) writeRun(digit string, id int64, operators ...snapshottest.Operator) string {
	dir := p.startRun(digit)
	p.advanceClock(time.Hour)
	return p.writeOperators(fmt.Sprint(dir, "/chk-", id), id, operators...)
}

// scanLineages formats each lineage as the initials of its directories, with ~ if it is inferred and ? if it is ambiguous.
func (p scanFixture) scanLineages(t *testing.T) ([]snapshot.Lineage, string) {
	lineages := must(snapshot.Scan(t.Context(), p, "/root"))
	var words []string
	for i, names := range getDirectoryNames(lineages) {
		word := ""
		for _, name := range names {
			word += name[:1]
		}
		if lineages[i].IsInferred {
			word += "~"
		}
		if strings.Contains(lineages[i].Ambiguity, "cannot be distinguished") {
			word += "?"
		}
		words = append(words, word)
	}
	return lineages, strings.Join(words, " ")
}

func getSharedFiles(digit string) []snapshot.File {
	return []snapshot.File{{Path: "/root/" + newJobID(digit) + "/shared/sst-" + digit, Size: 1}}
}

func TestScanGroups(t *testing.T) {
	type operator = snapshottest.Operator
	saver, augmenter, anonymous := operator{UID: "saver"}, operator{UID: "augmenter"}, operator{ID: generatedID}
	const database = "0b9e1d5c-6a6f-4c57-9d3e-0c1c5f6a7b8c"
	for _, testCase := range []struct {
		name, expected string
		history        func(scanFixture)
	}{
		{"two jobs with uids", "bd~ ac~", func(p scanFixture) {
			p.writeRun("a", 5, saver)
			p.writeRun("b", 7, augmenter)
			p.writeRun("c", 10, saver)
			p.writeRun("d", 8, augmenter)
		}},
		{"ids start over", "b? a?", func(p scanFixture) {
			p.writeRun("a", 5, saver)
			p.writeRun("b", 2, saver)
		}},
		{"concurrent runs", "b? a?", func(p scanFixture) {
			p.startRun("b")
			p.writeRun("a", 5, saver)
			p.writeRun("b", 9, saver)
		}},
		{"no uids", "b? a?", func(p scanFixture) {
			p.writeRun("a", 5, anonymous)
			p.writeRun("b", 9, anonymous)
		}},
		{"two SQL jobs", "b? a?", func(p scanFixture) {
			p.writeRun("a", 5, operator{UID: "1_source"})
			p.writeRun("b", 9, operator{UID: "1_source"})
		}},
		{"shared files outlast their run, and an upgrade", "abc", func(p scanFixture) {
			p.removePath(p.writeRun("a", 5, operator{ID: generatedID, Files: getSharedFiles("a")}))
			p.writeRun("b", 9, operator{ID: generatedID, Files: getSharedFiles("a")})
			p.writeRun("c", 12, operator{ID: generatedID, Files: getSharedFiles("a")}, saver)
		}},
		{"back to an older snapshot", "ab", func(p scanFixture) {
			p.writeRun("a", 50, operator{ID: generatedID, Database: database})
			p.writeRun("b", 9, operator{ID: generatedID, Database: database})
		}},
		{"forks", "b? a?", func(p scanFixture) {
			p.startRun("b")
			p.writeRun("a", 5, operator{UID: "saver", Database: database})
			p.writeRun("b", 9, operator{UID: "saver", Database: database})
		}},
		{"savepoints go with their run", "ass", func(p scanFixture) {
			p.writeRun("a", 5, anonymous)
			p.writeOperators("/root/savepoints/savepoint-aaaaaa-1", 6, anonymous)
			p.writeOperators("/root/savepoints/savepoint-aaaaaa-2", 7, anonymous)
		}},
		{"one fixed id for two jobs", "0 0", func(p scanFixture) {
			p.writeOperators("/root/saver/"+newJobID("0")+"/chk-1", 1, saver)
			p.writeOperators("/root/augmenter/"+newJobID("0")+"/chk-2", 2, augmenter)
		}},
		{"no job id level", "s a", func(p scanFixture) {
			p.writeOperators("/root/shared/augmenter/chk-2", 2, operator{UID: "augmenter", Files: []snapshot.File{{Path: "x"}}})
			p.advanceClock(time.Hour)
			p.writeOperators("/root/shared/saver/chk-1", 1, operator{UID: "saver", Files: []snapshot.File{{Path: "y"}}})
		}},
		{"a run without checkpoints", "a b", func(p scanFixture) {
			p.writeRun("a", 5, saver)
			p.startRun("b")
		}},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			p := scanFixture{newMemoryStore()}
			testCase.history(p)
			_, actual := p.scanLineages(t)
			assertEqual(t, actual, testCase.expected)
		})
	}
}

func TestScanFlatLayout(t *testing.T) {
	p := scanFixture{newMemoryStore()}
	flat := func(name, digit string, id int64) {
		data := fmt.Sprintf("/root/data/%s/chk-%d/state", newJobID(digit), id)
		p.advanceClock(time.Minute)
		p.putFile(data, make([]byte, 9))
		p.putFile("/root/checkpoint_metadata-"+name, encode(magic, 2, id, 0, 1, []byte(newJobID(digit)[:16]), 1, 128, 1, 1,
			0, int64(0), 0, 0, 0, byte(3), 0, 0, byte(2), int64(9), "file:"+data, byte(0)))
	}
	flat("9f", "a", 1)
	flat("5e", "b", 7)
	flat("1d", "a", 2)
	lineages, _ := p.scanLineages(t)
	assertEqual(t, getDirectoryNames(lineages), [][]string{{newJobID("a"), "checkpoint_metadata-9f", "checkpoint_metadata-1d"}, {newJobID("b"), "checkpoint_metadata-5e"}})
	assertEqual(t, []string{lineages[0].Newest.Path, lineages[0].Newest.Problem}, []string{"/root/checkpoint_metadata-1d", ""})
}

func TestScanReportsDamageAndDoesNotFallBack(t *testing.T) {
	p := scanFixture{newMemoryStore()}
	p.writeRun("a", 9, snapshottest.Operator{UID: "saver"})
	p.putFile("/root/"+newJobID("a")+"/chk-10/_metadata", []byte("damaged"))
	p.writeRun("b", 1, snapshottest.Operator{UID: "augmenter", Files: getSharedFiles("b")})
	p.removePath(getSharedFiles("b")[0].Path)
	p.putFile("/root/closed/secret", nil)
	p.failCalls("List /root/closed", fs.ErrPermission)

	lineages, actual := p.scanLineages(t)
	assertEqual(t, actual, "b a c")
	assertErrorContains(t, errors.New(lineages[0].Newest.Problem), "1 of its 1 files are missing")
	assertErrorContains(t, errors.New(lineages[1].Newest.Problem), "chk-10/_metadata: at offset 0")
	assertEqual(t, lineages[1].Operators[0].UID, "saver")
	assertEqual(t, lineages[1].Size, p.findNode("/root/"+newJobID("a")+"/chk-9/_metadata", false).Size+int64(len("damaged")))
	assertEqual(t, lineages[2].Directories[0].Problem, fs.ErrPermission.Error())

	p.failCalls("List /root/closed", storage.ErrUnreachable)
	_, err := snapshot.Scan(t.Context(), p, "/root")
	assertEqual(t, errors.Is(err, storage.ErrUnreachable), true)
	_, err = snapshot.Scan(t.Context(), p, "/absent")
	assertEqual(t, errors.Is(err, fs.ErrNotExist), true)
}

func TestMatch(t *testing.T) {
	newLineage := func(ambiguity string, ids ...string) (lineage snapshot.Lineage) {
		for _, id := range ids {
			lineage.Operators = append(lineage.Operators, snapshot.Operator{ID: id, HasState: id != "map"})
		}
		lineage.Ambiguity = ambiguity
		return lineage
	}
	lineages := []snapshot.Lineage{newLineage("", "kafka", "save"), newLineage("", "sql"), newLineage("twins", "augment"), newLineage("", "kafka", "map"), newLineage("", "other"), newLineage("")}
	matchLineages(lineages, map[string][]string{
		"saver": {"save", "kafka"}, "bigger": {"save", "kafka", "more"}, "augmenter": {"augment"}, "sql-1": {"sql"}, "sql-2": {"sql"}, "unknown": nil,
	})
	var actual []string
	for _, lineage := range lineages {
		actual = append(actual, fmt.Sprint(lineage.Job, lineage.Candidates))
	}
	assertEqual(t, actual, []string{"saver[]", "[sql-1 sql-2]", "[augmenter]", "[bigger saver]", "[]", "[]"})
}

func matchLineages(lineages []snapshot.Lineage, jobs map[string][]string) {
	for i := range lineages {
		lineages[i].Match(jobs)
	}
}
