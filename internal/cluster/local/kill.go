package local

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/flink/process"
)

// killUnresponsiveTaskManager kills a TaskManager that has not registered within cluster.RegistrationTimeout, and reports
// whether it did. The caller must hold the instance's claim.
func (p *Provider) killUnresponsiveTaskManager(ctx context.Context, instance cluster.Instance, directory clusterDirectory, url string) (bool, error) {
	if started := directory.getTaskManagerStartTime(); started.IsZero() || time.Since(started) <= cluster.RegistrationTimeout {
		return false, nil
	}
	instance.URL = url
	if overview, err := p.Connect(instance).GetOverview(ctx); err != nil || overview.Slots > 0 {
		return false, nil //nolint:nilerr // With the JobManager unreachable, the TaskManager's state is unknown.
	}
	p.reportProgress("the TaskManager of the local cluster " + instance.ID + " does not respond; killing it")
	return true, killProcesses(ctx, directory, process.TaskManager)
}

// killProcesses sends SIGKILL to the processes with the given roles and waits until they have exited. Flink's state
// survives a crash, and a clean shutdown takes seconds.
func killProcesses(ctx context.Context, directory clusterDirectory, roles ...process.Role) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return concurrent.WaitUntil(ctx, exitPollInterval, func() (bool, error) {
		processes, err := listClusterProcesses(ctx, directory.getID())
		if err != nil {
			return false, err
		}
		for _, target := range slices.DeleteFunc(processes, func(p clusterProcess) bool { return !slices.Contains(roles, p.role) }) {
			_ = syscall.Kill(-target.pid, syscall.SIGKILL) // Its process group has its children, such as PyFlink's workers.
			if err := syscall.Kill(target.pid, syscall.SIGKILL); err != nil && !errors.Is(err, syscall.ESRCH) {
				return false, fmt.Errorf("process %d: %w", target.pid, err)
			}
		}
		observed, err := getProcessStatus(ctx, directory)
		awaitsJobManager := observed.hasJobManager && slices.Contains(roles, process.JobManager)
		return !awaitsJobManager && !observed.hasTaskManager, err
	})
}
