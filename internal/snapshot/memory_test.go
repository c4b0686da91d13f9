package snapshot_test

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"drey/internal/snapshot"
	"drey/internal/snapshot/snapshottest"
	"drey/internal/storage"
)

// memoryStore is a store with a clock of its own, for faults, races and scale. It ignores schemes and authorities.
type memoryStore struct {
	mu   sync.Mutex
	root *node
	now  time.Time
	// calls counts each call, such as "List /a".
	calls map[string]int
	// beforeCall runs before each call, and fails it by returning an error.
	beforeCall func(call string) error
}

type node struct {
	storage.Entry
	data     []byte
	children map[string]*node
}

func newMemoryStore() *memoryStore {
	root := &node{IsDir: true, children: map[string]*node{}}
	return &memoryStore{root: root, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), calls: map[string]int{}}
}

func (m *memoryStore) advanceClock(d time.Duration) { m.now = m.now.Add(d) }

func (m *memoryStore) putFile(path string, data []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	*m.findNode(path, true) = node{Name: storage.Base(path), Size: int64(len(data)), Modified: m.now, data: data}
}

func (m *memoryStore) removePath(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if parent := m.findNode(storage.Dir(path), false); parent != nil {
		delete(parent.children, storage.Base(path))
	}
}

func (m *memoryStore) hasPath(path string) bool { return m.findNode(path, false) != nil }

// writeSnapshot stores a snapshot of one operator that has the given files, each of one byte.
func (m *memoryStore) writeSnapshot(dir string, id int64, files ...string) string {
	operator := snapshottest.Operator{UID: "count"}
	for _, path := range files {
		operator.Files = append(operator.Files, snapshot.File{Path: path, Size: 1})
	}
	return m.writeOperators(dir, id, operator)
}

func (m *memoryStore) writeOperators(dir string, id int64, operators ...snapshottest.Operator) string {
	panicOnError(snapshottest.Write(context.Background(), m, dir, snapshottest.Snapshot{ID: id, Operators: operators}))
	return dir
}

// listFiles returns the paths of all files below a directory.
func (m *memoryStore) listFiles(dir string) (paths []string) {
	if directory := m.findNode(dir, false); directory != nil {
		for _, name := range slices.Sorted(maps.Keys(directory.children)) {
			if directory.children[name].IsDir {
				paths = append(paths, m.listFiles(dir+"/"+name)...)
			} else {
				paths = append(paths, dir+"/"+name)
			}
		}
	}
	return paths
}

func (m *memoryStore) findNode(path string, create bool) *node {
	_, _, path = storage.Split(path)
	at := m.root
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if at.children[name] == nil && create {
			at.children[name] = &node{Name: name, IsDir: true, Modified: m.now, children: map[string]*node{}}
		}
		if at = at.children[name]; at == nil {
			return nil
		}
	}
	return at
}

func handleCall[T any](m *memoryStore, method, path string, do func(*node) T) (result T, err error) {
	if m.beforeCall != nil {
		if err := m.beforeCall(method + " " + path); err != nil {
			return result, err
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls[method+" "+path]++
	found := m.findNode(path, method == "MkdirAll")
	if found == nil {
		return result, &fs.PathError{Op: method, Path: path, Err: fs.ErrNotExist}
	}
	return do(found), nil
}

func (m *memoryStore) List(_ context.Context, dir string) ([]storage.Entry, error) {
	return handleCall(m, "List", dir, func(n *node) (entries []storage.Entry) {
		for _, name := range slices.Sorted(maps.Keys(n.children)) {
			entries = append(entries, n.children[name].Entry)
		}
		return entries
	})
}

func (m *memoryStore) Stat(_ context.Context, path string) (storage.Entry, error) {
	return handleCall(m, "Stat", path, func(n *node) storage.Entry { return n.Entry })
}

func (m *memoryStore) Open(_ context.Context, path string) (io.ReadCloser, error) {
	return handleCall(m, "Open", path, func(n *node) io.ReadCloser { return io.NopCloser(bytes.NewReader(n.data)) })
}

func (m *memoryStore) Create(_ context.Context, path string, content io.Reader) error {
	m.putFile(path, must(io.ReadAll(content)))
	return nil
}

func (m *memoryStore) MkdirAll(_ context.Context, dir string) error {
	_, err := handleCall(m, "MkdirAll", dir, func(*node) any { return nil })
	return err
}

func (m *memoryStore) RemoveAll(_ context.Context, path string) error {
	if m.beforeCall != nil {
		if err := m.beforeCall("RemoveAll " + path); err != nil {
			return err
		}
	}
	m.removePath(path)
	return nil
}

// failCalls makes the calls that start with a prefix fail.
func (m *memoryStore) failCalls(prefix string, err error) {
	m.beforeCall = func(call string) error {
		if strings.HasPrefix(call, prefix) {
			return err
		}
		return nil
	}
}

// runBeforeFirstCall runs an action just before the first call of a kind.
func (m *memoryStore) runBeforeFirstCall(expectedCall string, action func()) {
	var done atomic.Bool
	m.beforeCall = func(call string) error {
		if call == expectedCall && !done.Swap(true) {
			action()
		}
		return nil
	}
}
