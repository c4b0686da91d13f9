package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/release"
)

func (r *resolver) resolveScript() {
	if !r.job.SQL.getFirst().isSet() {
		return
	}
	arguments := r.readScriptArguments()
	var artifacts []release.Artifact
	var contents [][]byte
	var displayPaths []string
	for _, source := range r.job.SQL.items {
		path := r.resolveFile(source)
		artifact := r.addArtifact(r.hashFile(path, source))
		if slices.Contains(artifacts, artifact) {
			r.failf(source, "sql lists %s twice; keep one", artifact.Name)
		}
		content, err := readUpToLimit(path)
		if r.recordKeyError(source, err); r.err != nil {
			return
		}
		artifacts, contents, displayPaths = append(artifacts, artifact), append(contents, content), append(displayPaths, r.getDisplayPath(path))
	}
	r.Release.SetScripts(artifacts)
	script, err := r.Release.ParseScript(contents)
	if err == nil {
		err = cmp.Or(r.validateScript(script, arguments), r.bindScriptVariables(script, arguments))
	}
	r.recordError(wrapFilesError(displayPaths, err))
}

// bindScriptVariables records which variables of script come from the environment, and rejects one that has no value.
func (r *resolver) bindScriptVariables(script release.Script, arguments map[string]string) error {
	for _, reference := range script.References {
		name := reference.Name
		_, isArgument := arguments[name]
		_, isOverridden := r.arguments[name]
		switch value, isSet := r.env(name); {
		case name == release.DirVariable:
			r.Release.Dir = r.dir
		case isOverridden:
			r.recordVariable(name)
		case isArgument || reference.UsesDefault(value):
		case isSet:
			r.recordVariable(name)
		default:
			hint := cmp.Or(SuggestName(name, slices.Sorted(maps.Keys(arguments))),
				fmt.Sprintf("add %s=VALUE to the args of job %s, or export it", name, r.job.name.raw))
			return &Error{Line: reference.Line, Message: fmt.Sprintf("${%s} is not set; %s", name, hint), cause: &release.UnsetError{Names: []string{name}}}
		}
	}
	return nil
}

// validateScript rejects what the script cannot do as part of this job. The job's settings are resolved by now.
func (r *resolver) validateScript(script release.Script, arguments map[string]string) error {
	config := flink.Config{}
	for _, settings := range []release.Settings{r.Release.ClusterSettings, r.Release.Job} {
		for key, value := range settings.Config {
			config[key] = string(value)
		}
	}
	validate := func() error { return script.Validate(config) }
	if r.Release.Batch != nil {
		validate = script.ValidateSequence
	}
	if err := validate(); err != nil {
		return err
	}
	r.ScriptSettings = release.GetSettings(script.Statements)
	for _, setting := range r.ScriptSettings {
		value, err := release.Text(setting.Value).Expand(func(name string) (string, bool) {
			if value, isGiven := arguments[name]; isGiven {
				return value, true
			}
			return r.lookupVariable(name)
		})
		if err != nil {
			continue // bindScriptVariables reports the variable that is not set.
		}
		if key := r.findConflictingKey(setting.Key, value); key.isSet() {
			return newLineError(setting.Line,
				"this SET of %s to %q would override %s: %s of job %s; remove one of the two", setting.Key, setting.Value, key.key, key.raw, r.job.name.raw)
		}
		switch {
		case !flink.IsClusterOnly(setting.Key):
		case r.Release.Cluster.Mode == cluster.Session: // Flink's SQL client ignores it there too.
			r.warnOverridden("a running session does not read %s, so its SET is not used", setting.Key)
		default:
			return newLineError(setting.Line,
				"the cluster has started before this SET of %s runs; move it to the config of job %s", setting.Key, r.job.name.raw)
		}
	}
	return nil
}

// findConflictingKey returns the job's own key for a Flink setting, if the job file gives it another value.
func (r *resolver) findConflictingKey(name, value string) scalar {
	switch flink.LookupKey(name) {
	case flink.Parallelism:
		if parallelism, _ := parseCount(value); parallelism != r.Release.Parallelism {
			return r.job.Parallelism.scalar
		}
	case flink.CheckpointInterval:
		if interval, _ := parseInterval(value); interval != r.Release.CheckpointInterval {
			return r.job.CheckpointInterval.scalar
		}
	case flink.PipelineName:
		if displayName, _ := r.Release.DisplayName.Expand(r.env); displayName != value {
			return r.job.DisplayName
		}
	}
	return scalar{}
}

// readScriptArguments returns a SQL job's arguments by name. A later one overrides an earlier one. The path of a shipped
// file is not part of the value yet.
func (r *resolver) readScriptArguments() map[string]string {
	values, isInline := map[string]string{}, map[string]bool{}
	for i, arg := range r.Release.Args {
		name, value, hasValue := strings.Cut(string(arg.Text), "=")
		switch source := r.job.Args[i]; {
		case arg.IsProperties():
			path := r.Sources[arg.File.SHA256]
			entries, err := readProperties(path)
			r.recordError(wrapFileError(r.getDisplayPath(path), err))
			maps.Copy(values, entries)
		case !hasValue || !release.IsVariableName(name) || name == release.DirVariable:
			r.failf(source, "%q is not name=value or a shipped .properties file, as each argument of a SQL job must be; "+
				"write args: [] if it comes from defaults", source.raw)
		case isInline[name]:
			r.failf(source, "the argument %s is given twice; keep one", name)
		default:
			isInline[name] = true
			values[name], _ = release.Text(value).Expand(r.env) // resolveArguments has checked the variables.
		}
	}
	return values
}

func readProperties(path string) (map[string]string, error) {
	content, err := readUpToLimit(path)
	if err != nil {
		return nil, err
	}
	if len(content) > maxFileSize {
		return nil, errors.New("the file is over the limit of 4 MB for a script's variables; keep data in another file")
	}
	return release.ParseProperties(content)
}

// getDisplayPath returns path in the same form as the job file's path, so that it resolves from the working directory.
func (r *resolver) getDisplayPath(path string) string {
	if relative := r.toRelativePath(path); !filepath.IsAbs(relative) {
		return filepath.Join(filepath.Dir(r.file.Paths[0]), relative)
	}
	return path
}
