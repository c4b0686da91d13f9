package storage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
	"time"
)

// Mux is a Store that passes each call to the store of its path's scheme and authority.
type Mux struct {
	open   func(scheme, authority string) (Store, error)
	stores sync.Map // origin to func() (Store, error)
}

type origin struct{ scheme, authority string }

// NewMux returns a Mux that calls open once for each scheme and authority, at first use. Local paths have neither.
func NewMux(open func(scheme, authority string) (Store, error)) *Mux { return &Mux{open: open} }

func (m *Mux) getStore(path string) (Store, error) {
	scheme, authority, _ := Split(path)
	once, _ := m.stores.LoadOrStore(origin{scheme, authority}, sync.OnceValues(func() (Store, error) {
		store, err := m.open(scheme, authority)
		if errors.Is(err, fs.ErrNotExist) {
			// A missing configuration file must not be mistaken for a missing path.
			return nil, errors.New(err.Error())
		}
		return store, err
	}))
	return once.(func() (Store, error))()
}

// List implements Store.
func (m *Mux) List(ctx context.Context, dir string) ([]Entry, error) {
	store, err := m.getStore(dir)
	if err != nil {
		return nil, err
	}
	return store.List(ctx, dir)
}

// ListTempFiles implements TempFileLister.
func (m *Mux) ListTempFiles(ctx context.Context, dir string) ([]Entry, error) {
	store, err := m.getStore(dir)
	if lister, ok := store.(TempFileLister); ok && err == nil {
		return lister.ListTempFiles(ctx, dir)
	}
	return nil, err
}

// ReadClock implements Clock.
func (m *Mux) ReadClock(ctx context.Context, dir string) (time.Time, error) {
	store, err := m.getStore(dir)
	if err != nil {
		return time.Time{}, err
	}
	return ReadClock(ctx, store, dir)
}

// Stat implements Store.
func (m *Mux) Stat(ctx context.Context, path string) (Entry, error) {
	store, err := m.getStore(path)
	if err != nil {
		return Entry{}, err
	}
	return store.Stat(ctx, path)
}

// Open implements Store.
func (m *Mux) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	store, err := m.getStore(path)
	if err != nil {
		return nil, err
	}
	return store.Open(ctx, path)
}

// Create implements Store.
func (m *Mux) Create(ctx context.Context, path string, content io.Reader) error {
	store, err := m.getStore(path)
	if err != nil {
		return err
	}
	return store.Create(ctx, path, content)
}

// MkdirAll implements Store.
func (m *Mux) MkdirAll(ctx context.Context, dir string) error {
	store, err := m.getStore(dir)
	if err != nil {
		return err
	}
	return store.MkdirAll(ctx, dir)
}

// RemoveAll implements Store.
func (m *Mux) RemoveAll(ctx context.Context, path string) error {
	store, err := m.getStore(path)
	if err != nil {
		return err
	}
	return store.RemoveAll(ctx, path)
}
