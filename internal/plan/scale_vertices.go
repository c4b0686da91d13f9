package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"drey/internal/flink/runner"
	"drey/internal/lazyregexp"
	"drey/internal/release"
)

var vertexIDPattern = lazyregexp.New(`^[0-9a-f]{32}$`)

const rechainAdvice = "A non-parallel operator fixes every operator that is chained to it; another parallelism in the job file separates them."

// resolveScale returns the Scale that results from a request. vertices is nil if the job's runner has reported none, and
// the next runner then applies the same rules.
func resolveScale(present, requested release.Scale, vertices []runner.Vertex) (release.Scale, error) {
	if requested.Parallelism > 0 {
		present = release.Scale{Parallelism: requested.Parallelism}
	}
	resolved := release.Scale{Parallelism: present.Parallelism, Vertices: map[string]int{}}
	if vertices == nil {
		maps.Copy(resolved.Vertices, present.Vertices)
		for id, parallelism := range requested.Vertices {
			if !vertexIDPattern().MatchString(id) {
				return resolved, argumentError{fmt.Errorf("--vertex is %q, and this run has not reported its vertices; pass a complete id from Flink's REST API", id)}
			}
			resolved.Vertices[id] = parallelism
		}
		return resolved, nil
	}
	if len(requested.Vertices) == 0 {
		return resolved, checkJobWideScale(requested.Parallelism, vertices)
	}
	byGroup := map[string]int{}
	for _, name := range slices.Sorted(maps.Keys(requested.Vertices)) {
		vertex, err := findVertex(name, vertices)
		if err != nil {
			return resolved, err
		}
		if vertex.IsSingleton && requested.Vertices[name] != vertex.Parallelism {
			return resolved, fmt.Errorf("%s must stay at parallelism %d.\n%s", formatVertex(vertex), vertex.Parallelism, rechainAdvice)
		}
		byGroup[vertex.Group] = max(byGroup[vertex.Group], requested.Vertices[name])
	}
	usesDefault := false
	for _, vertex := range vertices {
		parallelism, isRequested := byGroup[vertex.Group]
		if !isRequested {
			parallelism = present.Vertices[vertex.ID]
		}
		if parallelism > 0 && !vertex.IsSingleton {
			resolved.Vertices[vertex.ID] = parallelism
		}
		usesDefault = usesDefault || parallelism == 0 && followsDefault(vertex)
	}
	// An unused default must not hold slots. A vertex that an upgrade adds then fits into those of the others.
	if !usesDefault && len(resolved.Vertices) > 0 {
		resolved.Parallelism = slices.Max(slices.Collect(maps.Values(resolved.Vertices)))
	}
	return resolved, nil
}

func checkJobWideScale(parallelism int, vertices []runner.Vertex) error {
	canHave := func(vertex runner.Vertex) bool { return followsDefault(vertex) || vertex.Parallelism == parallelism }
	if slices.ContainsFunc(vertices, canHave) {
		return nil
	}
	return errors.New("the program sets the parallelism of every vertex:" + formatVertices(vertices) + "\n" + rechainAdvice +
		" --vertex overrides a parallelism above 1.")
}

// findVertex returns the vertex whose id is name, or else the only group with a vertex whose id starts with it or whose name contains it.
func findVertex(name string, vertices []runner.Vertex) (runner.Vertex, error) {
	var matches []runner.Vertex
	for _, vertex := range vertices {
		if vertex.ID == name {
			return vertex, nil
		}
		if strings.HasPrefix(vertex.ID, name) || strings.Contains(vertex.Name, name) {
			matches = append(matches, vertex)
		}
	}
	switch {
	case len(matches) == 0:
		return runner.Vertex{}, argumentError{fmt.Errorf("--vertex %q matches none of the job's vertices:%s", name, formatVertices(vertices))}
	case slices.ContainsFunc(matches, func(vertex runner.Vertex) bool { return vertex.Group != matches[0].Group }):
		return runner.Vertex{}, argumentError{fmt.Errorf("--vertex %q matches several vertices; pass the id of one:%s", name, formatVertices(matches))}
	}
	return matches[0], nil
}

func followsDefault(vertex runner.Vertex) bool {
	return !vertex.IsSingleton && !vertex.HasOwnParallelism
}

// getOverride returns the parallelism that scale gives vertex, or zero if it keeps the program's.
func getOverride(scale release.Scale, vertex runner.Vertex) int {
	if parallelism := scale.Vertices[vertex.ID]; parallelism > 0 && !vertex.IsSingleton {
		return parallelism
	}
	if followsDefault(vertex) {
		return scale.Parallelism
	}
	return 0
}

// changesParallelism reports whether next may change the parallelism of any of vertices, which run with present.
func changesParallelism(present, next release.Scale, vertices []runner.Vertex) bool {
	if vertices == nil {
		return !present.Equal(next)
	}
	return slices.ContainsFunc(vertices, func(vertex runner.Vertex) bool {
		override := getOverride(next, vertex)
		return override != vertex.Parallelism && override != getOverride(present, vertex)
	})
}

// describeUnscaledVertices lists the vertices that a job-wide request does not apply to, or returns "".
func describeUnscaledVertices(scale release.Scale, vertices []runner.Vertex, requested release.Scale) string {
	unscaled := slices.DeleteFunc(slices.Clone(vertices), func(vertex runner.Vertex) bool { return getOverride(scale, vertex) > 0 })
	if requested.Parallelism == 0 || len(unscaled) == 0 {
		return ""
	}
	return "these vertices keep the parallelism that the program gives them:" + formatVertices(unscaled)
}

func formatVertex(vertex runner.Vertex) string {
	return fmt.Sprintf("vertex %.8s (%s)", vertex.ID, vertex.Name)
}

func formatVertices(vertices []runner.Vertex) string {
	var text strings.Builder
	for _, vertex := range vertices {
		fmt.Fprintf(&text, "\n  %s, now at %d", formatVertex(vertex), vertex.Parallelism)
	}
	return text.String()
}
