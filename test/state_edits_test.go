package test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"drey/test/harness"
	"drey/test/kafkatest"
)

func readOutputLines(p *project) []string {
	content, _ := os.ReadFile(p.Path("out")) // The job creates the file with its first record.
	lines := strings.Split(string(content), "\n")
	return lines[:len(lines)-1]
}

func TestIncompatibleJarStateEditRequiresDropState(t *testing.T) {
	p := newProject(t)
	session := p.UseSharedSession("totals")
	applyEdits := func(newCodes ...string) {
		compileTemplate(t, p, "Totals", "totals.jar", func(oldCode, newCode string) string {
			if slices.Contains(newCodes, newCode) {
				return newCode
			}
			return oldCode
		})
	}
	// The columns of a line are the expected count and those in the states total, backup and computed.
	assertStatesIntact := func(expected ...bool) {
		t.Helper()
		lineCount := len(readOutputLines(p))
		p.WaitUntil("more output", func() bool { return len(readOutputLines(p)) > lineCount })
		line := readOutputLines(p)[lineCount]
		for i, count := range strings.Fields(line)[1:] {
			assertEqual(t, "state is intact in line "+line, count == strings.Fields(line)[0], expected[i])
		}
	}
	applyEdits()
	p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"totals": keys{"jar": "totals.jar", "checkpoint-interval": "300ms", "args": []string{p.Path("out")}}})
	p.Run("up")
	assertStatesIntact(true, true, true)

	applyEdits("long")
	p.Start("up").ExpectExit(exitRejected, `operator "count": state "total" is incompatible: field "count" of Totals$Total was Int and is now Long`)
	applyEdits("totals")
	p.Start("plan").ExpectExit(exitRejected, `state "total" is no longer registered, and "totals" would start empty`, "--drop-state count/total")
	assertEqual(t, "the run", p.GetStatus("totals").Run, 1)

	const addedField = "public String note;"
	applyEdits(addedField)
	if output := p.Start("up").ExpectExit(0); strings.Contains(output.Stderr, "WARNING") {
		t.Errorf("a compatible edit has a warning:\n%s", output.Stderr)
	}
	assertStatesIntact(true, true, true)

	p.Run("stop", "totals")
	applyEdits(addedField, "totals")
	p.Start("up", "totals").ExpectExit(exitRejected, "--drop-state count/total")
	p.Run("up", "totals", "--drop-state", "count/total")
	assertStatesIntact(false, true, true)

	// The snapshot still holds "total", whose loss has been accepted.
	applyEdits(addedField, "totals", "recomputed")
	const warning = `operator "opaque" started "recomputed" empty, and may no longer register "computed"`
	p.Start("up").ExpectExit(0, "WARNING: "+warning)
	p.Start("status", "totals").ExpectExit(0, warning)
	assertStatesIntact(false, true, false)
}

func TestOffsetsOfUnsubscribedTopicAreRejected(t *testing.T) {
	skipUnlessDefaultFlink(t)
	p := newProject(t)
	broker := harness.Must(kafkatest.Start(t.Context()))(t)
	t.Cleanup(func() { harness.Check(t, broker.Stop()) })
	session := p.UseSharedSession("topics")
	harness.Check(t, broker.CreateTopics(t.Context(), 2, "orders", "returns"))
	connector := harness.Must(kafkatest.FetchConnector(t.Context(), "5.0.0-2.2"))(t)
	compileTemplate(t, p, "Topics", "topics.jar", selectOld, connector)
	writeSubscription := func(topic string) {
		job := keys{"jar": "topics.jar", "libs": []string{connector}, "checkpoint-interval": "300ms", "args": []string{p.Path("out"), broker.Address, topic}}
		p.WriteJobs(harness.NewRemoteCluster(session.URL), jobs{"topics": job})
	}
	assertOutput := func(topic, record, expected string) {
		t.Helper()
		harness.Check(t, broker.Produce(t.Context(), topic, record))
		p.WaitUntil(record, func() bool { return slices.Contains(readOutputLines(p), record) })
		assertEqual(t, "the output", strings.Join(readOutputLines(p), " "), expected)
		p.WaitForCheckpoints("topics", 2)
	}
	writeSubscription("orders")
	p.Run("up")
	assertOutput("orders", "o1", "o1")
	writeSubscription("ord.*")
	p.Run("up")
	assertOutput("orders", "o2", "o1 o2")

	const rejection = `its state has offsets of Kafka topic "orders", which the job no longer names`
	writeSubscription("returns")
	p.Start("up").ExpectExit(exitRejected, rejection, "--drop-state kafka")
	assertEqual(t, "the run", p.GetStatus("topics").Run, 2)
	p.Run("stop", "topics")
	writeSubscription("ret.*")
	p.Start("plan", "topics", "--from", p.GetStatus("topics").LatestSnapshot).ExpectExit(exitRejected, rejection)

	p.Run("up", "topics", "--drop-state", "kafka")
	harness.Check(t, broker.Produce(t.Context(), "orders", "o3"))
	p.WaitForCheckpoints("topics", 3)
	assertOutput("returns", "r1", "o1 o2 r1")
}
