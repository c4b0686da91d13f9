// Package local runs Flink clusters on this machine, as java processes that outlive the command that starts them.
package local

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/flink/process"
	"drey/internal/flink/rest"
)

const (
	pollInterval = 20 * time.Millisecond
	// exitPollInterval is short, since a recovery waits for the exit.
	exitPollInterval = 5 * time.Millisecond
)

// Provider runs one project's local clusters.
type Provider struct {
	// Connect returns a client of an instance's REST API. New sets one that has no credentials.
	Connect func(cluster.Instance) *rest.Client
	// ProjectDirectory is the project's directory on the state storage. It distinguishes projects of the same name.
	ProjectDirectory string

	project        string
	reportProgress func(string)
}

var _ cluster.Provider = (*Provider)(nil)

// New returns a provider that calls progress before slow steps. It does no I/O.
func New(project string, progress func(string)) *Provider {
	connect := func(instance cluster.Instance) *rest.Client { return rest.New(instance.URL, nil) }
	return &Provider{Connect: connect, project: project, reportProgress: progress}
}

// Reserve implements cluster.Provider.
func (p *Provider) Reserve(ctx context.Context, request cluster.Request) (cluster.Instance, error) {
	if request.Mode != cluster.Application {
		return p.reserveSession(ctx, request)
	}
	instance, err := p.newInstance(request.Spec, newID(request.Job))
	if err != nil {
		return cluster.Instance{}, err
	}
	// Validate the request now, while the previous run is still running.
	_, err = p.planLaunch(ctx, instance, request)
	return instance, err
}

// Start implements cluster.Provider.
func (p *Provider) Start(ctx context.Context, instance cluster.Instance, request cluster.Request) error {
	directory, claim, err := lockInstance(ctx, instance)
	if err != nil {
		return err
	}
	defer claim.Close()
	claimState, err := claim.readText()
	if err != nil {
		return err
	}
	observed, err := getProcessStatus(ctx, directory)
	if err != nil {
		return err
	}
	if observed.hasJobManager && observed.hasTaskManager {
		if isKilled, err := p.killUnresponsiveTaskManager(ctx, instance, directory, observed.url); !isKilled || err != nil {
			return err
		}
		observed.hasTaskManager = false
	}
	isUnused := !observed.hasJobManager && claimState == ""
	isComplete := observed.hasTaskManager || observed.hasJobManager && request.DefersTaskManagers
	if isComplete || !observed.hasJobManager && !isUnused {
		return nil
	}
	plan, err := p.planLaunch(ctx, instance, request)
	if err != nil {
		return err
	}
	if isUnused {
		p.reportProgress(fmt.Sprintf("starting the local cluster %s on Flink %s", instance.ID, plan.flink.Version))
		plan.defersTaskManager = request.DefersTaskManagers
		return plan.startProcesses(ctx, claim)
	}
	p.reportProgress("starting a new TaskManager for the local cluster " + instance.ID)
	return plan.restartTaskManager(observed.url)
}

// GetStatus implements cluster.Provider.
func (p *Provider) GetStatus(ctx context.Context, instance cluster.Instance) (cluster.Status, error) {
	directory, err := getClusterDirectory(instance)
	if err != nil {
		return cluster.Status{}, err
	}
	observed, err := getProcessStatus(ctx, directory)
	switch {
	case err != nil:
		return cluster.Status{}, err
	case observed.hasJobManager && observed.hasTaskManager:
		return cluster.Status{State: cluster.StateRunning, URL: observed.url, TaskManagerStartedAt: directory.getTaskManagerStartTime()}, nil
	case observed.hasJobManager:
		return cluster.Status{State: cluster.StateRunning, URL: observed.url, TaskManagerMissing: true, Detail: directory.describeExit(process.TaskManager)}, nil
	case observed.hasTaskManager:
		return cluster.Status{State: cluster.StateTerminating, Detail: directory.describeExit(process.JobManager)}, nil
	}
	return cluster.Status{State: cluster.StateTerminated, Detail: directory.describeExit(process.JobManager)}, nil
}

// WaitForExit implements cluster.Provider. It returns at StateTerminating, since only Terminate kills the TaskManager.
func (p *Provider) WaitForExit(ctx context.Context, instance cluster.Instance) (status cluster.Status, err error) {
	err = concurrent.WaitUntil(ctx, exitPollInterval, func() (bool, error) {
		status, err = p.GetStatus(ctx, instance)
		return status.State != cluster.StateRunning, err
	})
	return status, err
}

// Terminate implements cluster.Provider.
func (p *Provider) Terminate(ctx context.Context, instance cluster.Instance) error {
	directory, claim, err := lockInstance(ctx, instance)
	if err != nil {
		return err
	}
	defer claim.Close()
	if err := claim.writeText("ended"); err != nil {
		return err
	}
	if err := killProcesses(ctx, directory, roles...); err != nil {
		return fmt.Errorf("terminating the local cluster %s: %w", instance.ID, err)
	}
	if err := directory.removeRuntimeFiles(); err != nil {
		return err
	}
	directory.pruneTerminatedClusters()
	return nil
}

// CleanUp does nothing, since a local cluster writes only to its own directory.
func (*Provider) CleanUp(context.Context) error { return nil }

// ListInstances implements cluster.Provider.
func (p *Provider) ListInstances(ctx context.Context, _ cluster.Spec) ([]cluster.DiscoveredInstance, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	processes, err := listAllProcesses(ctx)
	if err != nil {
		return nil, err
	}
	var found []cluster.DiscoveredInstance
	for _, javaProcess := range processes {
		isListed := slices.ContainsFunc(found, func(other cluster.DiscoveredInstance) bool { return other.ID == javaProcess.id })
		if javaProcess.project == p.project && !isListed {
			found = append(found, javaProcess.toDiscoveredInstance(host, p.getOwner()))
		}
	}
	return found, nil
}

// Check implements cluster.Provider.
func (p *Provider) Check(_ context.Context, request cluster.Request) []cluster.Finding {
	java, err := selectJava(request)
	findings := []cluster.Finding{cluster.NewFinding("Java", fmt.Sprintf("%s at %s", java.Version, java.Path), err)}
	setup := process.ClusterSetup{Version: request.Runtime.Version, Java: java.Major, Config: request.Config}
	for _, role := range roles {
		if _, err := setup.BuildCommand(role, "", ""); err != nil {
			findings = append(findings, cluster.NewFinding(string(role), "", err))
		}
	}
	return findings
}
