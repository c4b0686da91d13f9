package sim

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"path"
	"strings"
	"time"

	"drey/internal/flink/runner"
	"drey/internal/journal"
	"drey/internal/plan"
	"drey/internal/snapshot"
)

const (
	busyError     = "drey.Gate$Closed: drey: busy: a submit is in progress"
	rejectedError = "drey.Gate$Closed: drey: shut: the run is not starting"
)

type stage int

const (
	arrived stage = iota
	building
	atGate
	pastGate
	returned
)

// submission is one call of the runner's main(). It follows Runner.java and Gate.java.
type submission struct {
	*host
	request runner.LaunchRequest
	truth   *groundTruth
	stage   stage
	// run is from the record that opened the gate.
	run *journal.Run
	// failure is what main() threw.
	failure string
}

func (h *host) submitRunner(encoded string) *submission {
	s := &submission{host: h}
	plain, err := base64.StdEncoding.DecodeString(encoded)
	panicOnError(err)
	panicOnError(json.Unmarshal(plain, &s.request))
	s.truth = h.findTruth(toLocalPath(s.request.JournalURI))
	h.submissions = append(h.submissions, s)
	return s
}

func toLocalPath(uri string) string { return strings.TrimPrefix(uri, "file://") }

func (s *submission) getNextEvent() func() {
	switch s.stage {
	case arrived:
		return s.claimRun
	case building:
		return s.buildGraph
	case atGate:
		if run, closed := s.pollJournal(); run != nil || closed || s.hasExpired() {
			return s.passGate
		}
		return nil
	case pastGate:
		return s.executeJob
	default:
		return nil
	}
}

// pollJournal returns the run once its gate is open.
func (s *submission) pollJournal() (run *journal.Run, closed bool) {
	current, next := s.truth.head.Current, s.truth.head.Next
	if current != nil && current.FlinkJobID == s.request.JobID && current.Phase == journal.PhaseStarting {
		return current, false
	}
	isNext := next != nil && next.FlinkJobID == s.request.JobID
	return nil, !isNext && !s.isStandby()
}

func (s *submission) hasExpired() bool {
	return !s.isStandby() && time.Since(s.truth.head.Time).Milliseconds() > s.request.GateTimeoutMillis
}

func (s *submission) claimRun() {
	if earlier := s.claims[s.request.JobID]; earlier != "" {
		s.stage, s.failure = returned, earlier
		return
	}
	s.claims[s.request.JobID], s.stage = busyError, building
	if !strings.Contains(s.jobManagerID, s.request.JobManagerID) {
		s.throwException(busyError)
	} else if _, closed := s.pollJournal(); closed {
		s.throwException(rejectedError)
	}
}

func (s *submission) throwException(failure string) {
	s.logf("the runner of %s throws %s", s.request.JobID, failure)
	s.stage, s.failure = returned, failure
	delete(s.claims, s.request.JobID)
}

func (s *submission) failMain(trace string) {
	s.writeReport(runner.FailureFile, []byte(trace))
	s.throwException(trace)
}

func (s *submission) writeReport(name string, content []byte) {
	s.store.putFile(toLocalPath(s.request.ReportsURI)+"/"+name, content)
}

func (s *submission) getSubmittedProgram() *program { return findProgram(path.Base(s.request.Jar)) }

func (s *submission) buildGraph() {
	jar := s.getSubmittedProgram()
	if jar == nil || jar.defect == failsInMain || !s.store.hasPath(toLocalPath(s.request.Jar)) {
		s.failMain("java.lang.IllegalStateException: main() fails")
		return
	}
	s.writeReport("graph.json", encodeJSON(s.truth.describeGraph(jar, s.getParallelisms())))
	s.stage = atGate
}

// buildLocally is main() on drey's machine.
func (g *groundTruth) buildLocally(_ context.Context, run *journal.Run) (runner.Reports, error) {
	if jar := getProgram(run.Release); jar.defect != failsInMain {
		return runner.Reports{Graph: g.describeGraph(jar, getRecordedParallelisms(run.Release))}, nil
	}
	return runner.Reports{Failure: "java.lang.IllegalStateException: main() fails"}, nil
}

func (g *groundTruth) describeGraph(p *program, values parallelisms) *runner.Graph {
	graph := &runner.Graph{Version: runner.ProtocolVersion, CheckpointMillis: checkpointInterval.Milliseconds(), CheckpointDir: g.directory.Checkpoints(), Retention: plan.RequiredRetention, Backend: "rocksdb"}
	if p.defect == movesCheckpoints {
		graph.CheckpointDir = "/elsewhere"
	}
	for i, uid := range p.operators {
		graph.Operators = append(graph.Operators, runner.Operator{ID: snapshot.OperatorID(uid), UID: uid, Parallelism: values[min(i, len(values)-1)]})
	}
	if g.hasRescales {
		graph.Vertices = p.describeVertices(values)
	}
	return graph
}

func (s *submission) passGate() {
	switch run, closed := s.pollJournal(); {
	case run != nil:
		s.logf("the runner of %s passes the gate", s.request.JobID)
		s.run, s.stage = run, pastGate
	case closed:
		s.throwException(rejectedError)
	default:
		s.writeReport("expired", nil)
		s.throwException(busyError)
	}
}

func (s *submission) executeJob() {
	if s.getSubmittedProgram().defect == failsAtSubmit {
		s.failMain("JobSubmissionException: Flink rejects the job")
		return
	}
	s.startJob(s)
	s.claims[s.request.JobID], s.stage = rejectedError, returned
}

func encodeJSON(value any) []byte {
	content, err := json.Marshal(value)
	panicOnError(err)
	return content
}
