package compat

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"drey/internal/flink/runner"
	"drey/internal/snapshot"
)

// StateFinding is a reason why an operator cannot restore its stored state unchanged.
type StateFinding struct {
	// State is set if only that state is lost, which --drop-state OPERATOR/STATE accepts.
	// Otherwise the operator must be reset.
	State   string
	Message string
}

// StateReports are the runner's reports on the new job and on the run that wrote the snapshot.
type StateReports struct {
	New runner.StateReport
	// Previous is zero if that run is unknown.
	Previous runner.StateReport
}

// CheckOperator returns every finding for the operator with operatorID, which is to restore stored.
func (r StateReports) CheckOperator(operatorID string, stored snapshot.Operator) []StateFinding {
	current, previous := r.New.Operators[operatorID], r.Previous.Operators[stored.ID]
	findings := checkTopics(current.Kafka, previous.Kafka, stored.Offsets, r.New.HasBaseline)
	for _, conflict := range current.Conflicts {
		subject := "its key"
		if conflict.State != "" {
			subject = fmt.Sprintf("state %q", conflict.State)
		}
		findings = append(findings, StateFinding{Message: subject + " is incompatible: " + conflict.Detail})
	}
	return append(findings, checkNames(current, previous)...)
}

// checkNames compares the stored names with the registered ones. Flink copies an unregistered state into every later
// snapshot, so its loss is accepted only once, and registering its name again restores outdated values.
func checkNames(current, previous runner.OperatorState) (findings []StateFinding) {
	hint := ""
	if added := subtractNames(current.Registered, current.Stored); len(added) > 0 {
		hint = fmt.Sprintf(", and %s would start empty", quoteNames(added))
	}
	for _, name := range current.Stored {
		wasUnregistered := previous.Excludes(name)
		switch isRegistered := slices.Contains(current.Registered, name); {
		case isRegistered && wasUnregistered:
			findings = append(findings, StateFinding{name, fmt.Sprintf("state %q is registered again, and would resume with the outdated values "+
				"that it had when an earlier release dropped it", name)})
		case !isRegistered && !wasUnregistered && current.IsComplete:
			findings = append(findings, StateFinding{name, fmt.Sprintf("state %q is no longer registered%s", name, hint)})
		}
	}
	return findings
}

// IsAccepted reports whether one of dropState is OPERATOR/STATE for this finding. matchesOperator tests OPERATOR.
func (f StateFinding) IsAccepted(dropState []string, matchesOperator func(string) bool) bool {
	return f.State != "" && slices.ContainsFunc(dropState, func(argument string) bool {
		operator, hasState := strings.CutSuffix(argument, "/"+f.State)
		return hasState && matchesOperator(operator)
	})
}

// FormatError returns the finding with its next step. handle is the operator's name in --drop-state.
func (f StateFinding) FormatError(operatorName, handle string) string {
	if f.State == "" {
		return fmt.Sprintf("%s: %s; revert that, or reset the operator with --drop-state %s", operatorName, f.Message, handle)
	}
	argument := handle + "/" + f.State
	if strings.ContainsAny(argument, " \t\"'`$&|;<>()*?[]{}!#~\\") {
		argument = "'" + strings.ReplaceAll(argument, "'", `'\''`) + "'"
	}
	return fmt.Sprintf("%s: %s; revert that, or accept it for this state alone with --drop-state %s", operatorName, f.Message, argument)
}

// ListUnchecked returns what the report on graph leaves open until the job runs.
func ListUnchecked(graph runner.Graph) []string {
	unchecked := slices.Clone(graph.State.Unchecked)
	for _, operator := range graph.Operators {
		state := graph.State.Operators[operator.ID]
		if names := listUnverified(state); len(names) > 0 {
			unchecked = append(unchecked, fmt.Sprintf("whether %s still registers %s, which its bytecode does not show",
				formatOperator(operator), quoteNames(names)))
		}
		if _, err := compilePattern(state.Kafka); err != nil && graph.State.HasBaseline {
			unchecked = append(unchecked, fmt.Sprintf("whether the topic pattern of %s matches its stored offsets: %v", formatOperator(operator), err))
		}
	}
	return unchecked
}

// HasUnverifiedState reports whether DetectRenames can find anything for report.
func HasUnverifiedState(report runner.StateReport) bool {
	for _, state := range report.Operators {
		if len(listUnverified(state)) > 0 {
			return true
		}
	}
	return false
}

// DetectRenames returns a warning for each operator of graph that has, in a checkpoint of its own run, a new state
// beside one that it may no longer register. The checkpoint's contents must have been read.
func DetectRenames(graph runner.Graph, checkpoint *snapshot.Metadata) (warnings []string) {
	for _, operator := range graph.Operators {
		state := graph.State.Operators[operator.ID]
		unverified := listUnverified(state)
		index := slices.IndexFunc(checkpoint.Operators, func(stored snapshot.Operator) bool { return stored.ID == operator.ID })
		if index < 0 || len(unverified) == 0 {
			continue
		}
		names := slices.Clone(checkpoint.Operators[index].KeyedStates)
		for _, stored := range checkpoint.Operators[index].States {
			if stored.Name != "" {
				names = append(names, stored.Name)
			}
		}
		// A state that --drop-state has removed with its operator is not in the checkpoint.
		unverified = subtractNames(unverified, subtractNames(unverified, names))
		if added := subtractNames(names, state.Stored); len(added) > 0 && len(unverified) > 0 {
			warnings = append(warnings, fmt.Sprintf("%s started %s empty, and may no longer register %s",
				formatOperator(operator), quoteNames(added), quoteNames(unverified)))
		}
	}
	return warnings
}

// listUnverified returns the stored states that are neither known to be registered nor known not to be.
func listUnverified(state runner.OperatorState) []string {
	if state.IsComplete {
		return nil
	}
	return subtractNames(state.Stored, state.Registered)
}

func subtractNames(names, excluded []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(excluded, name) })
}

func quoteNames(names []string) string {
	return strings.Join(mapItems(names, strconv.Quote), ", ")
}

func formatOperator(operator runner.Operator) string {
	if operator.UID != "" {
		return fmt.Sprintf("operator %q", operator.UID)
	}
	return fmt.Sprintf("operator %s (%s)", operator.ID, operator.Name)
}
