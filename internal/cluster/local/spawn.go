package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink/process"
)

// startProcesses writes the claim before it starts the JobManager, so that a crash in between never leads to two
// JobManagers.
func (l *launchPlan) startProcesses(ctx context.Context, claim lockedFile) error {
	for _, dir := range []string{confDir, tempDir, logDir, runDir} {
		if err := os.MkdirAll(l.directory.joinPath(dir), 0o700); err != nil {
			return err
		}
	}
	if err := errors.Join(l.writeLibraries(ctx), l.writeJobFiles(ctx)); err != nil {
		return err
	}
	conf, err := os.OpenRoot(l.directory.joinPath(confDir))
	if err != nil {
		return err
	}
	defer conf.Close()
	if l.needsKeystore {
		if l.files[keystoreFile], err = generateKeystore(); err != nil {
			return err
		}
	}
	for name, content := range l.files {
		if err := conf.MkdirAll(path.Dir(name), 0o700); err != nil {
			return err
		}
		if err := conf.WriteFile(name, content, 0o600); err != nil {
			return err
		}
	}
	if err := os.WriteFile(l.directory.getURLPath(), []byte(l.marker.url), 0o600); err != nil {
		return err
	}
	if err := claim.writeText("started"); err != nil {
		return err
	}
	if err := l.spawnProcess(process.JobManager); err != nil || l.defersTaskManager {
		return err
	}
	return l.spawnProcess(process.TaskManager)
}

// restartTaskManager starts a TaskManager from the files that its JobManager was started with.
func (l *launchPlan) restartTaskManager(url string) error {
	if _, err := os.Stat(l.directory.joinPath(confDir, getArgFileName(process.TaskManager))); err != nil {
		return fmt.Errorf("the local cluster %s has lost its TaskManager and its files, so it cannot be repaired; run drey down, then drey up: %w", l.marker.id, err)
	}
	l.marker.url = url
	return l.spawnProcess(process.TaskManager)
}

func (l *launchPlan) spawnProcess(role process.Role) error {
	output, err := os.OpenFile(l.directory.getOutputPath(role), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()
	// This blocks only during a concurrent isLockHeld.
	processLock, err := acquireInheritableLock(l.directory.getProcessLockPath(role), 0)
	if err != nil {
		return err
	}
	defer processLock.Close()
	if err := os.Chtimes(processLock.Name(), time.Time{}, time.Now()); err != nil {
		return err
	}
	classes := findClassArchive(role, l.java, l.flink)
	defer classes.lock.Close()

	marker := l.marker
	marker.role = role
	java := exec.Command(l.java.Path, slices.Concat(marker.formatOptions(), classes.options, []string{"@" + path.Join(confDir, getArgFileName(role))})...)
	if role == process.TaskManager {
		// Flink derives the default from the machine's name, and exits if that does not resolve.
		java.Args = append(java.Args, "-Dtaskmanager.resource-id=local-"+rand.Text()[:8])
	}
	java.Dir, java.Env = string(l.directory), l.buildEnvironment()
	java.Stdout, java.Stderr, java.ExtraFiles = output, output, []*os.File{processLock}
	if err := startDetached(java); err != nil {
		return err
	}
	classes.buildInBackground(java.Process.Pid)
	return nil
}

// startDetached starts a process that survives the exit of drey and of its terminal. drey reaps it if it exits first.
func startDetached(command *exec.Cmd) error {
	// Descriptors that drey inherited, such as a script's lock or pipe, must not stay open for a cluster's lifetime.
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := command.Start(); err != nil {
		return err
	}
	go func() { _ = command.Wait() }()
	return nil
}

// getLibraryPath is relative to the cluster's directory, and free of the class path's separator whatever the jar's name.
func getLibraryPath(index int) string { return path.Join(confDir, fmt.Sprintf("lib-%d.jar", index)) }

// writeLibraries copies the cluster's libraries into its directory.
func (l *launchPlan) writeLibraries(ctx context.Context) error {
	for index, library := range l.libraries {
		if err := cluster.CopyContent(ctx, l.directory.joinPath(getLibraryPath(index)), library.Open); err != nil {
			return fmt.Errorf("copying the library %s: %w", library.Name, err)
		}
	}
	return nil
}

func (l *launchPlan) getPluginsDirectory() string {
	if slices.ContainsFunc(l.jobFiles, func(file cluster.File) bool { return cluster.IsPluginFile(file.Path) }) {
		return l.directory.joinPath(jobFilesDir, cluster.PluginsDirectory)
	}
	return l.flink.PluginsDir()
}

// linkDistributionPlugins adds the distribution's plugins to the cluster's own, which take precedence.
func (l *launchPlan) linkDistributionPlugins() error {
	entries, _ := os.ReadDir(l.flink.PluginsDir()) // A distribution may have no such directory.
	for _, entry := range entries {
		err := os.Symlink(filepath.Join(l.flink.PluginsDir(), entry.Name()), filepath.Join(l.getPluginsDirectory(), entry.Name()))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// writeJobFiles creates no link for a file that has the name of one of the cluster's subdirectories.
func (l *launchPlan) writeJobFiles(ctx context.Context) error {
	if _, err := cluster.WriteFiles(ctx, l.directory.joinPath(jobFilesDir), l.jobFiles); err != nil {
		return err
	}
	if l.getPluginsDirectory() != l.flink.PluginsDir() {
		if err := l.linkDistributionPlugins(); err != nil {
			return err
		}
	}
	for _, file := range l.jobFiles {
		name, _, _ := strings.Cut(file.Path, "/")
		if err := os.Symlink(path.Join(jobFilesDir, name), l.directory.joinPath(name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}
