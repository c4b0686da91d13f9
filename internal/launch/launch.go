// Package launch translates a run into the requests that start its cluster and its runner.
package launch

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/observe"
	"drey/internal/plan"
	"drey/internal/project"
	"drey/internal/release"
	"drey/internal/storage"
)

// Builder builds the requests that start the runs of one job.
type Builder struct {
	Project *project.Project
	Job     *observe.Job
	// Observed is the observation from which the baseline of the state check is selected.
	Observed plan.Observation
}

// RequireValues is Project.LoadValues for a release that is about to run.
func (b Builder) RequireValues(r release.Release) (release.Values, error) {
	values, err := b.Project.LoadValues(r)
	if err != nil {
		return nil, project.NewRejectedError("the recorded release cannot run: %v\nSupply the deployed values, or deploy the present ones with drey up %s.", err, b.Job.Name)
	}
	return values, nil
}

// ExpandRelease substitutes the deployed variable values into run's release.
func (b Builder) ExpandRelease(ctx context.Context, run *journal.Run) (release.Expanded, error) {
	values, err := b.RequireValues(run.Release)
	if err != nil {
		return release.Expanded{}, err
	}
	return run.Release.Expand(ctx, b.Project.Store, b.Job.GetArtifactDirectory(run.Release), values.Lookup)
}

// NewClusterRequest omits all job settings for a session, so that all its jobs request the same cluster.
func (b Builder) NewClusterRequest(run *journal.Run, expanded release.Expanded) cluster.Request {
	values, _ := b.Project.LoadValues(run.Release) // ExpandRelease has reported missing values.
	request := cluster.Request{
		Spec: run.Release.Cluster, Runtime: run.Release.Runtime,
		Config: flink.Config{}, Env: map[string]string{}, LogFiles: expanded.LogFiles,
		Libraries:      b.listClusterLibraries(run.Release),
		Files:          listClusterFiles(run.Release, b.Project.Store, b.Job.GetArtifactDirectory(run.Release)),
		VariableValues: slices.Collect(maps.Values(values)), Encrypt: b.Project.EncryptText,
	}
	maps.Copy(request.Config, expanded.ClusterConfig)
	maps.Copy(request.Env, expanded.ClusterEnv)
	if request.Mode == cluster.Application {
		maps.Copy(request.Config, expanded.JobConfig)
		maps.Copy(request.Env, expanded.JobEnv)
		for _, key := range flink.ReservedKeys {
			request.Config.Delete(key)
		}
		b.setManagedKeys(run, request.Config)
		request.Job, request.DisplayName = b.Job.Name, expanded.DisplayName
		request.JobID, request.Parallelism = run.FlinkJobID, run.Release.CountSlots()
		b.configureStandby(run, &request)
	}
	return request
}

func (b Builder) listClusterLibraries(r release.Release) []cluster.Library {
	var libraries []cluster.Library
	for _, artifact := range r.ClusterLibs {
		open := func(ctx context.Context) (io.ReadCloser, error) {
			return artifact.Open(ctx, b.Project.Store, b.Job.GetArtifactDirectory(r))
		}
		libraries = append(libraries, cluster.Library{Name: artifact.Name, SHA256: artifact.SHA256, Open: open})
	}
	return libraries
}

// setManagedKeys sets the configuration keys that drey controls, under their names in run's Flink version.
func (b Builder) setManagedKeys(run *journal.Run, config flink.Config) {
	set := func(key flink.Key, value string) { config.Set(run.Flink, key, value) }
	set(flink.FixedJobID, string(run.FlinkJobID))
	set(flink.CheckpointStorage, "filesystem")
	set(flink.CheckpointDir, storage.URI(b.Job.Directory.Checkpoints()))
	set(flink.CreateSubdir, "true")
	set(flink.SavepointDir, storage.URI(b.Job.Directory.DefaultSavepointDir(run.Number)))
	set(flink.Retention, plan.RequiredRetention)
	set(flink.CheckpointInterval, fmt.Sprintf("%d ms", run.Release.CheckpointInterval.Milliseconds()))
	parallelism, _ := run.Release.GetBuildSettings()
	set(flink.Parallelism, strconv.Itoa(parallelism))
}

// NewStartRequest returns the request that starts run's cluster. For an application cluster it includes the runner's request.
func (b Builder) NewStartRequest(ctx context.Context, run *journal.Run) (cluster.Request, error) {
	expanded, err := b.ExpandRelease(ctx, run)
	if err != nil {
		return cluster.Request{}, err
	}
	request := b.NewClusterRequest(run, expanded)
	if request.Mode != cluster.Application {
		return request, nil
	}
	launchRequest := b.newLaunchRequest(run)
	if err := b.setPrograms(ctx, &launchRequest, run, expanded); err != nil {
		return cluster.Request{}, err
	}
	if launchRequest.Previous != nil {
		for _, secret := range launchRequest.Previous.Secrets {
			request.VariableValues = append(request.VariableValues, secret.Value)
		}
	}
	request.Config[runner.RequestKey], err = launchRequest.Encode()
	return request, err
}

// EncodeSessionRequest returns the request with which run's runner is submitted to a session.
func (b Builder) EncodeSessionRequest(ctx context.Context, run *journal.Run) (string, error) {
	launchRequest := b.newLaunchRequest(run)
	// A stopping run is submitted only to confirm that its gate rejects it. That needs no release, and so no secrets.
	if run.Phase != journal.PhaseStopping {
		expanded, err := b.ExpandRelease(ctx, run)
		if err == nil {
			err = b.setPrograms(ctx, &launchRequest, run, expanded)
		}
		if err != nil {
			return "", err
		}
	}
	return launchRequest.Encode()
}

// newLaunchRequest returns the fields that connect a runner to its gate.
func (b Builder) newLaunchRequest(run *journal.Run) runner.LaunchRequest {
	launchRequest := runner.LaunchRequest{
		JobID: run.FlinkJobID, JournalURI: storage.URI(b.Job.Directory.Journal()), Record: b.Job.Head.Number,
		GateTimeoutMillis: runner.DefaultGateTimeout.Milliseconds(), ReportsURI: storage.URI(b.Job.Directory.ReportsOf(run.FlinkJobID)),
		HasOwnCluster: run.Instance.Mode == cluster.Application,
	}
	if !launchRequest.HasOwnCluster {
		launchRequest.JobManagerID = run.Instance.JobManagerID
	}
	return launchRequest
}

// setPrograms adds run's program, and the previous one if the state check needs its plan.
func (b Builder) setPrograms(ctx context.Context, launchRequest *runner.LaunchRequest, run *journal.Run, expanded release.Expanded) (err error) {
	values, _ := b.Project.LoadValues(run.Release) // ExpandRelease has reported missing values.
	b.setProgram(launchRequest, run, expanded, values)
	launchRequest.Previous, err = b.describePreviousProgram(ctx, run)
	return err
}

func (b Builder) setProgram(launchRequest *runner.LaunchRequest, run *journal.Run, expanded release.Expanded, values release.Values) {
	launchRequest.Name, launchRequest.Class = expanded.DisplayName, expanded.Class
	if timeout, err := GetGateTimeout(expanded); err == nil { // Staging has rejected an invalid value.
		launchRequest.GateTimeoutMillis = timeout.Milliseconds()
	}
	launchRequest.Kind, launchRequest.IsBatch = string(run.Release.Kind()), run.IsBatch()
	if expanded.Jar != "" {
		launchRequest.Jar = storage.URI(expanded.Jar)
	}
	for _, arg := range expanded.Args {
		if arg.File != "" {
			arg.File = storage.URI(arg.File)
		}
		launchRequest.Args = append(launchRequest.Args, runner.Arg(arg))
	}
	switch run.Release.Kind() {
	case release.KindJar:
	case release.KindSQL:
		if launchRequest.Class = runner.SQLClass; run.IsBatch() {
			launchRequest.Class = runner.SQLSequenceClass
		}
	case release.KindPipeline:
		launchRequest.Class = runner.PipelineClass
	case release.KindPython:
		launchRequest.Class, launchRequest.Args = runner.PythonClass, slices.Insert(launchRequest.Args, 0, runner.Arg{Text: runner.PythonDriver})
	}
	for _, lib := range expanded.Libs {
		launchRequest.Libs = append(launchRequest.Libs, storage.URI(lib))
	}

	if state := b.Job.Head.State; run.Phase == journal.PhaseStaged {
		state.Next = run
		launchRequest.Baseline = plan.SelectBaseline(state, b.Observed)
		// A local session has one TaskManager, and cannot start another.
		if run.Instance.Mode == cluster.Session && run.Instance.Type != cluster.Local {
			launchRequest.ExtraSlots = plan.CountExtraSlots(state, b.Observed)
		}
	}
	if _, scale := run.Release.GetBuildSettings(); !scale.IsZero() {
		launchRequest.Parallelism, launchRequest.Vertices, launchRequest.Slots = scale.Parallelism, scale.Vertices, run.Release.CountSlots()
	}

	launchRequest.UnsetKeys = listKeyAliases(append([]flink.Key{flink.CheckpointInterval, flink.Parallelism}, flink.ReservedKeys...)...)
	launchRequest.RestoreKeys = listKeyAliases(flink.RestorePath, flink.IgnoreUnclaimed, flink.ClaimMode)
	launchRequest.Config = flink.Config{}
	if run.IsBatch() && !hasRestartStrategy(expanded.JobConfig) && !hasRestartStrategy(expanded.ClusterConfig) {
		// With checkpoints Flink would restart the job indefinitely, and the run would never fail.
		launchRequest.Config = flink.Config{"restart-strategy.type": "fixed-delay", "restart-strategy.fixed-delay.attempts": "3"}
	}
	maps.Copy(launchRequest.Config, expanded.JobConfig)
	b.setManagedKeys(run, launchRequest.Config)
	for _, secret := range append(release.Secrets(values.Lookup, run.Release), run.Release.LiteralSecrets()...) {
		launchRequest.Secrets = append(launchRequest.Secrets, runner.Secret{Value: secret.Value, Shown: secret.Placeholder})
	}
}

func hasRestartStrategy(config flink.Config) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(config)), func(key string) bool { return strings.HasPrefix(key, "restart-strategy") })
}

// GetGateTimeout returns drey.gate-timeout, which a job raises if its savepoint takes longer than Flink's default timeout.
func GetGateTimeout(expanded release.Expanded) (time.Duration, error) {
	const key = "drey.gate-timeout"
	text, isSet := expanded.JobConfig[key]
	if !isSet {
		return runner.DefaultGateTimeout, nil
	}
	timeout, err := flink.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("config: %s: %w", key, err)
	}
	return timeout, nil
}

func listKeyAliases(keys ...flink.Key) []string {
	var names []string
	for _, key := range keys {
		names = append(names, key.Names()...)
	}
	return names
}

// describePreviousProgram returns the program whose state a staged run restores, if the runner must build it to get its
// plan.
func (b Builder) describePreviousProgram(ctx context.Context, run *journal.Run) (*runner.LaunchRequest, error) {
	writer, err := b.predictWriter(ctx, run)
	if err != nil || writer == nil || !plan.NeedsPreviousPlan(*writer, run.Release) {
		return nil, err
	}
	old := writer.Run
	// A release in journal format 1 has no values. A placeholder counts as a changed topic, and is harmless as a password.
	values, _ := b.Project.LoadValues(old.Release)
	for name := range old.Release.Variables {
		if _, isKnown := values[name]; !isKnown {
			values[name] = "previous_value_of_" + name
		}
	}
	expanded, err := old.Release.Expand(ctx, b.Project.Store, b.Job.GetArtifactDirectory(old.Release), values.Lookup)
	if project.IsUnreachable(err) {
		return nil, err
	}
	if err != nil {
		return nil, nil //nolint:nilerr // The check of the state reports that the old plan is missing.
	}
	previous := &runner.LaunchRequest{JobID: old.FlinkJobID}
	b.setProgram(previous, &old, expanded, values)
	return previous, nil
}

// predictWriter returns the run that wrote the state which run is expected to restore, with its graph.
func (b Builder) predictWriter(ctx context.Context, run *journal.Run) (writer *plan.SnapshotWriter, err error) {
	if run.Phase != journal.PhaseStaged {
		return nil, nil
	}
	state, current := b.Job.Head.State, b.Job.Head.Current
	state.Next = run
	if path, isFromCurrent := plan.PredictRestoreSource(state, b.Observed); isFromCurrent {
		writer = &plan.SnapshotWriter{Run: *current}
	} else if path != "" {
		writer, err = b.Job.FindWriter(ctx, path)
	}
	if writer == nil || current == nil || writer.Run.FlinkJobID != current.FlinkJobID {
		return writer, err
	}
	reports, err := runner.ReadReports(ctx, b.Job.Cache, b.Job.Directory.ReportsOf(current.FlinkJobID))
	writer.Graph = reports.Graph
	return writer, err
}
