package spec

import (
	"cmp"
	"context"
	"fmt"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/internal/release"
	"drey/internal/storage"
)

// resolver builds the release of one job.
type resolver struct {
	scope
	release.LocalRelease
	ctx          context.Context
	file         *File
	job          jobEntry
	cluster      clusterKeys
	shippedFiles []shippedFile
	// arguments are those that a batch run may use.
	arguments map[string]string
}

// Resolve reads or downloads a job's files, reads its variables, and returns its release. The fingerprints have new salts, so call
// WithFingerprints before comparing the release with another. Any error is an *Error.
func (f *File) Resolve(ctx context.Context, name string, env release.Env) (release.LocalRelease, error) {
	if job := f.jobs[name]; job.isBatch() {
		return f.ResolveRun(ctx, name, env, nil)
	}
	return f.resolveJob(ctx, name, env, nil)
}

// resolveJob returns a batch release unless batch is nil.
func (f *File) resolveJob(ctx context.Context, name string, env release.Env, batch *release.Batch) (release.LocalRelease, error) {
	job, isKnown := f.jobs[name]
	if !isKnown {
		return release.LocalRelease{}, f.wrapError(fmt.Errorf("unknown job %q; %s", name, getNameHint(name, f.jobNames)))
	}
	r := &resolver{ctx: ctx, dir: f.Dir, env: env, file: f, job: job, cluster: f.clusterKeys[job.cluster], Sources: map[string]string{}}
	r.Release = release.Release{Cluster: f.Clusters[job.cluster], Variables: map[string]release.Fingerprint{}}
	if batch != nil {
		r.Release.Batch, r.arguments = &release.Batch{}, batch.Arguments
	}
	for _, step := range []func(){r.resolveCluster, r.resolveArtifacts, r.resolveArguments, r.resolveSettings, r.resolveScript, r.resolvePython, r.resolvePipeline,
		r.computeFingerprints} {
		if step(); r.err != nil {
			return release.LocalRelease{}, f.wrapError(r.err)
		}
	}
	return r.LocalRelease, nil
}

func (r *resolver) resolveCluster() {
	if scheme, _, _ := storage.Split(r.file.State); scheme == "" && r.Release.Cluster.Type == cluster.YARN {
		r.failf(r.job.name, "job %s runs on YARN, whose nodes cannot share the local directory %s; "+
			"set state to a shared directory such as hdfs:///flink/state", r.job.name.raw, r.file.State)
	} else if r.Release.Cluster.IsOwned() {
		r.Release.Runtime = r.resolveRuntime(r.file.flink)
	}
}

// resolveRuntime selects the Flink distribution from keys, else from $FLINK_HOME, else the default version.
func (s *scope) resolveRuntime(keys flinkKeys) flink.Runtime {
	requested := flink.Runtime{Version: flink.Version(s.expandVariables(keys.Version)), Home: s.resolvePath(keys.Home)}
	source := cmp.Or(keys.Home, keys.Version, scalar{key: "FLINK_HOME"})
	if !source.isSet() {
		requested.Home, _ = s.env(source.key)
	}
	selected, err := dist.ResolveRuntime(cmp.Or(requested, flink.Runtime{Version: flink.DefaultVersion}))
	s.recordKeyError(source, err)
	return selected
}

// deferExpansion checks that the variables of source are set, and leaves them unexpanded so that no value is stored.
func (r *resolver) deferExpansion(source scalar) release.Text {
	bound, err := r.bindVariables(source.raw)
	r.recordKeyError(source, err)
	return bound
}

func (r *resolver) bindVariables(raw string) (release.Text, error) {
	bound, variables, err := release.Text(raw).Bind(r.getProgramEnv(), r.dir)
	if err == nil {
		_, err = bound.Expand(r.getProgramEnv())
	}
	for _, name := range variables {
		r.recordVariable(name)
	}
	return bound, err
}

func (r *resolver) computeFingerprints() {
	if len(r.Release.Variables) == 0 {
		r.Release.Variables = nil // An empty map is read back from the journal as nil.
	}
	r.Release, r.err = r.Release.WithFingerprints(r.env)
}
