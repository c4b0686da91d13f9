package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"drey/internal/flink/process"
)

// processStatus records which of a cluster's processes exist.
type processStatus struct {
	hasJobManager, hasTaskManager bool
	url                           string
}

// getProcessStatus reports a process as absent only if it has neither a lock nor a marker. The lock is cheap to test, and is
// held even while a starting or exiting process has no command line. The marker outlasts the cluster's directory.
func getProcessStatus(ctx context.Context, directory clusterDirectory) (processStatus, error) {
	observed, lockErr := directory.probeProcessLocks()
	if observed.hasJobManager && observed.hasTaskManager && observed.url != "" {
		return observed, nil
	}
	// Another user's directory is unreadable, so only the process list can be used.
	if lockErr != nil && (!errors.Is(lockErr, fs.ErrPermission) || !canListOtherUsersProcesses(ctx)) {
		return processStatus{}, fmt.Errorf("cannot determine whether the local cluster %s runs: %w", directory.getID(), lockErr)
	}
	processes, err := listClusterProcesses(ctx, directory.getID())
	for _, javaProcess := range processes {
		observed.hasJobManager = observed.hasJobManager || javaProcess.role == process.JobManager
		observed.hasTaskManager = observed.hasTaskManager || javaProcess.role == process.TaskManager
		observed.url = javaProcess.url
	}
	return observed, err
}

func (d clusterDirectory) probeProcessLocks() (processStatus, error) {
	hasJobManager, jobManagerErr := isLockHeld(d.getProcessLockPath(process.JobManager))
	hasTaskManager, taskManagerErr := isLockHeld(d.getProcessLockPath(process.TaskManager))
	url, _ := os.ReadFile(d.getURLPath())
	return processStatus{hasJobManager: hasJobManager, hasTaskManager: hasTaskManager, url: string(url)}, errors.Join(jobManagerErr, taskManagerErr)
}

// acquireInheritableLock locks a file for a child process. The kernel holds the lock until that process exits.
func acquireInheritableLock(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|flags); err != nil {
		return nil, errors.Join(fmt.Errorf("locking %s: %w", path, err), file.Close())
	}
	return file, nil
}

// isLockHeld reports whether some process holds the lock that it inherited at its start.
func isLockHeld(path string) (bool, error) {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	isFree, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return !isFree && err == nil, err
}

// getTaskManagerStartTime returns when the TaskManager was started, or the zero time if that is not known.
func (d clusterDirectory) getTaskManagerStartTime() time.Time {
	info, err := os.Stat(d.getProcessLockPath(process.TaskManager))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
