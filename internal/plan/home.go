package plan

import (
	"fmt"
	"slices"
	"strings"

	"drey/internal/release"
)

// keepDeployedHome makes an up that names no job request the recorded release from which its own differs only in the files of
// flink.home. Two machines with different homes would otherwise keep upgrading each other's jobs.
func (d *decision) keepDeployedHome() (notice string) {
	request := d.request
	isBareUp := request.Verb == VerbUp && !request.IsNamed
	if !isBareUp || request.Release == nil || request.Retry {
		return ""
	}
	var recorded []*release.Release
	if d.Next != nil {
		recorded = append(recorded, &d.Next.Release)
	}
	if d.Current.IsLive() || d.isCurrentRelease(request.Release) {
		recorded = append(recorded, &d.Current.Release)
	}
	if d.RejectedRelease != nil {
		recorded = append(recorded, d.RejectedRelease)
	}
	index := slices.IndexFunc(recorded, func(other *release.Release) bool { return release.EqualExceptHome(*other, *request.Release) })
	if index < 0 || isSameRelease(recorded[index], request.Release) {
		return ""
	}
	d.request.Release = recorded[index]
	return fmt.Sprintf("this machine's flink.home has other files than the recorded release (%s); drey up %s deploys them",
		strings.Join(release.Changes(*recorded[index], *request.Release), "; "), request.Job)
}
