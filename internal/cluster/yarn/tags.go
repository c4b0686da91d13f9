package yarn

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/process"
	"drey/internal/lazyregexp"
	"drey/internal/storage"
)

const (
	projectTag = "drey-project:"
	clusterTag = "drey-cluster:"
	runTag     = "drey-run:"
	// tlsTag marks a JobManager that serves https, which YARN does not report.
	tlsTag = "drey-rest:https"
)

// applicationTags are the values of drey's tags on an application. A session has no run.
type applicationTags struct {
	project, cluster string
	run              flink.JobID
	tls              bool
}

// getProjectMarker distinguishes projects of the same name that keep their state in different directories, buckets or file
// systems. It omits the default file system, whose name differs from one machine's configuration to another's.
func (p *Provider) getProjectMarker() string {
	scheme, authority, dir := storage.Split(p.projectDir)
	defaultScheme, defaultAuthority, _ := storage.Split(p.conf.DefaultFS())
	if scheme == defaultScheme && authority == defaultAuthority {
		return p.formatMarker(dir)
	}
	return p.formatMarker(authority + dir)
}

func (p *Provider) formatMarker(dir string) string {
	sum := sha256.Sum256([]byte(dir))
	return fmt.Sprintf("%.60s-%x", escapeTag(p.project), sum[:6])
}

// trimMarkerHash returns the part of a project's marker that is independent of its state directory.
func trimMarkerHash(marker string) string { return marker[:strings.LastIndex(marker, "-")+1] }

var validTag = lazyregexp.New(`^[ -+\--~]{1,100}$`)

// buildTags returns drey's tags and the user's, within YARN's default limits.
func (p *Provider) buildTags(request cluster.Request) ([]string, error) {
	const maxTagCount = 10
	all := []string{projectTag + p.getProjectMarker(), clusterTag + escapeTag(request.Name)}
	if request.Mode == cluster.Application {
		all = append(all, runTag+string(request.JobID))
	}
	if process.ServesTLS(request.Config) {
		all = append(all, tlsTag)
	}
	ownTagCount := len(all)
	all = append(all, request.Tags...)
	for tag := range strings.SplitSeq(request.Config["yarn.tags"], ",") {
		if tag = strings.TrimSpace(tag); tag != "" && !slices.Contains(all, tag) {
			all = append(all, tag)
		}
	}
	if len(all) > maxTagCount {
		return nil, fmt.Errorf("YARN accepts %d tags and drey needs %d of them: set at most %d", maxTagCount, ownTagCount, maxTagCount-ownTagCount)
	}
	for i, tag := range all {
		if !validTag().MatchString(tag) || i >= ownTagCount && parseTags(strings.ToLower(tag)) != (applicationTags{}) {
			return nil, fmt.Errorf("YARN does not accept the tag %q: use up to 100 ASCII characters, with no comma and no drey- in front", tag)
		}
	}
	return all, nil
}

func parseTags(joined string) applicationTags {
	var parsed applicationTags
	for tag := range strings.SplitSeq(joined, ",") {
		parsed.tls = parsed.tls || tag == tlsTag
		switch kind, value, _ := strings.Cut(tag, ":"); kind + ":" {
		case projectTag:
			parsed.project = value
		case clusterTag:
			parsed.cluster, _ = url.PathUnescape(value) // only escapeTag writes these
		case runTag:
			parsed.run = flink.JobID(value)
		}
	}
	return parsed
}

var invalidTagCharacters = lazyregexp.New(`[^a-z0-9._-]`)

// escapeTag percent-encodes name, since YARN accepts only ASCII tags and converts them to lower case.
func escapeTag(name string) string {
	return invalidTagCharacters().ReplaceAllStringFunc(name, func(character string) string {
		return strings.ReplaceAll(fmt.Sprintf(" % x", character), " ", "%")
	})
}
