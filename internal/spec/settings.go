package spec

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/lazyregexp"
	"drey/internal/release"
	"drey/internal/storage"
)

const (
	defaultParallelism        = 1
	defaultCheckpointInterval = time.Minute
	entropyKey                = "s3.entropy.key"
)

// setting is a Flink setting and the key that it comes from: config or conf-dir.
type setting struct {
	scalar
	source string
}

// settingMap holds settings under the names that they were written with.
type settingMap map[string]setting

// applyLayer adds the settings of layer. Each replaces an existing one under any of its aliases.
func (s settingMap) applyLayer(layer []setting) {
	for _, override := range layer {
		flink.LookupKey(override.key).DeleteFrom(s)
	}
	for _, override := range layer {
		s[override.key] = override
	}
}

// resolveSettings applies this precedence, highest first: drey's reserved settings, the job's dedicated keys, its
// config, its conf-dir, and the cluster's config and conf-dir.
func (r *resolver) resolveSettings() {
	clusterSettings := r.mergeSettings(r.cluster.settingKeys, "the cluster's ", func(setting) {})
	jobSettings := r.mergeSettings(r.job.settingKeys, "", r.recordLegacyDirectory)
	r.resolveDedicatedKeys(jobSettings, clusterSettings)
	r.checkEntropyMarker(cmp.Or(jobSettings[entropyKey], clusterSettings[entropyKey]))
	jobKeys := r.job.settingKeys
	if r.Release.Cluster.Mode == cluster.Session {
		r.validateSessionSettings(jobSettings)
		jobKeys.ConfDir = scalar{} // A session ignores a job's log settings.
	} else {
		for name := range jobSettings {
			flink.LookupKey(name).DeleteFrom(clusterSettings)
		}
	}
	r.resolveClientSettings(clusterSettings, jobSettings)
	r.warnUnreachableFiles()
	r.Release.ClusterSettings = r.toReleaseSettings(clusterSettings, r.cluster.settingKeys)
	r.Release.Job = r.toReleaseSettings(jobSettings, jobKeys)
}

// checkEntropyMarker rejects a state directory that Flink's S3 plugin would rewrite. The setting of a cluster that drey does not
// start is unknown, so there it assumes the marker of Flink's documentation.
func (r *resolver) checkEntropyMarker(configured setting) {
	marker, _ := release.Text(configured.raw).Expand(r.lookupVariable) // toReleaseSettings reports the error.
	if marker == "" && !r.Release.Cluster.IsOwned() {
		marker = "_entropy_"
	}
	scheme, _, dir := storage.Split(storage.Join(r.file.State, r.file.Project, r.job.name.raw))
	if strings.HasPrefix(scheme, "s3") && marker != "" && strings.Contains(dir, marker) {
		r.failf(r.job.name, "the state of job %s is in %s, which contains the entropy marker %q (%s); Flink would remove it from the "+
			"checkpoints' paths, where drey would not find them: remove it from state", r.job.name.raw, dir, marker, entropyKey)
	}
}

// mergeSettings applies config over conf-dir. It omits each reserved setting, and passes it to onReserved.
func (r *resolver) mergeSettings(keys settingKeys, owner string, onReserved func(setting)) settingMap {
	layers := [][]setting{r.readConfDir(keys.ConfDir)}
	for _, config := range keys.Config {
		layers = append(layers, toSettings(config))
	}
	merged := settingMap{}
	for _, layer := range layers {
		merged.applyLayer(layer)
		for _, entry := range layer {
			if flink.IsReserved(entry.key) {
				delete(merged, entry.key)
				r.warnOverridden("drey manages %s, so the value in %s%s is not used", entry.key, owner, entry.source)
				onReserved(entry)
			}
		}
	}
	return merged
}

func toSettings(config []flink.Setting) (settings []setting) {
	for _, entry := range config {
		settings = append(settings, setting{raw: entry.Value, key: entry.Key, line: entry.Line, source: "config"})
	}
	return settings
}

func (s *scope) readConfDir(confDir scalar) (settings []setting) {
	dir := s.resolvePath(confDir)
	if dir == "" {
		return nil
	}
	config, err := flink.ReadConfigDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; set it to a Flink configuration directory, as for FLINK_CONF_DIR", err)
	}
	s.recordKeyError(confDir, err)
	for _, name := range slices.Sorted(maps.Keys(config)) {
		settings = append(settings, setting{raw: string(release.Literal(config[name])), key: name, line: confDir.line, source: confDir.key})
	}
	return settings
}

// listLogFiles returns the paths of the log settings in confDir.
func (s *scope) listLogFiles(confDir scalar) (paths []string) {
	if dir := s.resolvePath(confDir); dir != "" {
		names, err := flink.ListLogConfigFiles(dir)
		s.recordKeyError(confDir, err)
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

func (r *resolver) warnOverridden(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.OverrideWarnings, warning) {
		r.OverrideWarnings = append(r.OverrideWarnings, warning)
	}
}

func (r *resolver) recordLegacyDirectory(reserved setting) {
	if !flink.CheckpointDir.HasName(reserved.key) && !flink.SavepointDir.HasName(reserved.key) {
		return
	}
	if directory := storage.Clean(r.expandVariables(reserved.scalar)); !slices.Contains(r.LegacyDirectories, directory) {
		r.LegacyDirectories = append(r.LegacyDirectories, directory)
	}
}

// resolveDedicatedKeys resolves the settings that have a field in the release, and removes them from jobSettings.
func (r *resolver) resolveDedicatedKeys(jobSettings, clusterSettings settingMap) {
	selectValue := func(dedicated scalar, key flink.Key, fallback settingMap) scalar {
		name := key.Name(flink.NewestVersion)
		configured := jobSettings[name]
		delete(jobSettings, name)
		if dedicated.isSet() && configured.isSet() && dedicated.raw != configured.raw {
			r.warnOverridden("%s overrides %s in %s", dedicated.key, name, configured.source)
		}
		return cmp.Or(dedicated, configured.scalar, fallback[name].scalar)
	}
	r.Release.Parallelism, r.Release.CheckpointInterval = defaultParallelism, defaultCheckpointInterval
	parallelism := selectValue(r.job.Parallelism.scalar, flink.Parallelism, clusterSettings)
	r.recordError(parseInto(&r.Release.Parallelism, parallelism, r.expandVariables(parallelism), parseCount))
	interval, parse := selectValue(r.job.CheckpointInterval.scalar, flink.CheckpointInterval, clusterSettings), parseInterval
	if r.job.CheckpointInterval.isSet() {
		parse = parseIntervalStrictly
	}
	r.recordError(parseInto(&r.Release.CheckpointInterval, interval, r.expandVariables(interval), parse))
	r.Release.DisplayName = r.deferExpansion(cmp.Or(selectValue(r.job.DisplayName, flink.PipelineName, nil), r.job.name))
}

// validateSessionSettings rejects the settings that only apply when a cluster starts. It removes the addresses that
// come from conf-dir.
func (r *resolver) validateSessionSettings(jobSettings settingMap) {
	var rejected []string
	firstLine := 0
	reject := func(name string, line int) { rejected, firstLine = append(rejected, name), cmp.Or(firstLine, line) }
	for _, name := range slices.Sorted(maps.Keys(jobSettings)) {
		if entry := jobSettings[name]; flink.IsAddress(name) && entry.source == r.job.ConfDir.key {
			delete(jobSettings, name)
		} else if flink.IsClusterOnly(name) {
			reject(name, entry.line)
		}
	}
	for _, variable := range slices.Concat(r.job.Env...) {
		reject("env "+variable.Key, variable.Line)
	}
	if len(rejected) > 0 {
		hint := "move them to the cluster, or give it mode: application"
		if !r.Release.Cluster.IsOwned() {
			hint = "set them where the session is started, and remove them here"
		}
		r.recordError(newLineError(firstLine, "job %s shares the session %s, so it cannot set %s; %s",
			r.job.name.raw, r.job.cluster, strings.Join(rejected, ", "), hint))
	}
	if len(r.listLogFiles(r.job.ConfDir)) > 0 {
		r.warnOverridden("a session has one log, so the log settings in conf-dir are not used")
	}
}

var envNamePattern = lazyregexp.New(`^[A-Za-z_]\w*$`)

func (r *resolver) toReleaseSettings(config settingMap, keys settingKeys) release.Settings {
	env := settingMap{}
	for _, variable := range toSettings(slices.Concat(keys.Env...)) {
		if !envNamePattern().MatchString(variable.key) {
			r.failf(variable.scalar, "%q is not a valid name for an environment variable; use letters, digits and '_'", variable.key)
		}
		env[variable.key] = variable
	}
	settings := release.Settings{Config: r.deferAll(config), Env: r.deferAll(env)}
	for _, path := range r.listLogFiles(keys.ConfDir) {
		r.appendArtifact(&settings.LogFiles, r.hashFile(path, keys.ConfDir), keys.ConfDir)
	}
	return settings
}

func (r *resolver) deferAll(settings settingMap) map[string]release.Text {
	if len(settings) == 0 {
		return nil
	}
	texts := make(map[string]release.Text, len(settings))
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		texts[name] = r.deferExpansion(settings[name].scalar)
	}
	return texts
}
