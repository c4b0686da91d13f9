package plan

import (
	"fmt"
	"slices"
	"strings"

	"drey/internal/compat"
	"drey/internal/flink/runner"
	"drey/internal/lazyregexp"
	"drey/internal/release"
	"drey/internal/snapshot"
)

// keepAll is the argument of --keep-state that restores by operator id when the old plan is unavailable.
const keepAll = "all"

// The Table planner numbers its operators in their names.
var plannedOperatorName = lazyregexp.New(`\[\d+]`)

// NeedsPreviousPlan reports whether the writer's program must be built again, because an older runner has reported
// a SQL or Table API job without its plan. An unchanged release has the same plan, and needs no comparison.
func NeedsPreviousPlan(writer SnapshotWriter, next release.Release) bool {
	if writer.Graph == nil || writer.Graph.Plan != nil || isSameRelease(&writer.Run.Release, &next) {
		return false
	}
	return slices.ContainsFunc(writer.Graph.Operators, func(o runner.Operator) bool { return plannedOperatorName().MatchString(o.Name) })
}

func (c CompatibilityCheck) hasState() bool { return c.State != nil || c.IsPredicted }

func (c CompatibilityCheck) hasOldPlan() bool { return c.OldGraph != nil && c.OldGraph.Plan != nil }

func (c CompatibilityCheck) comparePlans() compat.PlanResult {
	// An older drey may have started the staged run.
	if !c.hasState() || !c.hasOldPlan() || c.Graph.Plan == nil {
		return compat.PlanResult{}
	}
	hasState := map[string]bool{}
	canMigrate := c.CanMigrate
	if c.State != nil {
		canMigrate = canMigrate || c.State.Backend != snapshot.RocksDBBackend
		for _, stored := range c.State.Operators {
			hasState[stored.ID] = stored.HasState
		}
	}
	createMatcher := func(arguments []string) func(name, id string) bool {
		return func(name, id string) bool {
			return slices.ContainsFunc(arguments, func(argument string) bool { return argument == name || namesOperator(argument, id) })
		}
	}
	return compat.PlanComparison{
		Old: c.OldGraph.Plan, New: c.Graph.Plan,
		HasState: func(id string) bool { return hasState[id] }, AssumesState: c.IsPredicted,
		IsDropped: createMatcher(c.DropState), IsKept: createMatcher(c.KeepState),
		IsRollback:   c.IsRollback,
		CanMigrate:   canMigrate,
		CanToggleTTL: c.Flink.AtLeast("2.2") || c.Flink.AtLeast("2.1") && parseBackend(c.Graph.Backend) == backendRocksDB,
	}.Compare()
}

func (c CompatibilityCheck) listPlanProblems(compared compat.PlanResult) (problems []string) {
	if c.OldPlanFailure != "" && !slices.Contains(c.KeepState, keepAll) {
		problems = append(problems, fmt.Sprintf("an older drey wrote it, and its plan cannot be built again for comparison: %s\n"+
			"  resume the old release once with drey restart, or restore by position with --keep-state %s", c.OldPlanFailure, keepAll))
	}
	for _, change := range compared.Changes {
		if change.Remedy != "" {
			problems = append(problems, change.String())
		}
	}
	return problems
}

func (c CompatibilityCheck) explainUnchecked() string {
	isWriterKnown := c.OldGraph != nil && c.OldPlanFailure == ""
	if c.State == nil || len(c.Graph.Plan) == 0 || isWriterKnown {
		return ""
	}
	return "whether the state means the same to the job's SQL: drey has no plan of the job that wrote it, so operators are matched by id"
}

// argumentError reports a --drop-state, --keep-state or --vertex that matches nothing.
type argumentError struct{ error }

func (c CompatibilityCheck) checkArguments(compared compat.PlanResult) error {
	operators := c.Graph.Operators
	if c.OldGraph != nil {
		operators = slices.Concat(operators, c.OldGraph.Operators)
	}
	names := slices.Clone(compared.Names)
	var ids []string
	for _, operator := range operators {
		ids = append(ids, operator.ID)
		if operator.UID != "" && len(compared.Names) == 0 {
			names = append(names, operator.UID)
		}
	}
	if c.State != nil {
		for _, stored := range c.State.Operators {
			ids = append(ids, stored.ID)
		}
	}
	for _, argument := range c.DropState {
		isOperator := slices.ContainsFunc(ids, func(id string) bool { return namesOperator(argument, id) })
		if !isOperator && !slices.Contains(names, argument) && !c.namesLostState(argument) {
			return describeBadArgument("--drop-state", argument, names)
		}
	}
	for _, argument := range c.KeepState {
		if !slices.Contains(compared.Names, argument) && (argument != keepAll || c.OldPlanFailure == "") {
			return describeBadArgument("--keep-state", argument, compared.Names)
		}
	}
	return nil
}

// namesLostState reports whether an argument is OPERATOR/STATE, for a state or a topic that the operator no longer has.
func (c CompatibilityCheck) namesLostState(argument string) bool {
	for id, state := range c.Graph.State.Operators {
		for i, separator := range argument {
			if separator != '/' || !namesOperator(argument[:i], id) {
				continue
			}
			name := argument[i+1:]
			isRemovedTopic := state.Kafka != nil && !slices.Contains(state.Kafka.Topics, name)
			isRegisteredAgain := c.OldGraph != nil && c.OldGraph.State.Operators[id].Excludes(name) && slices.Contains(state.Stored, name)
			isRemovedState := !slices.Contains(state.Registered, name) && (state.Stored == nil || slices.Contains(state.Stored, name))
			if isRemovedTopic || isRegisteredAgain || isRemovedState {
				return true
			}
		}
	}
	return false
}

func describeBadArgument(flag, argument string, names []string) error {
	const maxListed = 30
	text := fmt.Sprintf("%s %q matches nothing in the job or its state", flag, argument)
	if names = slices.Compact(slices.Sorted(slices.Values(names))); len(names) > maxListed {
		names = append(names[:maxListed], "...")
	}
	if len(names) > 0 {
		text += "; it takes one of: " + strings.Join(names, ", ")
	}
	return argumentError{fmt.Errorf("%s", text)}
}
