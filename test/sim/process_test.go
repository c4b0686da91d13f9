package sim

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"drey/internal/project"
	"drey/internal/release"
	"drey/internal/storage"
)

var errNoResponse = fmt.Errorf("no answer: %w", storage.ErrUnreachable)

// invocation is what a process is started with.
type invocation struct {
	// truth is the job that the user means, or nil for gc.
	truth       *groundTruth
	environment release.Values
	// oldName and newName are the arguments of a rename.
	oldName, newName string
}

// process is one drey command. Its goroutines block at every external call until the scheduler serves it.
type process struct {
	*simulation
	name   string
	cancel context.CancelFunc
	invocation
	// pausedFor counts the commands that must end before the process resumes.
	pausedFor int
	isKilled  bool
	// checkResult receives the result of a command that was not killed.
	checkResult func(summary string, err error)
	// hasObservedIdle: at some time during the command, no run was live.
	hasObservedIdle bool
	// earlierJobs had started before the process did.
	earlierJobs []*job
	// hasUnknownName: the job file has a name that no rename has given to the job yet.
	hasUnknownName bool

	calls        []*call
	hasExited    bool
	summary      string
	err          error
	panicMessage string
}

// call is a request to the storage, a provider or Flink.
type call struct {
	verb, target string
	// isWrite: the call changes something, so it matters if it arrives late or twice.
	isWrite bool
	// isReady delays a call until it returns true.
	isReady func() bool

	caller                 *process
	effect                 func()
	reply                  chan error
	isApplied, isAbandoned bool
}

func sendQuery[T any](ctx context.Context, p *process, c call, effect func() (T, error)) (T, error) {
	var value, none T
	var err error
	c.caller, c.reply, c.effect = p, make(chan error, 1), func() { value, err = effect() }
	if ctx.Err() != nil || !p.enqueueCall(&c) {
		return none, cmp.Or(ctx.Err(), errNoResponse)
	}
	select {
	case lost := <-c.reply:
		if lost != nil {
			return none, lost
		}
		return value, err
	case <-ctx.Done():
		p.schedulerLock.Lock()
		defer p.schedulerLock.Unlock()
		c.isAbandoned = true
		return none, ctx.Err()
	}
}

// enqueueCall reports whether the process is alive to make the call.
func (p *process) enqueueCall(c *call) bool {
	p.schedulerLock.Lock()
	defer p.schedulerLock.Unlock()
	if !p.isKilled {
		p.calls = append(p.calls, c)
	}
	return !p.isKilled
}

func sendWrite(ctx context.Context, p *process, verb, target string, effect func() error) error {
	_, err := sendQuery(ctx, p, call{verb: verb, target: target, isWrite: true}, func() (any, error) { return nil, effect() })
	return err
}

func (sim *simulation) spawnProcess(title string, invoked invocation, command func(context.Context, *process, *project.Project) (string, error)) *process {
	sim.spawnCount++
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{simulation: sim, name: fmt.Sprint("drey#", sim.spawnCount), cancel: cancel, invocation: invoked, earlierJobs: sim.jobs}
	p.hasObservedIdle = invoked.truth != nil && !invoked.truth.head.Current.IsLive()
	opened := p.newProject()
	sim.processes = append(sim.processes, p)
	sim.logf("%s $ %s", p.name, title)
	go func() {
		defer func() {
			sim.schedulerLock.Lock()
			defer sim.schedulerLock.Unlock()
			if problem := recover(); problem != nil {
				p.panicMessage = fmt.Sprintf("%v\n%s", problem, debug.Stack())
			}
			p.hasExited = true
		}()
		if p.err = opened.LoadNames(ctx); p.err == nil {
			p.summary, p.err = command(ctx, p, opened)
		}
	}()
	return p
}

func (p *process) killProcess() {
	p.isKilled = true
	for _, c := range p.calls {
		p.delayCall(c)
		c.reply <- errNoResponse
	}
	p.calls = nil
	p.cancel()
}

// delayCall keeps a write in flight after its caller has stopped waiting.
func (sim *simulation) delayCall(c *call) {
	if c.isWrite && !c.isApplied {
		sim.delayedCalls = append(sim.delayedCalls, c)
	}
}

// sortCalls makes the order independent of how the process's goroutines were run.
func (p *process) sortCalls() {
	slices.SortFunc(p.calls, func(a, b *call) int {
		return cmp.Or(strings.Compare(a.verb, b.verb), strings.Compare(a.target, b.target))
	})
	p.calls = slices.DeleteFunc(p.calls, func(c *call) bool {
		if c.isAbandoned {
			p.delayCall(c)
		}
		return c.isAbandoned
	})
}

func (c *call) applyEffect(suffix string) {
	isNotableWrite := c.isWrite && c.verb != "mkdir" && c.verb != "create"
	isShown := isNotableWrite || suffix != "" || *showCalls
	if sim := c.caller.simulation; sim.trace != nil && isShown {
		sim.logf("%s   %s %s%s", c.caller.name, c.verb, c.target, suffix)
	}
	c.isApplied = true
	c.effect()
}

func (c *call) sendReply(lost error) {
	c.caller.calls = slices.DeleteFunc(c.caller.calls, func(other *call) bool { return other == c })
	c.reply <- lost
}
