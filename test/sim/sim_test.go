package sim

import (
	"flag"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"

	"drey/internal/flink/runner"
	"drey/test/tier"
)

var (
	historyCount    = flag.Uint64("histories", 0, "how many histories to run (default 1500; 75 with -short, 10000 in the extended tier)")
	firstSeed       = flag.Uint64("first", 1, "the seed of the first history")
	onlySeed        = flag.Uint64("seed", 0, "run only this history, and show its trace")
	listsViolations = flag.Bool("all", false, "list every history that fails, without a trace, instead of stopping at the first")
	showCalls       = flag.Bool("calls", false, "show every call in a trace")
)

func TestMain(m *testing.M) {
	// One thing happens at a time, so a second thread would only spin.
	runtime.GOMAXPROCS(1)
	// The heap is tiny, so the collector would otherwise run all the time.
	debug.SetGCPercent(1600)
	// No simulated cluster reads the jar, and copying it would be half of all allocation.
	runner.Jar = []byte("runner")
	m.Run()
}

// runHistory returns the guarantee that a history violates, if any.
func runHistory(t *testing.T, project *projectFixture, seed uint64, trace *strings.Builder) (violation string) {
	cryptotest.SetGlobalRandom(t, seed)
	synctest.Test(t, func(*testing.T) {
		sim := newSimulation(project, seed, trace)
		sim.runCommands()
		violation = sim.violation
	})
	return violation
}

func traceHistory(t *testing.T, project *projectFixture, seed uint64) string {
	var trace strings.Builder
	runHistory(t, project, seed, &trace)
	return trace.String()
}

func TestGuaranteesHoldInEveryHistory(t *testing.T) {
	project := newProject(t)
	first, count := *firstSeed, *historyCount
	switch {
	case *onlySeed != 0:
		first, count = *onlySeed, 1
	case count > 0:
	case testing.Short():
		count = 75
	case tier.IsExtended():
		count = 10_000
	default:
		count = 1_500
	}
	for seed := first; seed < first+count; seed++ {
		if violation := runHistory(t, project, seed, nil); violation != "" {
			if *listsViolations {
				t.Errorf("seed %d violates %s", seed, violation)
				continue
			}
			t.Fatalf("\n%s\nseed %d violates %s\nReplay it with: go test ./test/sim -run Guarantees -seed %[2]d", traceHistory(t, project, seed), seed, violation)
		}
	}
	if *onlySeed != 0 {
		t.Log("\n" + traceHistory(t, project, first))
	}
}

// In this history a standby on YARN blocks the queue while the job file names a local cluster for its job.
func TestStandbyIsEvictedWhateverClusterTheJobFileNames(t *testing.T) {
	if violation := runHistory(t, newProject(t), 86558, nil); violation != "" {
		t.Error(violation)
	}
}

func TestASeedReplays(t *testing.T) {
	project := newProject(t)
	for seed := range uint64(30) {
		if first, second := traceHistory(t, project, seed), traceHistory(t, project, seed); first != second {
			t.Fatalf("seed %d gave\n%s\nand then\n%s", seed, first, second)
		}
	}
}
