// Package file stores state in a local directory.
package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"drey/internal/storage"
)

type store struct{ root string }

// New returns a store for every local path. The permissions of stateRoot determine those of new files.
func New(stateRoot string) storage.Store { return store{root: storage.Clean(stateRoot)} }

func (s store) List(ctx context.Context, dir string) ([]storage.Entry, error) {
	return s.listEntries(ctx, dir, false)
}

func (s store) ListTempFiles(ctx context.Context, dir string) ([]storage.Entry, error) {
	return s.listEntries(ctx, dir, true)
}

func (s store) listEntries(ctx context.Context, dir string, selectTempFiles bool) ([]storage.Entry, error) {
	dir = storage.Clean(dir)
	children, err := os.ReadDir(dir)
	if err != nil {
		return nil, checkDanglingLink(dir, err)
	}
	entries := make([]storage.Entry, 0, len(children))
	for _, child := range children {
		if storage.IsTempName(child.Name()) != selectTempFiles {
			continue
		}
		entry, err := s.Stat(ctx, filepath.Join(dir, child.Name()))
		switch {
		case err == nil:
			entries = append(entries, entry)
		case !errors.Is(err, fs.ErrNotExist): // otherwise it was deleted concurrently
			return nil, err
		}
	}
	return entries, nil
}

func (store) Stat(_ context.Context, path string) (storage.Entry, error) {
	path = storage.Clean(path)
	info, err := os.Stat(path)
	if err != nil {
		return storage.Entry{}, checkDanglingLink(path, err)
	}
	entry := storage.Entry{Name: info.Name(), Modified: info.ModTime(), IsDir: info.IsDir()}
	if status := info.Sys().(*syscall.Stat_t); info.IsDir() {
		entry.ID = fmt.Sprintf("file:%d:%d", status.Dev, status.Ino)
	} else {
		entry.Size = info.Size()
	}
	return entry, nil
}

func (store) Open(_ context.Context, path string) (io.ReadCloser, error) {
	path = storage.Clean(path)
	file, err := os.Open(path)
	if err != nil {
		return nil, checkDanglingLink(path, err)
	}
	return file, nil
}

func (s store) Create(_ context.Context, path string, content io.Reader) error {
	path = storage.Clean(path)
	dir, modes := filepath.Dir(path), getPermissions(s.root)
	if err := mkdirAll(dir, modes); err != nil {
		return err
	}
	if _, isSecret := content.(storage.Secret); isSecret {
		modes = privatePermissions
	}
	tempFile, err := os.OpenFile(filepath.Join(dir, storage.NewTempName()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, modes.file)
	if err != nil {
		return err
	}
	defer os.Remove(tempFile.Name())
	defer tempFile.Close()
	if err := modes.applyMode(tempFile.Name(), modes.file); err != nil {
		return err
	}
	conditional := storage.ToConditional(content)
	if _, err := io.Copy(tempFile, conditional.Content); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	if err := tempFile.Sync(); err != nil {
		return err
	}
	if err := conditional.Wait(); err != nil {
		return err
	}
	// Unlike a rename, a link never replaces its target.
	publish := os.Link
	if _, isOverwrite := content.(storage.Overwrite); isOverwrite {
		publish = os.Rename
	}
	if err := publish(tempFile.Name(), path); err != nil {
		return &fs.PathError{Op: "create", Path: path, Err: errors.Unwrap(err)}
	}
	return syncDir(dir)
}

func (s store) MkdirAll(_ context.Context, dir string) error {
	return mkdirAll(storage.Clean(dir), getPermissions(s.root))
}

func (store) RemoveAll(_ context.Context, path string) error {
	return os.RemoveAll(storage.Clean(path))
}

func mkdirAll(dir string, modes permissions) error {
	info, err := os.Stat(dir)
	switch {
	case err == nil && info.IsDir():
		return nil
	case err == nil:
		return &fs.PathError{Op: "mkdir", Path: dir, Err: syscall.ENOTDIR}
	}
	if err = checkDanglingLink(dir, err); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := mkdirAll(parent, modes); err != nil {
		return err
	}
	switch err := os.Mkdir(dir, modes.dir); {
	case errors.Is(err, fs.ErrExist):
		return mkdirAll(dir, modes)
	case err != nil:
		return err
	}
	if err := modes.applyMode(dir, modes.dir); err != nil {
		return err
	}
	return syncDir(parent)
}

func syncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

// checkDanglingLink replaces fs.ErrNotExist if its cause is a dangling link, such as one to an unmounted disk.
func checkDanglingLink(path string, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, statErr := os.Stat(path); statErr == nil {
			break
		}
		if target, linkErr := os.Readlink(path); linkErr == nil {
			return fmt.Errorf("%s is a link to %s, which does not exist: mount or restore it", path, target)
		}
	}
	return err
}
