package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"drey/internal/observe"
	"drey/internal/query"
	"drey/internal/snapshot"
)

// maxPrintedFiles truncates a list of files, since a snapshot may have a hundred thousand.
const maxPrintedFiles = 10

type inspectResult struct {
	*snapshot.Inspection
	// Damage describes how the metadata differs from its recorded checksum.
	Damage string `json:"damage,omitempty"`
}

func (a *app) newInspectCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "inspect PATH",
		Short: "Show the contents of a checkpoint or savepoint",
		Long: "Shows a snapshot's operators, their states, Kafka offsets and files. It needs no job file and no Java.\n" +
			"PATH is the snapshot's directory or its _metadata file. Without a scheme, it is a local path.",
		Args: cobra.ExactArgs(1),
	}
	allFiles := command.Flags().Bool("files", false, fmt.Sprintf("list every file, not only the first %d", maxPrintedFiles))
	command.RunE = a.withSnapshotReader(func(ctx context.Context, r snapshotReader, argument string) error {
		path, err := r.resolvePath(argument)
		if err != nil {
			return err
		}
		inspection, err := snapshot.Inspect(ctx, r.store, path)
		if err != nil {
			return r.explainNotFound(ctx, path, err)
		}
		damage, err := observe.FindDamage(ctx, r.store, path)
		if err != nil {
			return r.explainNotFound(ctx, path, err)
		}
		return a.printResult(inspectResult{inspection, damage}, func(w *textWriter, result inspectResult) {
			w.printSummary(result.Inspection, result.Damage)
			w.printOperators(result.Operators)
			w.printOffsets(result.Operators)
			w.printFiles(result.Inspection, *allFiles)
		})
	})
	return command
}

func (w *textWriter) printSummary(s *snapshot.Inspection, damage string) {
	backend := string(s.Backend)
	if s.Backend == snapshot.NoBackend {
		backend = ""
	}
	if s.Changelog {
		backend += ", with a changelog"
	}
	kind := string(s.Kind)
	if s.Kind == snapshot.UnknownKind {
		kind = "not recorded"
	}
	if s.Format != "" {
		kind += ", " + strings.ToLower(string(s.Format))
	}
	if s.InFlight {
		kind += ", unaligned"
	}
	integrity := "yes"
	switch {
	case damage != "":
		integrity = "NO: " + damage
	case s.MissingFiles == nil:
		integrity = "unknown"
	case *s.MissingFiles > 0:
		integrity = fmt.Sprintf("NO: %d of %s missing or truncated", *s.MissingFiles, formatFileCount(s.FileCount))
	}
	w.printFields(
		"path", s.Path, "kind", kind, "id", fmt.Sprint(s.ID), "written", formatTimestamp(s.Time), "metadata version", fmt.Sprint(s.Version),
		"keyed state", backend, "size", formatSize(s.Size), "intact", integrity, "warning", s.Warning,
	)
}

func (w *textWriter) printOperators(operators []snapshot.Operator) {
	table := [][]string{{"OPERATOR", "UID", "NAME", "PARALLELISM", "MAX", "SIZE"}}
	states := [][]string{{"OPERATOR", "STATE", "SIZE", "NAME"}}
	for _, o := range operators {
		sizeText := formatSize(o.Size)
		if o.Finished {
			sizeText = "finished"
		} else if !o.HasState {
			sizeText = "no state"
		}
		table = append(table, []string{o.ID, o.UID, truncateName(o.Name), formatNonZero(o.Parallelism), formatNonZero(o.MaxParallelism), sizeText})
		for _, state := range o.States {
			if state.Kind == snapshot.KeyedState {
				state.Name = strings.Join(o.KeyedStates, ", ")
			}
			states = append(states, []string{cmp.Or(o.UID, o.ID), string(state.Kind), formatSize(state.Size), state.Name})
		}
	}
	w.printSection(table)
	w.printSection(states)
}

func (w *textWriter) printOffsets(operators []snapshot.Operator) {
	table := [][]string{{"OPERATOR", "KAFKA TOPIC", "PARTITION", "NEXT OFFSET"}}
	for _, o := range operators {
		for _, offset := range o.Offsets {
			next := fmt.Sprint(offset.Offset)
			if offset.Offset < 0 {
				next = "not started"
			}
			table = append(table, []string{cmp.Or(o.UID, o.ID), offset.Topic, fmt.Sprint(offset.Partition), next})
		}
	}
	w.printSection(table)
}

// printFiles puts the files that have a problem first.
func (w *textWriter) printFiles(s *snapshot.Inspection, all bool) {
	limit := maxPrintedFiles
	if all {
		limit = len(s.Files)
	}
	table := [][]string{{"SIZE", "FILE", ""}}
	hasProblem := map[string]bool{}
	for _, problem := range s.Problems[:min(limit, len(s.Problems))] {
		hasProblem[problem.Path] = true
		table = append(table, []string{formatSize(problem.ExpectedSize), problem.Path, strings.TrimPrefix(problem.String(), problem.Path+" ")})
	}
	for _, file := range s.Files {
		if len(table) <= limit && !hasProblem[file.Path] {
			table = append(table, []string{formatSize(file.Size), file.Path, ""})
		}
	}
	w.printSection(table)
	if omittedCount := len(s.Files) - limit; omittedCount > 0 {
		w.printf("and %s more; --files lists them\n", humanize.Comma(int64(omittedCount)))
	}
}

func (a *app) newVerifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify JOB|PATH",
		Short: "Check that a snapshot has all its files",
		Long: "Checks that every file of a snapshot exists and is not truncated, and lists those that fail.\n" +
			"It also compares the metadata with the checksum that drey recorded.\n" +
			"JOB selects the snapshot that the job would resume from. Write ./NAME for a directory with the same name as a job.",
		Args: cobra.ExactArgs(1),
		RunE: a.withSnapshotReader(func(ctx context.Context, r snapshotReader, argument string) error {
			verification, err := r.verifySnapshot(ctx, argument)
			if err != nil {
				return err
			}
			err = a.printResult(verification, (*textWriter).printVerification)
			if verification.Damage != "" {
				return errors.Join(err, errors.New(verification.Damage))
			}
			if !verification.IsIntact {
				return errors.Join(err, fmt.Errorf("%s is not intact: %d of %s missing or truncated", verification.Path, len(verification.Problems), formatFileCount(verification.Files)))
			}
			return err
		}),
	}
}

func (r snapshotReader) verifySnapshot(ctx context.Context, argument string) (query.Verification, error) {
	var unknownJobErr error
	if r.project != nil && !strings.ContainsAny(argument, "/:") {
		if err := r.project.LoadNames(ctx); err != nil {
			return query.Verification{}, err
		}
		if _, unknownJobErr = r.project.resolveJobNames(ctx, []string{argument}); unknownJobErr == nil {
			return query.VerifyJob(ctx, r.project.Project, argument)
		}
	}
	path, err := r.resolvePath(argument)
	if err != nil {
		return query.Verification{}, err
	}
	if unknownJobErr != nil {
		if _, err := r.store.Stat(ctx, path); errors.Is(err, fs.ErrNotExist) {
			return query.Verification{}, unknownJobErr
		}
	}
	verification, err := query.Verify(ctx, r.store, path)
	return verification, r.explainNotFound(ctx, path, err)
}

func (w *textWriter) printVerification(verification query.Verification) {
	if verification.IsIntact {
		// Size includes the metadata file, and Files does not.
		w.printf("%s is intact: %s in %s\n", verification.Path, formatSize(verification.Size), formatFileCount(verification.Files+1))
		return
	}
	for _, problem := range verification.Problems {
		w.printf("%s\n", problem)
	}
}
