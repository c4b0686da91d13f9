package plan

import "drey/internal/journal"

// DecideWithoutFiles is Decide for an observation that has no more than Flink's view of the current run. It reports false
// unless the step depends on no file: the record of a stop, or the ActionJoin of an up that then has nothing to do.
func DecideWithoutFiles(request Request, state journal.State, observed Observation) (_ Step, isDecided bool) {
	job := observed.Current.Job
	isSteady := Classify(state) == LifecycleRunning && state.Standby == nil
	isAlive := job != nil && job.AreAllTasksRunning()
	if request.Accepted || !isSteady || !isAlive {
		return Step{}, false
	}
	step := Decide(request, state, observed)
	if request.Verb == VerbStop {
		return step, step.Action == ActionRecord
	}
	if request.Verb != VerbUp || step.Action != ActionJoin {
		return Step{}, false
	}
	request.Accepted, request.AwaitedRun = true, state.Current.Number
	return step, Decide(request, state, observed).Action == ActionDone
}
