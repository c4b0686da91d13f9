package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"drey/internal/cluster"
	"drey/test/harness"
	"drey/test/tier"
)

func TestYARNContainersLoadClassesFromTheirArchives(t *testing.T) {
	tier.RequireExtended(t)
	p := newYARNProject(t)
	// The containers of NewYARNCluster have no memory for the build of an archive.
	clusterSpec := keys{"type": "yarn", "mode": cluster.Application, "config": keys{
		"env.java.opts.all": "-XX:TieredStopAtLevel=1 -Xlog:class+load:file=classes.log",
	}}
	p.WriteJobs(clusterSpec, jobs{"orders": harness.With(p.NewCounterJob("orders"), "checkpoint-interval", "3s")})
	p.Run("up")
	workingDirectories := listWorkingDirectories(p)
	assertClassSources(t, workingDirectories, "file:")

	distJar := harness.Must(filepath.EvalSymlinks(filepath.Join(workingDirectories[0], "flink-dist.jar")))(t)
	p.WaitUntil("the archives of both roles", func() bool {
		time.Sleep(time.Second)
		restoreBuildPriority(filepath.Dir(workingDirectories[0]))
		return len(harness.Must(filepath.Glob(filepath.Join(filepath.Dir(distJar), "drey-classes", "*.jsa")))(t)) == 2
	})
	p.Run("restart", "orders")
	assertClassSources(t, listWorkingDirectories(p), "shared objects file")
	p.WaitForOutputGrowth("orders")
}

// listWorkingDirectories returns that of the JobManager of the job orders, and then that of its TaskManager.
func listWorkingDirectories(p harness.HadoopProject) (directories []string) {
	p.T.Helper()
	for _, container := range p.Hadoop.ListContainers(p.GetStatus("orders").ApplicationID) {
		directories = append(directories, harness.Must((&process.Process{Pid: int32(container.ProcessGroup)}).Cwd())(p.T))
	}
	assertEqual(p.T, "containers", len(directories), 2)
	return directories
}

// assertClassSources checks in each JVM's own log where it has loaded a central class of its role from.
func assertClassSources(t *testing.T, workingDirectories []string, expected string) {
	t.Helper()
	for index, class := range []string{"jobmaster.JobMaster", "taskexecutor.TaskExecutor"} {
		log := harness.Must(os.ReadFile(filepath.Join(workingDirectories[index], "classes.log")))(t)
		_, source, _ := strings.Cut(string(log), " org.apache.flink.runtime."+class+" source: ")
		if source, _, _ = strings.Cut(source, "\n"); !strings.HasPrefix(source, expected) {
			t.Errorf("the source of %s is %q, expected %q", class, source, expected)
		}
	}
}

// restoreBuildPriority keeps parallel tests from starving the builds in an application's directory. Only root can do all of it.
func restoreBuildPriority(applicationDirectory string) {
	processes, _ := process.Processes()
	for _, candidate := range processes {
		directory, _ := candidate.Cwd() // It may have exited.
		if command, _ := candidate.Cmdline(); filepath.Dir(directory) == applicationDirectory && strings.HasPrefix(command, "/bin/bash drey-archive.sh") {
			_ = os.WriteFile(fmt.Sprintf("/proc/%d/autogroup", candidate.Pid), []byte("0"), 0)
			_ = syscall.Setpriority(syscall.PRIO_PGRP, int(candidate.Pid), 0)
		}
	}
}
