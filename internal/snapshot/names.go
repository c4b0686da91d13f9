package snapshot

import (
	"strconv"
	"strings"
)

// The names of the files and directories that Flink creates.
const (
	checkpointPrefix = "chk-"
	savepointPrefix  = "savepoint-"
	flatPrefix       = "checkpoint_metadata-"
	sharedDir        = "shared"
	taskOwnedDir     = "taskowned"
)

// parseCheckpointID returns the N of a directory named chk-N.
func parseCheckpointID(name string) (int64, bool) {
	digits, ok := strings.CutPrefix(name, checkpointPrefix)
	if !ok {
		return 0, false
	}
	id, err := strconv.ParseUint(digits, 10, 63)
	return int64(id), err == nil
}

// isRunSubdirectory reports whether a name is one of those that Flink creates in the checkpoint directory of a run.
func isRunSubdirectory(name string) bool {
	_, isCheckpoint := parseCheckpointID(name)
	return isCheckpoint || name == sharedDir || name == taskOwnedDir
}

// isFlinkDirectory reports whether Flink uses name for a savepoint, or for a directory inside a savepoint or a run.
func isFlinkDirectory(name string) bool {
	const changelog, forStDatabase, forStPrefix, mergingPrefix = "dstl", "db", "op_", "job_"
	hasFlinkName := isRunSubdirectory(name) || name == changelog || name == forStDatabase
	hasFlinkPrefix := strings.HasPrefix(name, savepointPrefix) || strings.HasPrefix(name, forStPrefix) || strings.HasPrefix(name, mergingPrefix)
	return hasFlinkName || hasFlinkPrefix
}

func isJobID(name string) bool {
	return len(name) == 32 && strings.Trim(name, "0123456789abcdef") == ""
}

func isUUID(name string) bool { return isJobID(strings.ReplaceAll(name, "-", "")) }
