package yarn

import (
	"context"
	"fmt"
	"io"
	"strings"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/lazyregexp"
)

// findFatalError reads the master's log, since YARN's diagnostics hold only its exit code. It returns "" on any failure.
func (p *Provider) findFatalError(ctx context.Context, id string) string {
	ctx, cancel := context.WithTimeout(ctx, nodeRequestTimeout)
	defer cancel()
	logs, _ := p.ListLogs(ctx, cluster.Instance{ID: id})
	tails := map[string]string{}
	for _, log := range logs {
		if !strings.HasPrefix(log.Name, "jobmanager.") {
			continue
		}
		if content, err := log.Open(ctx, max(0, log.Size-flink.LogTailSize)); err == nil {
			tail, _ := io.ReadAll(io.LimitReader(content, flink.LogTailSize))
			tails[log.Name] = string(tail)
			content.Close()
		}
	}
	return flink.FindFatalError(tails["jobmanager.log"], tails["jobmanager.out"]+tails["jobmanager.err"])
}

var (
	exitCodePattern = lazyregexp.New(`exited with +exitCode: (-?\d+)`)
	// boilerplatePattern matches the lines that YARN and a healthy JVM print around the cause of a container's exit.
	boilerplatePattern = lazyregexp.New(`^$|^(SLF4J|WARNING|Container id|Exit code|Last \d+ bytes|\. Failing)|` +
		`Exception from container-launch|Container exited with|killed on request|exited with +exitCode`)
)

// describeOutcome summarizes in one line why an application terminated. ListLogs has YARN's complete diagnostics.
func describeOutcome(app application) string {
	summary := fmt.Sprintf("%s ended as %s", app.ID, app.FinalStatus)
	if match := exitCodePattern().FindStringSubmatch(app.Diagnostics); match != nil {
		summary += ": its JobManager exited with code " + match[1]
	}
	for line := range strings.Lines(app.Diagnostics) {
		line, _, _ = strings.Cut(line, "For more detailed")
		if line = strings.TrimSpace(line); !boilerplatePattern().MatchString(line) {
			return fmt.Sprintf("%s: %.400s", summary, strings.TrimPrefix(line, "Failing this attempt.Diagnostics: "))
		}
	}
	return summary
}
