package differential

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"drey/test/harness"
	"drey/test/wait"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first case")
	caseCount = flag.Uint64("cases", 7, "how many cases to run")
)

const (
	exitRejected  = 3
	resultTimeout = 30 * time.Second
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestAcceptedEditMatchesRunWithEmptyState(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*caseCount; seed++ {
		generated := generateCase(seed)
		t.Run(fmt.Sprintf("%d/%s/%s", seed, generated.edit.name, generated.before.queries[0].kind), func(t *testing.T) {
			t.Parallel()
			runCase(t, harness.New(t), generated)
		})
	}
}

var dropStatePattern = regexp.MustCompile(`accept that with --drop-state (\S+/[\w-]+);`)

func runCase(t *testing.T, p *harness.Project, generated testCase) {
	session := harness.NewRemoteCluster(p.UseSharedSession("job", "reference").URL)
	writeJobs := func(s script) {
		t.Log(s.format(false))
		p.WriteFile("job.sql", s.format(false))
		newJob := func(name string, parallelism int) harness.Map {
			return harness.Map{
				"sql": name + ".sql", "args": []string{"dir=" + p.Path(name)}, "display-name": p.Name + " " + name,
				"parallelism": parallelism, "checkpoint-interval": "500ms",
			}
		}
		p.WriteJobs(session, harness.Map{"job": newJob("job", s.parallelism), "reference": newJob("reference", 1)})
	}
	addInput := func(name, rows string) {
		p.WriteFile("pending", rows)
		harness.Check(t, os.Rename(p.Path("pending"), p.Path("job", name)))
	}
	firstOrders, secondOrders := generateOrders()
	p.WriteFile("reference.sql", generated.reference.format(true))
	p.WriteFile("reference/orders/all.csv", firstOrders+secondOrders)
	p.WriteFile("reference/customers/all.csv", firstCustomers+secondCustomers)
	p.WriteFile("job/orders/first.csv", firstOrders)
	p.WriteFile("job/customers/first.csv", firstCustomers)
	writeJobs(generated.before)
	p.Run("up", "job")
	p.WaitUntil("the first half", func() bool { return len(readResult(p, "job/progress", "")) == firstHalfRows })

	writeJobs(generated.after)
	upgrade := p.Start("up", "job").WaitForExit()
	switch outcome := generated.edit.outcome; {
	case outcome == rejectedOrCorrect && upgrade.ExitCode == exitRejected:
		if status := p.GetStatus("job"); status.Run != 1 || status.State != "running" {
			t.Errorf("after the rejection run %d is %s, expected run 1 to be running", status.Run, status.State)
		}
		return
	case outcome == needsDropState:
		dropStateMatch := dropStatePattern.FindStringSubmatch(upgrade.Stderr)
		if upgrade.ExitCode != exitRejected || dropStateMatch == nil {
			t.Fatalf("exit code %d, expected %d and a flag that accepts the new column", upgrade.ExitCode, exitRejected)
		}
		p.Run("up", "job", "--drop-state", dropStateMatch[1])
	case upgrade.ExitCode != 0:
		t.Fatalf("exit code %d, expected 0", upgrade.ExitCode)
	}
	addInput("orders/second.csv", secondOrders)
	addInput("customers/second.csv", secondCustomers)

	p.Run("up", "reference")
	p.WaitForState("reference", "finished")
	diffResults := func() (differences string) {
		for _, q := range generated.after.queries {
			expected := readResult(p, "reference/"+q.sink, q.tag)
			if len(expected) == 0 {
				t.Fatalf("the reference job wrote no rows into %s", q.sink)
			}
			differences += cmp.Diff(expected, readResult(p, "job/"+q.sink, q.tag))
		}
		return differences
	}
	p.WaitUntil("the second half", func() bool { return len(readResult(p, "job/progress", "")) == rowCount+1 })
	if wait.Until(t.Context(), resultTimeout, 100*time.Millisecond, func() bool { return diffResults() == "" }) != nil {
		t.Errorf("the result differs from the reference job's (-expected +actual):\n%s", diffResults())
	}
}

// readResult applies a sink's changelog. With a tag, it returns only the lines that have it, and ignores retractions
// of lines that the old release wrote in another form.
func readResult(p *harness.Project, directory, tag string) []string {
	counts := map[string]int{}
	for _, part := range harness.Must(fs.Glob(os.DirFS(p.Dir), directory+"/part-*"))(p.T) {
		for line := range strings.Lines(p.ReadFile(part)) {
			var event struct{ Before, After *struct{ Line string } }
			harness.Check(p.T, json.Unmarshal([]byte(line), &event))
			if event.After != nil {
				counts[event.After.Line]++
			} else {
				counts[event.Before.Line]--
			}
		}
	}
	var lines []string
	for _, line := range slices.Sorted(maps.Keys(counts)) {
		if count := counts[line]; count > 0 && strings.HasPrefix(line, tag) {
			lines = append(lines, slices.Repeat([]string{line}, count)...)
		} else if count < 0 && tag == "" {
			lines = append(lines, "retracted too often: "+line)
		}
	}
	return lines
}
