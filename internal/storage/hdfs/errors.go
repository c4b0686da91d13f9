package hdfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"

	"drey/internal/hadoop"
)

// translateError maps err to the errors of storage.Store, and adds a hint.
func (s *store) translateError(operation, path string, err error) error {
	if err == nil {
		return nil
	}
	var remoteErr *hadoop.RemoteError
	var responseErr *hadoop.ResponseError
	switch {
	case errors.As(err, &responseErr) && responseErr.Status == http.StatusNotFound:
		err = fmt.Errorf("%w; drey needs WebHDFS at /webhdfs/v1, not behind a gateway such as Knox: "+
			"check the NameNode's web address, and dfs.webhdfs.enabled", err)
	case !errors.As(err, &remoteErr):
	case hadoop.IsNotFound(err):
		err = fs.ErrNotExist
	case remoteErr.Exception == "ParentNotDirectoryException" || strings.Contains(remoteErr.Message, "is not a directory"):
		err = syscall.ENOTDIR
	case strings.Contains(remoteErr.Message, "is in safe mode"):
		err = errors.New("the NameNode is in safe mode and rejects writes: wait until it leaves, or see why with " +
			"`hdfs dfsadmin -safemode get`")
	case strings.HasSuffix(remoteErr.Exception, "QuotaExceededException"):
		err = fmt.Errorf("%w: %s", syscall.EDQUOT, remoteErr.Message)
	case remoteErr.Exception == "AccessControlException":
		otherUser := "set HADOOP_USER_NAME"
		if s.conf.UsesKerberos() {
			otherUser = "use another principal"
		}
		err = fmt.Errorf("%w: %s; give %s access with `hdfs dfs -chown` or `-chmod`, or %s",
			fs.ErrPermission, strings.TrimPrefix(remoteErr.Message, "Permission denied: "), s.conf.User, otherUser)
	}
	return &fs.PathError{Op: operation, Path: path, Err: err}
}

// errorRecordingReader records the error of its reader, which would otherwise be reported as an unreachable DataNode.
type errorRecordingReader struct {
	reader io.Reader
	err    atomic.Pointer[error]
}

func (r *errorRecordingReader) Read(p []byte) (int, error) {
	n, err := r.reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err.Store(&err)
	}
	return n, err
}
