package release

import (
	"cmp"
	"maps"
)

// MaxParallelism is Flink's upper limit.
const MaxParallelism = 1 << 15

// Scale overrides the parallelism of a job after its main() has built it at Release.Parallelism, so that its chains and
// operator ids stay the same. The zero Scale overrides nothing.
type Scale struct {
	// Parallelism applies to every vertex that has the job's default parallelism.
	Parallelism int `json:"parallelism,omitempty"`
	// Vertices holds the parallelism of single vertices by Flink's vertex id, and takes precedence.
	Vertices map[string]int `json:"vertices,omitempty"`
}

// NewScale returns the Scale that sets the parallelism of one vertex, or the job-wide one if vertex is empty.
func NewScale(vertex string, parallelism int) Scale {
	if vertex == "" {
		return Scale{Parallelism: parallelism}
	}
	return Scale{Vertices: map[string]int{vertex: parallelism}}
}

// IsZero reports whether s overrides nothing.
func (s Scale) IsZero() bool { return s.Parallelism == 0 && len(s.Vertices) == 0 }

// Equal reports whether both hold the same values.
func (s Scale) Equal(other Scale) bool {
	return s.Parallelism == other.Parallelism && maps.Equal(s.Vertices, other.Vertices)
}

// CountSlots returns the highest parallelism that r requests. A program may set a higher one itself.
func (r Release) CountSlots() int {
	count := cmp.Or(r.Scale.Parallelism, r.Parallelism)
	for _, parallelism := range r.Scale.Vertices {
		count = max(count, parallelism)
	}
	return count
}

// GetBuildSettings returns the parallelism that r's program is built with, and the Scale that is applied to its graph afterwards.
// The operators of a pipeline store their parallelism, so it is built at the highest that r requests. Its uids do not depend on that.
func (r Release) GetBuildSettings() (parallelism int, applied Scale) {
	if r.Kind() == KindPipeline {
		return r.CountSlots(), Scale{}
	}
	return r.Parallelism, r.Scale
}

// EqualExceptParallelism reports whether a and b are the same release, which a rollback does not alternate between.
func EqualExceptParallelism(a, b Release) bool {
	a.Parallelism = b.Parallelism
	return Equal(a, b)
}
