package local

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"drey/internal/flink/dist"
	"drey/internal/flink/process"
)

func TestArchiveIsBuiltOnceFromAJVMThatRanAJob(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	flinkDist := dist.Distribution{Home: t.TempDir(), DistJar: "flink-dist.jar"}
	jar := filepath.Join(flinkDist.Home, flinkDist.DistJar)
	writeFile(t, jar, "PK\x03\x04\x00META-INF/versions/9/log/Filter.class\x00")
	// This java's archive is a copy of the list that it is given.
	java := dist.Java{Path: filepath.Join(t.TempDir(), "java")}
	writeFile(t, java.Path, "#!/bin/sh\ncp \"${2#*=}\" \"${3#*=}\"")
	requireNoError(t, os.Chmod(java.Path, 0o700))
	exited := exec.Command("true")
	requireNoError(t, exited.Run())

	waitForArchive := func() (found classArchive) {
		waitUntil(t, "the builder's end", func() bool {
			found = findClassArchive(process.TaskManager, java, flinkDist)
			return found.options != nil
		})
		return found
	}
	buildFromList := func(list string) {
		missing := waitForArchive()
		defer missing.lock.Close()
		if missing.lock == nil || findClassArchive(process.TaskManager, java, flinkDist).options != nil {
			t.Fatalf("expected one builder, got %+v", missing)
		}
		writeFile(t, missing.basePath+".list", list)
		missing.buildInBackground(exited.Process.Pid)
	}

	expectedList := "java/lang/Object\nlog/FilterChain\n" + jobMarkerClasses[process.TaskManager] + "\n"
	buildFromList("java/lang/Object\norg/apache/flink/Idle\n")
	buildFromList(expectedList + "log/Filter id: 2\n@lambda-proxy log/Filter run\nPlanner id: 3 super: 0 source: /gone.jar\n@lambda-pro")
	built := waitForArchive()
	_, path, _ := strings.Cut(built.options[len(built.options)-1], "-XX:SharedArchiveFile=")
	if content, err := os.ReadFile(path); string(content) != expectedList {
		t.Fatalf("%q has %q, %v", built.options, content, err)
	}

	requireNoError(t, os.Chtimes(jar, time.Time{}, time.Now().Add(-time.Hour)))
	stale := waitForArchive()
	defer stale.lock.Close()
	if stale.lock == nil {
		t.Error("the archive is used with another jar")
	}
}
