package hdfs

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"drey/internal/hadoop"
	"drey/internal/storage"
)

// permissions holds the modes of new files and directories. On HDFS they inherit the parent's group.
type permissions struct{ file, dir string }

var (
	privatePermissions = permissions{"600", "700"}
	groupPermissions   = permissions{"660", "770"}
)

const (
	groupWrite     = 0o020
	cleanupTimeout = 5 * time.Second
	// rootStatusTTL is how long a running process may ignore a change to the permissions of the state directory.
	rootStatusTTL = 5 * time.Second
)

type timedStatus struct {
	fileStatus
	readAt time.Time
}

func (s *store) getRootStatus(ctx context.Context) (fileStatus, error) {
	if cached := s.rootStatus.Load(); cached != nil && time.Since(cached.readAt) < rootStatusTTL {
		return cached.fileStatus, nil
	}
	readAt := time.Now()
	status, err := s.getFileStatus(ctx, s.root)
	if err == nil {
		s.rootStatus.Store(&timedStatus{status, readAt})
	}
	return status, err
}

func (s *store) getPermissions(ctx context.Context) (permissions, error) {
	if s.root == "" {
		return privatePermissions, nil
	}
	root, err := s.getRootStatus(ctx)
	if hadoop.IsNotFound(err) {
		return privatePermissions, nil
	}
	if root.isGroupWritable() {
		return groupPermissions, err
	}
	return privatePermissions, err
}

func (s *store) MkdirAll(ctx context.Context, dir string) error {
	_, err := s.createDirectories(ctx, dir)
	return s.translateError("mkdir", dir, err)
}

// createDirectories creates each level explicitly, because HDFS gives implicit ones the parent's permissions.
func (s *store) createDirectories(ctx context.Context, dir string) (modes permissions, err error) {
	var missing []string
	var group errgroup.Group
	group.Go(func() (err error) { modes, err = s.getPermissions(ctx); return err })
	group.Go(func() (err error) { missing, err = s.findMissingDirectories(ctx, dir); return err })
	if err := group.Wait(); err != nil {
		return modes, err
	}
	for _, missingDir := range missing {
		var isCreated bool
		if err := s.nameNode.Call(ctx, newRequest(http.MethodPut, "MKDIRS", missingDir, "permission", modes.dir), "boolean", &isCreated); err != nil {
			return modes, err
		}
	}
	return modes, nil
}

// findMissingDirectories returns the directories to create, parents first.
func (s *store) findMissingDirectories(ctx context.Context, dir string) ([]string, error) {
	status, err := s.getFileStatus(ctx, dir)
	switch {
	case hadoop.IsNotFound(err) && getAbsolutePath(dir) != "/":
		ancestors, err := s.findMissingDirectories(ctx, storage.Dir(dir))
		return append(ancestors, dir), err
	case err == nil && !status.isDir():
		return nil, syscall.ENOTDIR
	}
	return nil, err
}

func (s *store) Create(ctx context.Context, path string, content io.Reader) error {
	modes, err := s.createDirectories(ctx, storage.Dir(path))
	if err != nil {
		return s.translateError("create", path, err)
	}
	if _, isSecret := content.(storage.Secret); isSecret {
		modes = privatePermissions
	}
	tempPath := storage.Join(storage.Dir(path), storage.NewTempName())
	renameOption := "NONE"
	if _, isOverwrite := content.(storage.Overwrite); isOverwrite {
		renameOption = "OVERWRITE"
	}
	conditional := storage.ToConditional(content)
	if err = s.uploadFile(ctx, tempPath, modes, conditional.Content); err == nil {
		err = conditional.Wait()
	}
	if err == nil {
		err = s.renameTempFile(ctx, tempPath, path, renameOption)
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_ = s.RemoveAll(ctx, tempPath) // List omits a temporary file that remains.
	}
	return s.translateError("create", path, err)
}

func (s *store) uploadFile(ctx context.Context, path string, modes permissions, content io.Reader) error {
	source := &errorRecordingReader{reader: content}
	create := newRequest(http.MethodPut, "CREATE", path, "permission", modes.file, "createflag", "CREATE,SYNC_BLOCK")
	response, err := s.nameNode.Transfer(ctx, create, source)
	if sourceErr := source.err.Load(); sourceErr != nil {
		return *sourceErr
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		return &hadoop.ResponseError{Server: "DataNode", Address: response.Request.URL.Host, Status: response.StatusCode}
	}
	return nil
}

// renameTempFile renames atomically. With the option NONE it fails if path exists.
func (s *store) renameTempFile(ctx context.Context, tempPath, path, option string) error {
	// Without an option, HDFS would move the file into an existing directory at path.
	rename := newRequest(http.MethodPut, "RENAME", tempPath, "destination", getAbsolutePath(path), "renameoptions", option)
	response, renameErr := s.nameNode.Do(ctx, rename)
	if renameErr == nil {
		defer response.Body.Close()
		if response.StatusCode == http.StatusOK && response.ContentLength == 0 {
			return nil
		}
	}
	// The response may come from a retry after a failover, or from a gateway, so check the files. The target comes first,
	// because once it exists the temporary file can no longer be renamed.
	if _, err := s.getFileStatus(ctx, path); err != nil {
		return cmp.Or(renameErr, err)
	}
	switch _, err := s.getFileStatus(ctx, tempPath); {
	case err == nil:
		return fs.ErrExist
	case hadoop.IsNotFound(err):
		return nil
	default:
		return err
	}
}
