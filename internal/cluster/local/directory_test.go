package local

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestOnlyOldLockFilesOfRemovedClustersArePruned(t *testing.T) {
	root := t.TempDir()
	writeFile(t, filepath.Join(root, "clusters/present/log/file"), "")
	files := []struct {
		path, content string
		age           time.Duration
		isKept        bool
	}{
		{"claims/present", "started", 2 * lockFileRetention, true},
		{"claims/recent", "ended", time.Hour, true},
		{"claims/removed", "ended", 2 * lockFileRetention, false},
		{"sessions/first", "present", 2 * lockFileRetention, true},
		{"sessions/second", "removed", 2 * lockFileRetention, false},
	}
	for _, file := range files {
		writeFile(t, filepath.Join(root, file.path), file.content)
		requireNoError(t, os.Chtimes(filepath.Join(root, file.path), time.Time{}, time.Now().Add(-file.age)))
	}
	clusterDirectory(filepath.Join(root, "clusters/present")).pruneTerminatedClusters()
	for _, file := range files {
		if _, err := os.Stat(filepath.Join(root, file.path)); (err == nil) != file.isKept {
			t.Errorf("%s: got %v, expected it to be kept: %t", file.path, err, file.isKept)
		}
	}
}
