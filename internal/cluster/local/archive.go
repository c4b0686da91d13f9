package local

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"drey/internal/flink/dist"
	"drey/internal/flink/process"
)

var (
	//go:embed archive.sh
	archiveScriptBody string
	// archiveScript outlives drey, and does not depend on a clean JVM exit, since most clusters are killed.
	archiveScript = process.ClassListFunctions + archiveScriptBody
)

// maxArchiveCount bounds the cache. Each archive takes 50 to 80 MB.
const maxArchiveCount = 12

// jobMarkerClasses has a class that each role loads only when it runs a job. An earlier archive would lack most classes.
var jobMarkerClasses = map[process.Role]string{
	process.JobManager:  "org/apache/flink/runtime/executiongraph/DefaultExecutionGraph",
	process.TaskManager: "org/apache/flink/streaming/runtime/tasks/StreamTask",
}

// classArchive is a role's class-data archive for one Java and one Flink. It only saves time, so its failures are ignored.
// The zero value does nothing.
type classArchive struct {
	// options make a JVM use the archive, or list its classes for it.
	options []string
	// lock is set if the archive is missing and no other process is building it. The caller closes it.
	lock *os.File
	// basePath is the archive's path without an extension.
	basePath, markerClass, java, classpath string
}

func findClassArchive(role process.Role, java dist.Java, flinkDist dist.Distribution) classArchive {
	classpath := process.BuildClasspath(flinkDist, flinkDist.Home)
	name, err := getArchiveBasePath(role, java, classpath)
	if err != nil {
		return classArchive{}
	}
	if _, err := os.Stat(name + ".jsa"); !errors.Is(err, fs.ErrNotExist) {
		// With these options a JVM ignores a stale or corrupt archive. Java 25 would log every --add-opens as an error,
		// although it uses the archive.
		return classArchive{options: []string{"-Xshare:auto", "-Xlog:cds=off", "-XX:+VerifySharedSpaces", "-XX:SharedArchiveFile=" + name + ".jsa"}}
	}
	if os.MkdirAll(filepath.Dir(name), 0o700) != nil {
		return classArchive{}
	}
	lock, err := acquireInheritableLock(name+".lock", syscall.LOCK_NB)
	if err != nil {
		return classArchive{}
	}
	return classArchive{
		options:  []string{"-XX:DumpLoadedClassList=" + name + ".list"},
		basePath: name, markerClass: jobMarkerClasses[role], java: java.Path, classpath: strings.Join(classpath, ":"), lock: lock,
	}
}

// getArchiveBasePath changes with the builder, and with everything that a JVM checks before it accepts an archive.
func getArchiveBasePath(role process.Role, java dist.Java, classpath []string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	fmt.Fprintln(hash, archiveScript, java.Version)
	for _, path := range append([]string{java.Path}, classpath...) {
		info, err := os.Stat(path)
		if err != nil {
			return "", err
		}
		fmt.Fprintln(hash, path, info.Size(), info.ModTime().Unix())
	}
	return filepath.Join(cache, "drey", "classes", fmt.Sprintf("%s-%x", role, hash.Sum(nil)[:8])), nil
}

// buildInBackground builds a missing archive from the classes that the JVM pid loads. That JVM must have a.options.
func (a classArchive) buildInBackground(pid int) {
	if a.lock == nil {
		return
	}
	script := exec.Command("sh", "-c", archiveScript, "drey-archive", a.basePath, strconv.Itoa(pid), a.markerClass, a.java, a.classpath)
	script.Dir, script.ExtraFiles = filepath.Dir(a.basePath), []*os.File{a.lock}
	_ = startDetached(script)

	archives, _ := fs.Glob(os.DirFS(script.Dir), "*.jsa")
	for i, other := range archives {
		archives[i] = filepath.Join(script.Dir, other)
	}
	for _, old := range selectAllButNewest(archives, maxArchiveCount-1) {
		_ = os.Remove(old)
	}
}
