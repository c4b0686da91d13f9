package release

import (
	"context"
	"slices"

	"drey/internal/storage"
)

// ProgramKind determines how the runner starts a release.
type ProgramKind string

// The kinds of program. The values are part of the runner protocol.
const (
	KindJar      ProgramKind = "jar"
	KindSQL      ProgramKind = "sql"
	KindPython   ProgramKind = "python"
	KindPipeline ProgramKind = "pipeline"
)

// program is the part of a release that depends on its kind.
type program interface {
	getKind() ProgramKind
	// listFiles returns the program's own files, the main one last.
	listFiles() []Artifact
	// expand converts the release's arguments in expanded, and its settings if necessary, to those of the kind's main class.
	expand(ctx context.Context, source artifactSource, values *expander, expanded *Expanded) error
}

// artifactSource holds the stored files of a release.
type artifactSource struct {
	store     storage.Store
	directory string
}

func (r Release) getProgram() program {
	switch {
	case r.SQL != nil:
		return sqlProgram{r}
	case r.Python != nil:
		return pythonProgram{r}
	case r.Pipeline != nil:
		return pipelineProgram{r}
	}
	return jarProgram{r.Jar}
}

// Kind returns the kind of the release's program.
func (r Release) Kind() ProgramKind { return r.getProgram().getKind() }

// GetMainFile returns the jar, the last script or the pipeline. It is nil for an adopted run.
func (r Release) GetMainFile() *Artifact {
	files := r.getProgram().listFiles()
	if len(files) == 0 {
		return nil
	}
	return &files[len(files)-1]
}

// jarProgram has no jar if its run was adopted.
type jarProgram struct{ jar *Artifact }

func (jarProgram) getKind() ProgramKind { return KindJar }

func (p jarProgram) listFiles() []Artifact {
	if p.jar == nil {
		return nil
	}
	return []Artifact{*p.jar}
}

func (p jarProgram) expand(_ context.Context, source artifactSource, _ *expander, expanded *Expanded) error {
	if p.jar != nil {
		expanded.Jar = p.jar.Path(source.directory)
	}
	return nil
}

type sqlProgram struct{ Release }

func (sqlProgram) getKind() ProgramKind { return KindSQL }

func (p sqlProgram) listFiles() []Artifact { return append(slices.Clone(p.SQLPrelude), *p.SQL) }

func (p sqlProgram) expand(ctx context.Context, source artifactSource, values *expander, expanded *Expanded) (err error) {
	expanded.Statements, err = p.expandScript(ctx, source.store, source.directory, expanded.Args, values)
	expanded.Args = nil
	for _, statement := range expanded.Statements {
		expanded.Args = append(expanded.Args, ExpandedArg{Text: statement.FormatLocation()}, ExpandedArg{Text: statement.Text})
	}
	return err
}

// SetScripts sets SQL and SQLPrelude from a list of at least one script.
func (r *Release) SetScripts(scripts []Artifact) {
	last := len(scripts) - 1
	r.SQL, r.SQLPrelude = &scripts[last], append([]Artifact(nil), scripts[:last]...)
}
