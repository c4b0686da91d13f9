package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"drey/internal/compat"
	"drey/internal/flink"
	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/snapshot"
	"drey/internal/storage"
)

// RequiredRetention is the policy under which checkpoints outlive a cancel and a failure.
const RequiredRetention = "RETAIN_ON_CANCELLATION"

// minFlinkByMetadataVersion is the first Flink that reads each newer version of _metadata.
var minFlinkByMetadataVersion = map[int]flink.Version{5: "2.0", 6: "2.1"}

// CheckGraph rejects a job whose code overrides the checkpoint settings that drey relies on.
func CheckGraph(graph runner.Graph, directory journal.JobDirectory) error {
	switch {
	case graph.Batch:
		return nil
	case graph.CheckpointMillis == 0:
		return errors.New("the job's code turns checkpoints off, so it could not be resumed; remove that")
	case graph.CheckpointDir == "" || storage.Clean(graph.CheckpointDir) != directory.Checkpoints():
		return fmt.Errorf("the job's code keeps checkpoints in %s, where drey would not find them; "+
			"remove its checkpoint storage or directory, and drey supplies %s", cmp.Or(graph.CheckpointDir, "memory"), directory.Checkpoints())
	case graph.Retention != RequiredRetention:
		return fmt.Errorf("the job's code sets checkpoint retention to %s, so Flink would delete what drey resumes from; "+
			"remove that, or use %s", graph.Retention, RequiredRetention)
	}
	return nil
}

// CompatibilityCheck holds the inputs for checking whether a job can restore a state.
type CompatibilityCheck struct {
	Graph runner.Graph
	Flink flink.Version
	// State is nil if there is none. WrittenBy is empty if no run of the job wrote it.
	State     *snapshot.Metadata
	WrittenBy flink.Version
	// Unreadable is set for a state in a format that drey does not know.
	Unreadable error
	// OldGraph is the graph of the run that wrote the state, if that is known.
	OldGraph *runner.Graph
	// OldPlanFailure is why OldGraph lacks the plan that it needs.
	OldPlanFailure string
	// IsPredicted: the state is yet to be written, and no checkpoint of the same run stands in for it.
	IsPredicted bool
	// IsRollback: the state is that of a release whose start was never verified.
	IsRollback bool
	// Converts: the state will pass through a canonical savepoint first. CanMigrate: it can be made to.
	Converts, CanMigrate bool
	DropState, KeepState []string
}

// CompatibilityResult is the result of CompatibilityCheck.Run.
type CompatibilityResult struct {
	// Changes lists the stateful operators of a SQL or Table API job.
	Changes []compat.Change
	Edits   []runner.StateEdit
	// HasMigration: an aggregate's state is to be rewritten.
	HasMigration bool
	// Unchecked explains why the meaning of the state was not compared.
	Unchecked string
}

// Run returns how the state is to be restored, or every reason why the job is incompatible with it.
func (c CompatibilityCheck) Run() (CompatibilityResult, error) {
	if c.Unreadable != nil {
		return CompatibilityResult{}, fmt.Errorf("the job cannot be checked against its state: %w", c.Unreadable)
	}
	var problems []string
	if c.WrittenBy != "" && !c.Flink.AtLeast(c.WrittenBy) {
		problems = append(problems, fmt.Sprintf("Flink %s wrote the state, and Flink %s would be a downgrade", c.WrittenBy, c.Flink))
	} else if c.State != nil && !c.Flink.AtLeast(minFlinkByMetadataVersion[c.State.Version]) {
		problems = append(problems, fmt.Sprintf("the state needs Flink %s or later, and Flink %s would be a downgrade", minFlinkByMetadataVersion[c.State.Version], c.Flink))
	}
	compared := c.comparePlans()
	result := CompatibilityResult{Changes: compared.Changes, Unchecked: c.explainUnchecked()}
	result.HasMigration = slices.ContainsFunc(compared.Restores, func(edit runner.StateEdit) bool { return edit.Migration != nil })
	if err := c.checkArguments(compared); err != nil {
		return result, err
	}
	problems = append(problems, c.listPlanProblems(compared)...)
	if c.State != nil {
		if problem := c.checkBackend(); problem != "" {
			problems = append(problems, problem)
		}
		var operatorProblems []string
		result.Edits, operatorProblems = c.assignState(compared)
		problems = append(problems, operatorProblems...)
	}
	if len(problems) > 0 {
		return result, errors.New("the job is incompatible with its state:\n  " + strings.ReplaceAll(strings.Join(problems, "\n"), "\n", "\n  "))
	}
	return result, nil
}

// assignState gives each stored operator's state to its successor: by meaning within a plan, and otherwise by id.
func (c CompatibilityCheck) assignState(compared compat.PlanResult) (edits []runner.StateEdit, problems []string) {
	operators, storedByID := map[string]runner.Operator{}, map[string]snapshot.Operator{}
	for _, operator := range c.Graph.Operators {
		operators[operator.ID], operators[operator.Alias] = operator, operator
	}
	for _, stored := range c.State.Operators {
		storedByID[stored.ID] = stored
	}
	for _, restore := range compared.Restores {
		source, hasSource := storedByID[restore.From]
		if hasSource && source.HasState {
			problems = append(problems, c.checkSuccessor(operators[restore.Operator], source)...)
		}
		delete(operators, restore.Operator)
		isInPlace := restore.From == restore.Operator && restore.Migration == nil
		if _, isOccupied := storedByID[restore.Operator]; !isInPlace && (isOccupied || source.HasState) {
			edits = append(edits, restore)
		}
	}
	for _, stored := range c.State.Operators {
		operator, kept := operators[stored.ID]
		name, argument := c.identifyOperator(stored)
		switch {
		case slices.Contains(compared.OldIDs, stored.ID):
			if kept {
				edits = append(edits, runner.StateEdit{Operator: stored.ID}) // An unrelated operator now has that id.
			}
		case !kept && !stored.HasState:
		case !kept && c.mayDrop(stored):
		case !kept:
			problems = append(problems, fmt.Sprintf("the state of %s would be dropped; restore its uid, or accept the loss with --drop-state %s", name, argument))
		case c.mayDrop(stored):
			edits = append(edits, runner.StateEdit{Operator: stored.ID})
		default:
			problems = append(problems, c.checkSuccessor(operator, stored)...)
		}
	}
	return edits, problems
}

// checkSuccessor returns what prevents operator from restoring stored: its serializers, state names, Kafka topics or parallelism.
func (c CompatibilityCheck) checkSuccessor(operator runner.Operator, stored snapshot.Operator) (problems []string) {
	name, argument := c.identifyOperator(stored)
	reports := compat.StateReports{New: c.Graph.State}
	if c.OldGraph != nil {
		reports.Previous = c.OldGraph.State
	}
	matchesOperator := func(argument string) bool { return namesOperator(argument, stored.ID) }
	for _, finding := range reports.CheckOperator(operator.ID, stored) {
		if !finding.IsAccepted(c.DropState, matchesOperator) {
			problems = append(problems, finding.FormatError(name, argument))
		}
	}
	switch {
	case operator.Parallelism > stored.MaxParallelism:
		problems = append(problems, fmt.Sprintf("%s would run at parallelism %d, above its stored maximum of %d", name, operator.Parallelism, stored.MaxParallelism))
	case operator.Name == "compact-operator" && operator.Parallelism > stored.Parallelism:
		// Flink's operator fails on a subtask that restores no state.
		problems = append(problems, fmt.Sprintf("%s cannot raise its parallelism from %d to %d; give the table with 'auto-compaction' "+
			"the option 'sink.parallelism' = '%[2]d'", name, stored.Parallelism, operator.Parallelism))
	case operator.MaxParallelism > 0 && operator.MaxParallelism != stored.MaxParallelism:
		problems = append(problems, fmt.Sprintf("%s sets its maximum parallelism to %d, and its state has %d", name, operator.MaxParallelism, stored.MaxParallelism))
	}
	return problems
}

// identifyOperator returns the display name of a stored operator, and the --drop-state argument that selects it.
func (c CompatibilityCheck) identifyOperator(stored snapshot.Operator) (name, argument string) {
	if c.OldGraph != nil {
		if at := slices.IndexFunc(c.OldGraph.Operators, func(o runner.Operator) bool { return o.ID == stored.ID }); at >= 0 {
			stored.UID, stored.Name = c.OldGraph.Operators[at].UID, c.OldGraph.Operators[at].Name
		}
	}
	name, argument = "operator "+stored.ID, stored.ID
	if stored.UID != "" {
		name = fmt.Sprintf("operator %q", stored.UID)
		if !strings.ContainsAny(stored.UID, " \t\"'`$&|;<>()*?[]{}!#~\\") {
			argument = stored.UID
		}
	}
	if stored.Name != "" && stored.Name != stored.UID {
		name += fmt.Sprintf(" (%s)", stored.Name)
	}
	return name, argument
}

func (c CompatibilityCheck) mayDrop(stored snapshot.Operator) bool {
	return slices.ContainsFunc(c.DropState, func(argument string) bool { return namesOperator(argument, stored.ID) })
}

// namesOperator reports whether an argument is an operator's id or uid.
func namesOperator(argument, id string) bool {
	return argument == id || snapshot.OperatorID(argument) == id
}

func (c CompatibilityCheck) checkBackend() string {
	desired := parseBackend(c.Graph.Backend)
	if c.Converts || desired == backendOther {
		return ""
	}
	leavesHeap := c.State.Backend == snapshot.HeapBackend && desired != backendHeap
	if leavesHeap || c.State.Backend == snapshot.RocksDBBackend && desired == backendHeap {
		return fmt.Sprintf("the %s backend cannot load %s state; change the backend while the job runs, or after drey stop", desired, c.State.Backend)
	}
	return ""
}

type backend string

const (
	backendHeap    backend = "heap"
	backendRocksDB backend = "rocksdb"
	backendForSt   backend = "forst"
	backendOther   backend = "other"
)

// parseBackend takes a short name or a class name.
func parseBackend(name string) backend {
	switch name = strings.ToLower(name); {
	case strings.Contains(name, "forst"):
		return backendForSt
	case strings.Contains(name, "rocksdb"):
		return backendRocksDB
	case strings.Contains(name, "hashmap"), name == "filesystem", name == "jobmanager":
		return backendHeap
	}
	return backendOther
}
