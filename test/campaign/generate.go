package campaign

import (
	"cmp"
	"iter"
	"math/rand/v2"
	"slices"
	"time"
)

// FaultKind names a fault in the log and the summary.
type FaultKind string

// The kills of drey's processes. KillUp and KillRollback start their command if necessary, and KillChange does not.
const (
	KillChange   FaultKind = "kill drey up or rollback"
	KillUp       FaultKind = "kill drey up"
	KillRollback FaultKind = "kill drey rollback"
	KillServe    FaultKind = "kill drey serve"
)

// A change is a command that replaces a job's run.
type change string

const (
	noChange change = ""
	upgrade  change = "up"
	rollback change = "rollback"
)

// requiredChange returns the command that must be running for the fault to have a target.
func (k FaultKind) requiredChange() change {
	return map[FaultKind]change{KillUp: upgrade, KillRollback: rollback}[k]
}

// A round is a change and several consecutive faults. The jobs get time to recover only after the last fault.
type round struct {
	Job         string
	Change      change
	Parallelism int
	Faults      []fault
}

// A fault is injected Delay after the journals have grown by RecordCount. With a delay alone, nearly all faults would
// occur during JVM startup and none in the short steps of an upgrade.
type fault struct {
	Kind        FaultKind
	RecordCount int64
	Delay       time.Duration
	// Seed determines the Injector's choices.
	Seed uint64
	// Repeat runs the killed command again instead of leaving its work to serve.
	Repeat bool
}

// generateRounds draws the fault kinds in shuffled batches, so that even a short campaign covers all of them.
func (s System) generateRounds(seed uint64) iter.Seq[round] {
	return func(yield func(round) bool) {
		random := rand.New(rand.NewPCG(seed, 0))
		shuffleKinds := func(batch []FaultKind) []FaultKind {
			random.Shuffle(len(batch), func(i, j int) { batch[i], batch[j] = batch[j], batch[i] })
			return batch
		}
		for batch := shuffleKinds(s.listKinds()); ; {
			r := round{Job: s.Jobs[random.IntN(len(s.Jobs))], Parallelism: 1 + random.IntN(2)}
			for range s.MinRoundSize + random.IntN(6) {
				if len(batch) == 0 {
					batch = shuffleKinds(slices.Concat(s.listKinds(), s.FrequentKinds))
				}
				r.Change = cmp.Or(r.Change, batch[0].requiredChange())
				r.Faults, batch = append(r.Faults, newFault(random, batch[0])), batch[1:]
			}
			if r.Change = cmp.Or(r.Change, []change{noChange, upgrade, rollback}[random.IntN(3)]); !yield(r) {
				return
			}
		}
	}
}

func newFault(random *rand.Rand, k FaultKind) fault {
	// An upgrade's first four records are: staged, stopping the old run, stopped, starting the new one.
	records, maxDelay := random.Int64N(5), time.Second
	if records < 2 {
		maxDelay = 4 * time.Second
	}
	delay := time.Duration(random.Int64N(int64(maxDelay))).Truncate(time.Millisecond)
	return fault{Kind: k, RecordCount: records, Delay: delay, Seed: random.Uint64N(1 << 20), Repeat: random.IntN(2) == 0}
}
