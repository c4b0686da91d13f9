// Package hdfs stores state on HDFS. It uses WebHDFS, also for hdfs:// paths.
package hdfs

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"drey/internal/hadoop"
	"drey/internal/storage"
)

// SupportsScheme reports whether New accepts scheme.
func SupportsScheme(scheme string) bool {
	return scheme == "hdfs" || scheme == "webhdfs" || scheme == "swebhdfs"
}

type store struct {
	nameNode *hadoop.Service
	conf     *hadoop.Config
	root     string // "" if the state directory is on another file system
	// rootStatus is nil until root has been found.
	rootStatus atomic.Pointer[timedStatus]
}

// New returns the store of one scheme and authority. The permissions of stateRoot determine those of new files.
func New(conf *hadoop.Config, scheme, authority, stateRoot string) (storage.Store, error) {
	nameNode, err := conf.NameNode(scheme, authority)
	if err != nil {
		return nil, err
	}
	s := &store{nameNode: nameNode, conf: conf}
	if strings.HasPrefix(conf.Qualify(stateRoot), conf.Qualify(scheme+"://"+authority+"/")) {
		s.root = stateRoot
	}
	return s, nil
}

type fileStatus struct {
	PathSuffix       string
	Type             string
	Length           int64
	ModificationTime int64
	Permission       string
	FileID           int64
	ChildrenNum      int
}

func (f fileStatus) isDir() bool { return f.Type == "DIRECTORY" }

func (f fileStatus) isGroupWritable() bool {
	mode, _ := strconv.ParseUint(f.Permission, 8, 32)
	return mode&groupWrite != 0
}

func (f fileStatus) toEntry(name string) storage.Entry {
	return storage.Entry{Name: name, Size: f.Length, Modified: time.UnixMilli(f.ModificationTime), IsDir: f.isDir(), Inode: f.FileID, ChildCount: f.ChildrenNum}
}

// newRequest describes a WebHDFS operation. Parameters come in pairs of name and value.
func newRequest(method, operation, p string, parameters ...string) hadoop.Request {
	query := url.Values{"op": {operation}}
	for pair := range slices.Chunk(parameters, 2) {
		query.Set(pair[0], pair[1])
	}
	return hadoop.Request{Method: method, Path: path.Join("/webhdfs/v1", getAbsolutePath(p)), Query: query}
}

func getAbsolutePath(p string) string {
	_, _, name := storage.Split(p)
	return name
}

func (s *store) List(ctx context.Context, dir string) ([]storage.Entry, error) {
	return s.listEntries(ctx, dir, false)
}

func (s *store) ListTempFiles(ctx context.Context, dir string) ([]storage.Entry, error) {
	return s.listEntries(ctx, dir, true)
}

func (s *store) listEntries(ctx context.Context, dir string, selectTempFiles bool) ([]storage.Entry, error) {
	// The NameNode streams every page of a long listing in this one response.
	var listing struct{ FileStatus []fileStatus }
	if err := s.nameNode.Call(ctx, newRequest(http.MethodGet, "LISTSTATUS", dir), "FileStatuses", &listing); err != nil {
		return nil, s.translateError("list", dir, err)
	}
	entries := make([]storage.Entry, 0, len(listing.FileStatus))
	for _, status := range listing.FileStatus {
		if status.PathSuffix == "" {
			return nil, &fs.PathError{Op: "list", Path: dir, Err: syscall.ENOTDIR}
		}
		if storage.IsTempName(status.PathSuffix) == selectTempFiles {
			entries = append(entries, status.toEntry(status.PathSuffix))
		}
	}
	slices.SortFunc(entries, func(a, b storage.Entry) int { return cmp.Compare(a.Name, b.Name) })
	return entries, nil
}

func (s *store) Stat(ctx context.Context, path string) (storage.Entry, error) {
	status, err := s.getFileStatus(ctx, path)
	if err != nil {
		return storage.Entry{}, s.translateError("stat", path, err)
	}
	entry := status.toEntry(storage.Base(path))
	entry.IsGroupWritable = entry.IsDir && status.isGroupWritable()
	if entry.IsDir && status.FileID != 0 {
		// Inode numbers are unique only within one file system, so the ID includes the path.
		entry.ID = fmt.Sprintf("hdfs:%d:%s", status.FileID, getAbsolutePath(path))
	}
	return entry, nil
}

func (s *store) getFileStatus(ctx context.Context, path string) (fileStatus, error) {
	var status fileStatus
	err := s.nameNode.Call(ctx, newRequest(http.MethodGet, "GETFILESTATUS", path), "FileStatus", &status)
	return status, err
}

func (s *store) ReadClock(ctx context.Context, dir string) (time.Time, error) {
	response, err := s.nameNode.Do(ctx, newRequest(http.MethodGet, "GETFILESTATUS", dir))
	if err != nil {
		return time.Time{}, s.translateError("stat", dir, err)
	}
	defer response.Body.Close()
	now, err := http.ParseTime(response.Header.Get("Date"))
	return now, s.translateError("read the Date header of", dir, err)
}

func (s *store) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	response, err := s.nameNode.Transfer(ctx, newRequest(http.MethodGet, "OPEN", path), nil) //nolint:bodyclose // the caller closes it
	if hadoop.IsNotFound(err) && strings.Contains(err.Error(), "is not a file") {
		err = syscall.EISDIR
	}
	if err != nil {
		return nil, s.translateError("open", path, err)
	}
	return storage.WrapDownload(response.Body, path), nil
}

func (s *store) RemoveAll(ctx context.Context, path string) error {
	var existed bool
	err := s.nameNode.Call(ctx, newRequest(http.MethodDelete, "DELETE", path, "recursive", "true"), "boolean", &existed)
	return s.translateError("remove", path, err)
}
