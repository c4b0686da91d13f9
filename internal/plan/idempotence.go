package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"drey/internal/journal"
	"drey/internal/release"
)

// admitUpOnce is admitUp, except that it ignores a --from, --fresh or --drop-state that was already applied:
// a retried command must not rewind the job a second time.
func (d decision) admitUpOnce() Step {
	if d.repeatsDrops() {
		d.request.DropState = nil
		admitted := d.admitUpOnce()
		admitted.Notice = cmp.Or(admitted.Notice, fmt.Sprintf("this release has already applied the same --drop-state; drey restart %s --drop-state repeats that", d.request.Job))
		return admitted
	}
	if !d.repeatsRestoreOptions() {
		return d.admitUp()
	}
	if !d.Current.IsLive() && !d.isCurrentFinished() {
		// If the job's own state is rejected, the message recommends these flags, so they must apply again.
		if _, prerequisite := d.selectRestoreSource(journal.RestoreOptions{}); prerequisite != nil && prerequisite.Action == ActionReject {
			return d.admitUp()
		} else if prerequisite != nil {
			return *prerequisite
		}
	}
	flag := "--from"
	if d.request.Fresh {
		flag = "--fresh"
	}
	d.request.RestoreOptions = journal.RestoreOptions{DropState: d.request.DropState, KeepState: d.request.KeepState}
	admitted := d.admitUp()
	admitted.Notice = fmt.Sprintf("this release has already started with the same %s; drey restart %s %[1]s repeats that", flag, d.request.Job)
	return admitted
}

// repeatsRestoreOptions reports whether the current run's state descends from the request's --from or --fresh, under the same
// release. A job that finished or that a user stopped takes --fresh as a new request.
func (d decision) repeatsRestoreOptions() bool {
	run, request := d.Current, d.request
	if !request.IsExplicit() || !hasRelease(run, request.Release) || d.wasRestoreUndone() {
		return false
	}
	if d.Next != nil && d.Next.IsExplicit() && !d.Next.SelectsSameState(request.RestoreOptions) {
		return false // Another command is about to replace that state, and the later request wins.
	}
	if request.Fresh && (d.isCurrentFinished() || d.Intent != journal.IntentRun) {
		return false
	}
	return run.EffectiveOptions().SelectsSameState(request.RestoreOptions)
}

// wasRestoreUndone reports whether the current run failed without a snapshot of its own, or restored the wrong one.
func (d decision) wasRestoreUndone() bool {
	return d.Current.RestoreMismatch || hasFailedToStart(d.Current) && d.Current.LastKnownSnapshot == nil
}

// inheritRestoreOptions returns the InheritedOptions of a run of next that continues the current run's state.
func (d decision) inheritRestoreOptions(next release.Release, options journal.RestoreOptions) *journal.RestoreOptions {
	selectsState := func(o journal.RestoreOptions) bool { return o.IsExplicit() || o.FromReference != "" }
	if selectsState(options) || !d.isCurrentRelease(&next) || d.wasRestoreUndone() {
		return nil
	}
	inherited := d.Current.EffectiveOptions()
	if inherited.DropState = nil; !selectsState(inherited) {
		return nil
	}
	return &inherited
}

// listAppliedDrops returns the arguments of --drop-state that were applied under the given release.
func (d decision) listAppliedDrops(next *release.Release) []string {
	if !d.isCurrentRelease(next) {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(d.Current.InheritedDropState, d.Current.DropState))))
}

// repeatsDrops reports whether the request is a retry of one whose --drop-state was applied.
func (d decision) repeatsDrops() bool {
	request := d.request
	isSameStart := !request.IsExplicit() || d.repeatsRestoreOptions()
	return len(request.DropState) > 0 && isSameStart && isSubset(request.DropState, d.listAppliedDrops(request.Release))
}

// resetsOperators reports whether the request needs a new run even of an unchanged release.
func (d decision) resetsOperators() bool {
	return len(d.request.DropState) > 0 && !d.isCurrentFinished()
}

func isSubset(items, all []string) bool {
	return !slices.ContainsFunc(items, func(item string) bool { return !slices.Contains(all, item) })
}

// staysFinished reports whether the request is an up that does not name a finished job. Another run would repeat
// the job's output, and a change to a shared setting or a rotated password does not ask for that.
func (d decision) staysFinished() bool {
	isImplicitUp := d.request.Verb == VerbUp && !d.request.IsNamed && !d.request.IsExplicit()
	return isImplicitUp && d.isCurrentFinished()
}

// normalizeRelease prepares next for comparison with a run's release. A finished run's display name is ignored: its
// default follows a rename, which must not repeat the job's output.
func normalizeRelease(run *journal.Run, next release.Release) release.Release {
	if run.HasOutcome(journal.OutcomeFinished) {
		next.DisplayName = run.Release.DisplayName
	}
	return next
}

func hasRelease(run *journal.Run, expected *release.Release) bool {
	return run != nil && expected != nil && release.Equal(run.Release, normalizeRelease(run, *expected))
}

// describeFinished is empty if the finished job is unchanged.
func (d decision) describeFinished() string {
	changes := release.Changes(d.Current.Release, normalizeRelease(d.Current, *d.request.Release))
	if len(changes) == 0 {
		return ""
	}
	return fmt.Sprintf("finished as run %d, and changed since (%s); drey up %s runs it again",
		d.Current.Number, strings.Join(changes, "; "), d.request.Job)
}
