package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink/process"
	"drey/internal/lazyregexp"
)

// A project's local directory contains:
//
//	clusters/ID/    the working directory of one instance
//	claims/ID       empty until that instance has started its JobManager or was terminated
//	sessions/HASH   the ID of a session's latest instance, by state directory and settings
//
// These are the subdirectories of clusters/ID/.
const (
	confDir = "conf"
	tempDir = "tmp"
	logDir  = "log"
	runDir  = "run"

	jobFilesDir = confDir + "/files"
)

// maxRetainedDirectories is how many terminated clusters of a project keep their logs.
const maxRetainedDirectories = 20

// lockFileRetention far exceeds the duration of any command, which a claim keeps from starting a cluster twice.
const lockFileRetention = 30 * 24 * time.Hour

// clusterDirectory is the absolute path of clusters/ID.
type clusterDirectory string

func (p *Provider) getLocalDirectory() (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("no directory for local clusters: %w; set it or XDG_STATE_HOME", err)
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "drey", p.project), nil
}

var invalidIDCharacters = lazyregexp.New(`[^\w-]+`)

func newID(name string) string {
	return fmt.Sprintf("%.40s-%s", invalidIDCharacters().ReplaceAllString(name, "_"), strings.ToLower(rand.Text()[:12]))
}

func (p *Provider) newInstance(spec cluster.Spec, id string) (cluster.Instance, error) {
	root, err := p.getLocalDirectory()
	if err != nil {
		return cluster.Instance{}, err
	}
	host, err := os.Hostname()
	return cluster.Instance{
		Cluster: spec.Name, Type: cluster.Local, Mode: spec.Mode, Owned: true,
		ID: id, Host: host, Dir: filepath.Join(root, "clusters", id),
	}, err
}

// getClusterDirectory fails for an instance on another host, or one whose Dir does not match its ID.
func getClusterDirectory(instance cluster.Instance) (clusterDirectory, error) {
	host, err := os.Hostname()
	if err != nil {
		return "", err
	}
	if instance.Host != host {
		return "", fmt.Errorf("the local cluster %s is on %s, and this is %s; run drey there", instance.ID, instance.Host, host)
	}
	if directory := clusterDirectory(instance.Dir); filepath.IsAbs(instance.Dir) && directory.getID() == instance.ID {
		return directory, nil
	}
	return "", fmt.Errorf("%q is not the directory of the local cluster %q", instance.Dir, instance.ID)
}

func (d clusterDirectory) getID() string { return filepath.Base(string(d)) }

func (d clusterDirectory) joinPath(parts ...string) string {
	return filepath.Join(string(d), filepath.Join(parts...))
}

func (d clusterDirectory) getProcessLockPath(role process.Role) string {
	return d.joinPath(runDir, string(role)+".lock")
}

func (d clusterDirectory) getURLPath() string { return d.joinPath(runDir, "url") }

// lockInstance returns the instance's directory and its locked claim file. The lock serializes Start and Terminate.
func lockInstance(ctx context.Context, instance cluster.Instance) (clusterDirectory, lockedFile, error) {
	directory, err := getClusterDirectory(instance)
	if err != nil {
		return "", lockedFile{}, err
	}
	claim, err := lockFile(ctx, directory.joinPath("..", "..", "claims", instance.ID))
	return directory, claim, err
}

// removeRuntimeFiles removes everything but the logs of a terminated cluster.
func (d clusterDirectory) removeRuntimeFiles() error {
	jobFiles, _ := os.ReadDir(d.joinPath(jobFilesDir))
	for _, file := range jobFiles {
		if _, err := os.Readlink(d.joinPath(file.Name())); err == nil {
			_ = os.Remove(d.joinPath(file.Name())) // A link that remains only keeps the directory from being pruned.
		}
	}
	return errors.Join(os.RemoveAll(d.joinPath(confDir)), os.RemoveAll(d.joinPath(tempDir)), os.RemoveAll(d.joinPath(runDir)))
}

// pruneTerminatedClusters removes the project's terminated clusters beyond maxRetainedDirectories, oldest first. The next
// call retries failures.
func (d clusterDirectory) pruneTerminatedClusters() {
	// The log directory's modification time records the termination time.
	_ = os.Chtimes(d.joinPath(logDir), time.Time{}, time.Now())
	var terminatedLogDirs []string
	entries, _ := os.ReadDir(d.joinPath(".."))
	for _, entry := range entries {
		sibling := clusterDirectory(d.joinPath("..", entry.Name()))
		if observed, err := sibling.probeProcessLocks(); err == nil && !observed.hasJobManager && !observed.hasTaskManager {
			terminatedLogDirs = append(terminatedLogDirs, sibling.joinPath(logDir))
		}
	}
	for _, logs := range selectAllButNewest(terminatedLogDirs, maxRetainedDirectories) {
		old := clusterDirectory(filepath.Dir(logs))
		// Files that a job wrote to a relative path are its output. They are kept, and so is the directory.
		_ = errors.Join(old.removeRuntimeFiles(), os.RemoveAll(logs), os.Remove(string(old)))
	}
	d.pruneLockFiles()
}

// pruneLockFiles removes the claims and sessions that are older than lockFileRetention, if their cluster has no directory.
func (d clusterDirectory) pruneLockFiles() {
	for _, kind := range []string{"claims", "sessions"} {
		entries, _ := os.ReadDir(d.joinPath("..", "..", kind))
		for _, entry := range entries {
			path, id := d.joinPath("..", "..", kind, entry.Name()), entry.Name()
			if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < lockFileRetention {
				continue
			}
			if kind == "sessions" {
				content, _ := os.ReadFile(path)
				id = string(content)
			}
			if _, err := os.Stat(d.joinPath("..", id)); errors.Is(err, fs.ErrNotExist) {
				_ = os.Remove(path)
			}
		}
	}
}

// selectAllButNewest returns the existing paths except the keepCount most recently modified.
func selectAllButNewest(paths []string, keepCount int) []string {
	modTimes := map[string]time.Time{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			modTimes[path] = info.ModTime()
		}
	}
	newestFirst := slices.SortedFunc(maps.Keys(modTimes), func(a, b string) int { return modTimes[b].Compare(modTimes[a]) })
	return newestFirst[min(keepCount, len(newestFirst)):]
}

// RemoveLocalFiles removes the project's local directory, logs included. All of its clusters must have terminated.
func (p *Provider) RemoveLocalFiles() error {
	root, err := p.getLocalDirectory()
	if err != nil {
		return err
	}
	return os.RemoveAll(root)
}
