package storage_test

import (
	"errors"
	"io/fs"
	"slices"
	"testing"

	"drey/internal/storage"
	"drey/internal/storage/file"
	"drey/internal/storage/storagetest"
)

func TestMuxConformance(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storagetest.Fixture {
		root := t.TempDir()
		mux := storage.NewMux(func(string, string) (storage.Store, error) { return file.New(root), nil })
		return storagetest.Fixture{Store: mux, Root: root}
	})
}

func TestMuxOpensEachStoreOnce(t *testing.T) {
	var opened []string
	mux := storage.NewMux(func(scheme, authority string) (storage.Store, error) {
		opened = append(opened, scheme+" "+authority)
		return nil, &fs.PathError{Op: "open", Path: "core-site.xml", Err: fs.ErrNotExist}
	})
	for _, path := range []string{"hdfs://a/1", "hdfs://a/2", "hdfs://b/1", "/1", "file:///2"} {
		if _, err := mux.Stat(t.Context(), path); err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Stat(%s) = %v, expected an error other than fs.ErrNotExist", path, err)
		}
	}
	if expected := []string{"hdfs a", "hdfs b", " "}; !slices.Equal(opened, expected) {
		t.Errorf("opened %q, expected %q", opened, expected)
	}
}
