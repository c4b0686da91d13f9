package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"drey/internal/lazyregexp"
	"drey/internal/spec"
)

var invalidNameCharacters = lazyregexp.New(`[^a-z0-9]+`)

type initResult struct {
	// File is the absolute path of the new job file.
	File string `json:"file"`
}

func (a *app) newInitCommand() *cobra.Command {
	return &cobra.Command{
		Use: "init", Short: "Write a starter job file", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if len(a.jobFilePaths) > 1 {
				return usageErrorf("init writes one file, but -f is given %d times", len(a.jobFilePaths))
			}
			path, err := filepath.Abs(a.jobFilePaths[0])
			if err != nil {
				return err
			}
			project := strings.Trim(invalidNameCharacters().ReplaceAllString(strings.ToLower(filepath.Base(filepath.Dir(path))), "-"), "-")
			starter, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s already exists and was not changed; use -f to write another file", a.jobFilePaths[0])
			}
			if err != nil {
				return err
			}
			_, err = starter.Write(spec.NewStarterFile(cmp.Or(project, "flink")))
			if err := errors.Join(err, starter.Close()); err != nil {
				return err
			}
			return a.printResult(initResult{path}, func(w *textWriter, _ initResult) {
				w.printf("Wrote %s. Name your jar or SQL script in it, then run drey up.\n", a.jobFilePaths[0])
			})
		},
	}
}

type importResult struct {
	// Notes lists the options that were ignored or that need an edit.
	Notes []string `json:"notes"`
	// YAML is the text of the job file.
	YAML string `json:"yaml"`
}

func (a *app) newImportCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "import -- flink run ...",
		Short:   "Convert a flink run command line to a job file",
		Long:    "Prints a job file for a flink run command line, including legacy flags. Notes go to standard error.",
		Example: "  FLINK_CONF_DIR=conf/conf-saver drey import -- flink run -d -m yarn-cluster -j app.jar saver > drey.yaml",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			imported, err := spec.Import(args, a.env)
			if err != nil {
				return usageError{err}
			}
			return a.printResult(importResult{append([]string{}, imported.Notes...), string(imported.YAML)}, func(w *textWriter, result importResult) {
				for _, note := range result.Notes {
					a.progress.report("note", note, false)
				}
				w.WriteString(result.YAML)
			})
		},
	}
}
