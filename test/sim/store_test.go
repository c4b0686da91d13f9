package sim

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"drey/internal/storage"
	"drey/internal/storage/storagetest"
)

func TestMemoryIsAStore(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storagetest.Fixture {
		store := newMemoryStore()
		panicOnError(store.MkdirAll(t.Context(), "/state"))
		return storagetest.Fixture{Store: store, Root: "/state", PageSize: 10}
	})
}

// memoryStore is a store of clean local paths.
type memoryStore struct {
	mutex sync.Mutex
	root  node
	// clockOffset is how far its clock is ahead of drey's.
	clockOffset time.Duration
}

type node struct {
	storage.Entry
	content  []byte
	children []*node
}

func newMemoryStore() *memoryStore {
	return &memoryStore{root: node{Entry: storage.Entry{IsDir: true}}}
}

func (n *node) findChild(name string) (int, bool) {
	return slices.BinarySearchFunc(n.children, name, func(child *node, name string) int { return strings.Compare(child.Name, name) })
}

func (m *memoryStore) walkPath(to string, create bool) (*node, error) {
	at := &m.root
	for name := range strings.SplitSeq(to, "/") {
		if name == "" {
			continue
		}
		i, found := at.findChild(name)
		switch {
		case !at.IsDir:
			return nil, &fs.PathError{Op: "open", Path: to, Err: syscall.ENOTDIR}
		case !found && !create:
			return nil, &fs.PathError{Op: "open", Path: to, Err: fs.ErrNotExist}
		case !found:
			at.children = slices.Insert(at.children, i, &node{Name: name, IsDir: true, Modified: time.Now().Add(m.clockOffset)})
		}
		at = at.children[i]
	}
	return at, nil
}

func (m *memoryStore) walkDirectory(dir string, create bool) (*node, error) {
	found, err := m.walkPath(dir, create)
	if err == nil && !found.IsDir {
		return nil, &fs.PathError{Op: "open", Path: dir, Err: syscall.ENOTDIR}
	}
	return found, err
}

func (m *memoryStore) List(_ context.Context, dir string) ([]storage.Entry, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	found, err := m.walkDirectory(dir, false)
	if err != nil {
		return nil, err
	}
	entries := make([]storage.Entry, len(found.children))
	for i, child := range found.children {
		entries[i] = child.Entry
	}
	return entries, nil
}

func (m *memoryStore) Stat(_ context.Context, file string) (storage.Entry, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	found, err := m.walkPath(file, false)
	if err != nil {
		return storage.Entry{}, err
	}
	entry := found.Entry
	if entry.IsDir {
		entry.ID = file
	}
	return entry, nil
}

func (m *memoryStore) Open(_ context.Context, file string) (io.ReadCloser, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	found, err := m.walkPath(file, false)
	if err != nil {
		return nil, err
	}
	if found.IsDir {
		return nil, &fs.PathError{Op: "open", Path: file, Err: syscall.EISDIR}
	}
	return io.NopCloser(bytes.NewReader(found.content)), nil
}

func (m *memoryStore) Create(ctx context.Context, file string, from io.Reader) error {
	content, err := io.ReadAll(from)
	if err != nil {
		return err
	}
	if _, overwrite := from.(storage.Overwrite); overwrite {
		panicOnError(m.RemoveAll(ctx, file))
	}
	return m.createFile(file, content)
}

func (m *memoryStore) createFile(file string, content []byte) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	dir, name := path.Split(file)
	parent, err := m.walkDirectory(dir, true)
	if err != nil {
		return err
	}
	i, found := parent.findChild(name)
	if found {
		return &fs.PathError{Op: "create", Path: file, Err: fs.ErrExist}
	}
	entry := storage.Entry{Name: name, Size: int64(len(content)), Modified: time.Now().Add(m.clockOffset)}
	parent.children = slices.Insert(parent.children, i, &node{Entry: entry, content: content})
	return nil
}

func (m *memoryStore) MkdirAll(_ context.Context, dir string) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	_, err := m.walkDirectory(dir, true)
	return err
}

func (m *memoryStore) RemoveAll(_ context.Context, tree string) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	dir, name := path.Split(tree)
	parent, err := m.walkDirectory(dir, false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if i, found := parent.findChild(name); found {
		parent.children = slices.Delete(parent.children, i, i+1)
	}
	return nil
}

func (m *memoryStore) hasPath(file string) bool {
	_, err := m.Stat(context.Background(), file)
	return err == nil
}

func (m *memoryStore) removeTree(tree string) { panicOnError(m.RemoveAll(context.Background(), tree)) }

// putFile keeps a file that is there already, as the runner and Flink do.
func (m *memoryStore) putFile(file string, content []byte) {
	if err := m.createFile(file, content); !errors.Is(err, fs.ErrExist) {
		panicOnError(err)
	}
}

// processStore is the store as a process reaches it.
type processStore struct{ *process }

func (m processStore) List(ctx context.Context, dir string) ([]storage.Entry, error) {
	return sendQuery(ctx, m.process, call{verb: "list", target: dir}, func() ([]storage.Entry, error) { return m.store.List(ctx, dir) })
}

func (m processStore) Stat(ctx context.Context, file string) (storage.Entry, error) {
	return sendQuery(ctx, m.process, call{verb: "stat", target: file}, func() (storage.Entry, error) { return m.store.Stat(ctx, file) })
}

func (m processStore) Open(ctx context.Context, file string) (io.ReadCloser, error) {
	return sendQuery(ctx, m.process, call{verb: "open", target: file}, func() (io.ReadCloser, error) { return m.store.Open(ctx, file) })
}

func (m processStore) Create(ctx context.Context, file string, from io.Reader) error {
	var buffer bytes.Buffer // io.ReadAll would grow a slice for each record.
	if _, err := io.Copy(&buffer, from); err != nil {
		return err
	}
	content := buffer.Bytes()
	return sendWrite(ctx, m.process, "create", file, func() error {
		err := m.store.createFile(file, content)
		if err == nil {
			m.checkCreatedFile(file, content)
		}
		return err
	})
}

func (m processStore) MkdirAll(ctx context.Context, dir string) error {
	return sendWrite(ctx, m.process, "mkdir", dir, func() error { return m.store.MkdirAll(ctx, dir) })
}

func (m processStore) RemoveAll(ctx context.Context, tree string) error {
	return sendWrite(ctx, m.process, "remove", tree, func() error {
		m.deletedPaths = append(m.deletedPaths, tree)
		for _, g := range m.truths {
			g.checkRemoval(tree)
		}
		return m.store.RemoveAll(ctx, tree)
	})
}
