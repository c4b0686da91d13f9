package campaign

import (
	"fmt"
	"maps"
	"slices"
	"text/tabwriter"
	"time"
)

// activity is what drey was doing when a fault was injected.
type activity string

const (
	upgrading   activity = "upgrade"
	rollingBack activity = "rollback"
	recovering  activity = "recovery"
	idle        activity = "idle"
)

type reportKey struct {
	FaultKind
	during activity
}

// report counts the injected faults, and the commands by exit status.
type report struct {
	injected map[reportKey]int
	exits    map[string]int
}

func newReport() report { return report{map[reportKey]int{}, map[string]int{}} }

func (r report) countFaults() (total int) {
	for _, count := range r.injected {
		total += count
	}
	return total
}

func (c *Campaign) printSummary(elapsed time.Duration) {
	table := tabwriter.NewWriter(c.T.Output(), 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintf(table, "\n%d faults in %s, with seed %d\n\nFAULT\tIN UPGRADE\tIN ROLLBACK\tIN RECOVERY\tIDLE\n", c.countFaults(), elapsed.Round(time.Second), *seed)
	for _, k := range c.listKinds() {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\n", k,
			c.injected[reportKey{k, upgrading}], c.injected[reportKey{k, rollingBack}], c.injected[reportKey{k, recovering}], c.injected[reportKey{k, idle}])
	}
	fmt.Fprintln(table)
	for _, exit := range slices.Sorted(maps.Keys(c.exits)) {
		fmt.Fprintf(table, "%s\t%d\n", exit, c.exits[exit])
	}
	for _, job := range c.Jobs {
		fmt.Fprintf(table, "runs of %s\t%d\n", job, c.ReadHead(job).RunCount)
	}
}
