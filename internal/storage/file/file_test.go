package file_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"drey/internal/storage"
	"drey/internal/storage/file"
	"drey/internal/storage/storagetest"
)

func TestConformance(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	storagetest.Run(t, func(t *testing.T) storagetest.Fixture {
		root := t.TempDir()
		return storagetest.Fixture{
			Store:       file.New(root),
			Root:        root,
			IsSuperuser: os.Geteuid() == 0,
			Chmod:       os.Chmod,
			Mode: func(path string) (fs.FileMode, error) {
				info, err := os.Stat(path)
				if err != nil {
					return 0, err
				}
				return info.Mode().Perm(), nil
			},
		}
	})
}

func TestDanglingLinkIsNotAbsent(t *testing.T) {
	root, ctx := t.TempDir(), t.Context()
	store, link := file.New(root), filepath.Join(root, "link")
	if err := os.Symlink(filepath.Join(root, "unmounted"), link); err != nil {
		t.Fatal(err)
	}
	_, listErr := store.List(ctx, link)
	_, parentErr := store.List(ctx, root)
	_, statErr := store.Stat(ctx, link+"/a/b")
	_, openErr := storage.ReadFile(ctx, store, link+"/a")
	for _, err := range []error{listErr, parentErr, statErr, openErr, store.Create(ctx, link+"/a", strings.NewReader(""))} {
		if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "unmounted") {
			t.Errorf("actual %v, expected an error that names the link's target", err)
		}
	}
}

func TestAcceptsFileURIs(t *testing.T) {
	root := t.TempDir()
	store := file.New("file://" + root)
	if err := store.Create(t.Context(), "file:"+root+"/a", strings.NewReader("x")); err != nil {
		t.Fatal(err)
	}
	if entry, err := store.Stat(t.Context(), root+"/a"); err != nil || entry.Size != 1 {
		t.Errorf("Stat = %+v, %v", entry, err)
	}
}
