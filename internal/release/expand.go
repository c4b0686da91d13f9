package release

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"drey/internal/flink"
	"drey/internal/storage"
	"drey/internal/yamltree"
)

// Expanded is a release with its variables substituted. It may contain secrets, so it must not be stored or printed.
// Its files are storage paths. The caller may modify its maps.
type Expanded struct {
	Class, DisplayName string
	// Jar is empty unless the program is one. Args are those of the main class, which for SQL are pairs of a location and one of Statements.
	Jar         string
	Args        []ExpandedArg
	Statements  []Statement
	Libs, Files []string

	JobConfig, ClusterConfig flink.Config
	JobEnv, ClusterEnv       map[string]string
	// LogFiles holds the log settings by file name. The job's override the cluster's.
	LogFiles map[string][]byte
}

// ExpandedArg is one argument of main(). If File is set, a readable copy's path follows Text.
type ExpandedArg struct{ Text, File string }

// Expand fills in the variables, and reads the script and the log settings from the store. One *UnsetError names
// every variable that is missing.
func (r Release) Expand(ctx context.Context, store storage.Store, artifactsDir string, env Env) (Expanded, error) {
	values := &expander{env: env.WithArguments(r.GetArguments())}
	expanded := Expanded{
		Class:         values.expandText(r.Class),
		DisplayName:   values.expandText(r.DisplayName),
		Libs:          getStoredPaths(r.Libs, artifactsDir),
		Files:         getStoredPaths(r.Files, artifactsDir),
		JobConfig:     values.expandAll(r.Job.Config),
		ClusterConfig: values.expandAll(r.ClusterSettings.Config),
		JobEnv:        values.expandAll(r.Job.Env),
		ClusterEnv:    values.expandAll(r.ClusterSettings.Env),
		LogFiles:      map[string][]byte{},
	}
	expanded.Args = make([]ExpandedArg, len(r.Args))
	for i, arg := range r.Args {
		expanded.Args[i].Text = values.expandText(arg.Text)
		if arg.File != nil {
			expanded.Args[i].File = arg.File.Path(artifactsDir)
		}
	}
	if err := r.getProgram().expand(ctx, artifactSource{store, artifactsDir}, values, &expanded); err != nil {
		return Expanded{}, err
	}
	for _, file := range slices.Concat(r.ClusterSettings.LogFiles, r.Job.LogFiles) {
		content, err := file.readContent(ctx, store, artifactsDir)
		if err != nil {
			return Expanded{}, err
		}
		expanded.LogFiles[file.Name] = content
	}
	if err := values.getError(); err != nil {
		return Expanded{}, err
	}
	return expanded, nil
}

func (r Release) expandScript(ctx context.Context, store storage.Store, artifactsDir string, args []ExpandedArg, values *expander) ([]Statement, error) {
	files := r.getProgram().listFiles()
	contents := make([][]byte, len(files))
	for i, file := range files {
		var err error
		if contents[i], err = file.readContent(ctx, store, artifactsDir); err != nil {
			return nil, err
		}
	}
	script, err := r.ParseScript(contents)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.SQL.Name, err)
	}
	arguments, err := r.readScriptArguments(ctx, store, artifactsDir, args)
	if err != nil {
		return nil, err
	}
	statements := script.expandVariables(func(reference Reference) string {
		value, isArgument := arguments[reference.Name]
		if !isArgument && (r.isDeployed(reference.Name) || !reference.hasDefault) {
			value = values.getValue(reference.Name)
		}
		return value
	})
	if len(files) > 1 {
		for i := range statements {
			statements[i].File = files[yamltree.GetFileIndex(statements[i].Line)].Name
		}
	}
	if r.Batch != nil {
		return script.wrapStatementSets(statements), nil
	}
	return statements, nil
}

// readScriptArguments returns the variables that a SQL job's arguments define. A later one overrides an earlier one.
func (r Release) readScriptArguments(ctx context.Context, store storage.Store, artifactsDir string, args []ExpandedArg) (map[string]string, error) {
	arguments := map[string]string{}
	for i, arg := range args {
		if !r.Args[i].IsProperties() {
			name, value, _ := strings.Cut(arg.Text, "=")
			if arg.File != "" {
				value += storage.URI(arg.File)
			}
			arguments[name] = value
			continue
		}
		content, err := r.Args[i].File.readContent(ctx, store, artifactsDir)
		if err != nil {
			return nil, err
		}
		entries, err := ParseProperties(content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.Args[i].File.Name, err)
		}
		maps.Copy(arguments, entries)
	}
	maps.Copy(arguments, r.GetArguments())
	arguments[DirVariable] = r.Dir
	return arguments, nil
}

func (e *expander) expandAll(texts map[string]Text) map[string]string {
	expanded := make(map[string]string, len(texts))
	for key, text := range texts {
		expanded[key] = e.expandText(text)
	}
	return expanded
}

func getStoredPaths(artifacts []Artifact, artifactsDir string) []string {
	var stored []string
	for _, artifact := range artifacts {
		stored = append(stored, artifact.Path(artifactsDir))
	}
	return stored
}
