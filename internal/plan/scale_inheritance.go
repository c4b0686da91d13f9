package plan

import (
	"cmp"
	"fmt"

	"drey/internal/journal"
	"drey/internal/release"
)

func (d decision) applyPendingScale(r release.Release) release.Release {
	if !d.PendingScale.IsZero() {
		r.Scale = d.PendingScale
	}
	return r
}

func (d decision) getScaleInForce() release.Scale {
	return d.applyPendingScale(d.Current.Release).Scale
}

// inheritScale returns desired with the job's Scale, unless desired has another Parallelism than the recorded release.
func (d decision) inheritScale(desired release.Release) release.Release {
	isRollingBack := d.RollbackPending && hasFailedToStart(d.Current) && d.PendingScale.IsZero()
	switch {
	case isRollingBack && d.LastGoodRelease.Parallelism == desired.Parallelism:
		desired.Scale = d.LastGoodRelease.Scale
	case d.Current.Release.Parallelism == desired.Parallelism:
		desired.Scale = d.getScaleInForce()
	default:
		desired.Scale = release.Scale{}
	}
	return desired
}

// ExplainParallelism describes which parallelism an up of desired results in, and why. It returns "" for a job without a rescale.
func ExplainParallelism(state journal.State, desired release.Release) string {
	d := decision{State: state}
	if d.Current == nil {
		return ""
	}
	rescaled := d.applyPendingScale(d.Current.Release)
	if next := d.inheritScale(desired); !next.Scale.IsZero() {
		return fmt.Sprintf("keeps %s from a rescale, since the job file's parallelism is still %d", FormatParallelism(next), desired.Parallelism)
	} else if desired.Parallelism != rescaled.Parallelism && !rescaled.Scale.IsZero() {
		return fmt.Sprintf("the job file's parallelism has changed to %d, which replaces %s from a rescale", desired.Parallelism, FormatParallelism(rescaled))
	}
	return ""
}

// isRescaling reports whether the journal's unfinished work is a rescale.
func (d decision) isRescaling() bool {
	run := cmp.Or(d.Next, d.Current)
	return run.Purpose == journal.PurposeRescale && !run.StartVerified
}

// keepParallelism returns the target of a rollback with the parallelism that has last worked.
func (d decision) keepParallelism(target release.Release) release.Release {
	good := cmp.Or(d.LastGoodRelease, &d.Current.Release)
	target.Parallelism, target.Scale = good.Parallelism, good.Scale
	return d.applyPendingScale(target)
}

// isSameDeployment reports whether a and b are the same release at the same parallelism.
func isSameDeployment(a, b *release.Release) bool {
	return isSameRelease(a, b) && a.Scale.Equal(b.Scale)
}

// FormatParallelism describes the parallelism that r requests.
func FormatParallelism(r release.Release) string {
	if len(r.Scale.Vertices) > 0 {
		return fmt.Sprintf("a parallelism of up to %d per vertex", r.CountSlots())
	}
	return fmt.Sprint("parallelism ", r.CountSlots())
}
