package journal_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"drey/internal/journal"
	"drey/internal/storage"
	"drey/internal/storage/file"
)

var recordTime = time.Date(2026, 5, 4, 12, 0, 0, 0, time.UTC)

func requireNoError(t interface{ Fatal(...any) }, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func newDiskJournal(t *testing.T) journal.Journal {
	root := t.TempDir()
	return journal.Journal{Store: file.New(root), Dir: filepath.Join(root, "journal")}
}

// memoryStore holds long journals without waiting for a disk, and counts the reads.
type memoryStore struct {
	storage.Store
	files     fstest.MapFS
	mutex     sync.Mutex
	readCount int
	// readErr is what every read returns, if set.
	readErr error
}

func newMemoryJournal() (journal.Journal, *memoryStore) {
	store := &memoryStore{files: fstest.MapFS{}}
	return journal.Journal{Store: store, Dir: "journal"}, store
}

func (m *memoryStore) Create(_ context.Context, path string, from io.Reader) error {
	content, err := io.ReadAll(from)
	m.files[path] = &fstest.MapFile{Data: content}
	return err
}

func (m *memoryStore) Open(_ context.Context, path string) (io.ReadCloser, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.readCount++; m.readErr != nil {
		return nil, m.readErr
	}
	return m.files.Open(path)
}

func (m *memoryStore) Stat(ctx context.Context, path string) (storage.Entry, error) {
	_, err := m.Open(ctx, path)
	return storage.Entry{}, err
}

func (m *memoryStore) List(_ context.Context, dir string) ([]storage.Entry, error) {
	if m.readCount++; m.readErr != nil {
		return nil, m.readErr
	}
	children, err := m.files.ReadDir(dir)
	var entries []storage.Entry
	for _, child := range children {
		entries = append(entries, storage.Entry{Name: child.Name(), IsDir: child.IsDir()})
	}
	return entries, err
}

// writer takes a job through the steps that create and retire runs.
type writer struct {
	journal.Journal
	t    interface{ Fatal(...any) }
	head journal.Record
}

func (w *writer) appendState(state journal.State, note string) {
	w.head = w.head.NewSuccessor(state, note, "user@host", recordTime)
	requireNoError(w.t, w.Append(context.Background(), w.head))
}

func (w *writer) appendNote() { w.appendState(w.head.State, "a note") }

func (w *writer) appendNotes(count int) {
	for range count {
		w.appendNote()
	}
}

func (w *writer) stageRun() {
	state := w.head.State
	state.RunCount++
	state.Next = &journal.Run{Number: state.RunCount, Phase: journal.PhaseStaged}
	w.appendState(state, "staged")
}

func (w *writer) withdrawRun() {
	state := w.head.State
	state.Next = nil
	w.appendState(state, "withdrawn")
}

func (w *writer) openGate() {
	if state := w.head.State; state.Next != nil {
		state.Current, state.Next = &journal.Run{Number: state.Next.Number, Phase: journal.PhaseStarting}, nil
		w.appendState(state, "opened")
	}
}

func assertHead(t *testing.T, j journal.Journal, number int64) journal.Record {
	t.Helper()
	head, err := j.ReadHead(t.Context())
	if err != nil || head.Number != number {
		t.Fatalf("Head = record %d, %v; expected record %d", head.Number, err, number)
	}
	return head
}

func TestHeadIsTheRecordLastWritten(t *testing.T) {
	w := writer{Journal: newDiskJournal(t), t: t}
	assertHead(t, w.Journal, 0)
	w.stageRun()
	w.openGate()
	w.head.Directory = storage.Dir(w.Dir)
	if diff := cmp.Diff(w.head, assertHead(t, w.Journal, 2)); diff != "" {
		t.Error(diff)
	}
}

func TestOneOfRacingWritersWins(t *testing.T) {
	j := newDiskJournal(t)
	var head journal.Record
	for range 5 {
		errs := make([]error, 8)
		var group sync.WaitGroup
		for i := range errs {
			group.Go(func() {
				errs[i] = j.Append(t.Context(), head.NewSuccessor(journal.State{}, "", fmt.Sprint(i), recordTime))
			})
		}
		group.Wait()
		head = assertHead(t, j, head.Number+1)
		for i, err := range errs {
			if won := head.Actor == fmt.Sprint(i); won && err != nil || !won && !errors.Is(err, journal.ErrWriteConflict) {
				t.Fatalf("the record is writer %s's, and the writers returned %v", head.Actor, errs)
			}
		}
	}
}

// lossyStore loses the response to every write.
type lossyStore struct{ storage.Store }

func (m lossyStore) Create(ctx context.Context, path string, content io.Reader) error {
	_ = m.Store.Create(ctx, path, content)
	return storage.ErrUnreachable
}

func TestAWriterWhoseResponseIsLostLearnsWhetherItWon(t *testing.T) {
	j := newDiskJournal(t)
	j.Store = lossyStore{j.Store}
	requireNoError(t, j.Append(t.Context(), journal.Record{}.NewSuccessor(journal.State{}, "", "first", recordTime)))
	if err := j.Append(t.Context(), journal.Record{}.NewSuccessor(journal.State{}, "", "second", recordTime)); err == nil {
		t.Error("the second writer won too")
	}
}

// The runner's gate computes these paths too.
func TestRecordsAreGroupedByHundreds(t *testing.T) {
	j, store := newMemoryJournal()
	w := writer{Journal: j, t: t}
	for number := range int64(201) {
		w.appendNote()
		assertHead(t, j, number+1)
	}
	for _, path := range []string{"000000/00000001", "000000/00000099", "000001/00000100", "000002/00000201"} {
		if store.files["journal/"+path+".json"] == nil {
			t.Errorf("there is no %s.json", path)
		}
	}
}

func TestReadHeadSkipsAnEmptyDirectoryAndOtherFiles(t *testing.T) {
	j, store := newMemoryJournal()
	(&writer{Journal: j, t: t}).appendNotes(99)
	store.files["journal/000001"] = &fstest.MapFile{Mode: fs.ModeDir}
	for _, name := range []string{".DS_Store", "000000/00000100.json.bak", "000000/.00000100.json.crc"} {
		store.files["journal/"+name] = &fstest.MapFile{}
	}
	assertHead(t, j, 99)
}

func TestABadRecordIsRejectedWithItsPath(t *testing.T) {
	for name, test := range map[string]struct{ content, expected string }{
		"truncated":                      {`{"format": 1, "record": 2, "runs"`, "is damaged"},
		"empty":                          {"", "is damaged"},
		"some other JSON":                {`{"name": "x"}`, "is not record 2"},
		"a copy of another record":       {`{"format": 1, "record": 1}`, "is not record 2"},
		"a newer format":                 {`{"format": 5, "record": 2}`, "has journal format 5 and this drey reads up to 4"},
		"a newer format of a new layout": {`{"runs": [], "format": 5, "current": 7}`, "has journal format 5"},
	} {
		t.Run(name, func(t *testing.T) {
			w := writer{Journal: newDiskJournal(t), t: t}
			w.appendNote()
			path := filepath.Join(w.Dir, "000000", "00000002.json")
			requireNoError(t, os.WriteFile(path, []byte(test.content), 0o600))
			if _, err := w.ReadHead(t.Context()); err == nil || !strings.Contains(err.Error(), path+" "+test.expected) {
				t.Errorf("Head = %v, expected %s %s", err, path, test.expected)
			}
		})
	}
}

func TestAnUnreachableStoreIsNotAnEmptyJournal(t *testing.T) {
	j, store := newMemoryJournal()
	w := writer{Journal: j, t: t}
	w.appendNote()
	store.readErr = storage.ErrUnreachable
	_, headErr := j.ReadHead(t.Context())
	_, refreshErr := j.Refresh(t.Context(), w.head)
	if !errors.Is(headErr, storage.ErrUnreachable) || !errors.Is(refreshErr, storage.ErrUnreachable) {
		t.Errorf("Head = %v, Refresh = %v", headErr, refreshErr)
	}
}

func TestRefreshCatchesUp(t *testing.T) {
	j, _ := newMemoryJournal()
	w := writer{Journal: j, t: t}
	w.appendNote()
	known := w.head
	w.appendNotes(150)
	if head, err := j.Refresh(t.Context(), known); err != nil || head.Number != 151 {
		t.Errorf("Refresh = record %d, %v", head.Number, err)
	}
}

func TestReadingCostsTheSameAtTenThousandRecords(t *testing.T) {
	j, store := newMemoryJournal()
	w := writer{Journal: j, t: t}
	for _, records := range []int64{1000, 10_000} {
		for w.head.Number < records {
			w.stageRun()
			w.openGate()
			w.appendNotes(48)
		}
		store.readCount = 0
		head := assertHead(t, j, records)
		forHead := store.readCount
		_, err := j.Refresh(t.Context(), head)
		requireNoError(t, err)
		forRefresh := store.readCount - forHead
		runs, err := j.ListRuns(t.Context(), head, 10)
		requireNoError(t, err)
		if actual, expected := []int{forHead, forRefresh, store.readCount - forHead - forRefresh, len(runs)}, []int{3, 1, 9, 10}; !slices.Equal(actual, expected) {
			t.Errorf("at %d records, the calls of Head, Refresh and Runs, and the runs, are %v, expected %v", records, actual, expected)
		}
	}
}

func TestRunsFindsEveryLatestRunOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		j, _ := newMemoryJournal()
		w := writer{Journal: j, t: t}
		opened := map[int]bool{}
		steps := []func(){w.appendNote, w.stageRun, w.stageRun, w.withdrawRun, w.openGate}
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, len(steps)-1), 0, 60).Draw(t, "steps") {
			if steps[step](); w.head.Current != nil {
				opened[w.head.Current.Number] = true
			}
		}
		limit := rapid.IntRange(1, 30).Draw(t, "limit")
		runs, err := j.ListRuns(context.Background(), w.head, limit)
		requireNoError(t, err)
		if len(runs) != min(limit, w.head.RunCount) {
			t.Fatalf("read %d of %d runs under a limit of %d", len(runs), w.head.RunCount, limit)
		}
		for i, run := range runs {
			waits := w.head.Next != nil && w.head.Next.Number == run.Number
			if run.Number != w.head.RunCount-i || run.HasOutcome(journal.OutcomeWithdrawn) != (!opened[run.Number] && !waits) {
				t.Fatalf("run %d of the list is %+v", i, run)
			}
		}
	})
}
