package campaign

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"drey/internal/snapshot"
	"drey/test/harness"
	"drey/test/tier"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestEveryMeasureIsSavedExactlyOnceUnderFaultInjection(t *testing.T) {
	tier.RequireExtended(t)
	s := newStack(t)
	defer s.LogDiagnostics()
	defer s.logProgress()
	stopFeed, stopWatch := s.produceInput(&s.sentCount), s.watchForDuplicateRuns()
	s.StartJobs()
	s.InjectFaults()

	stopFeed()
	s.waitForApplicationCount(len(jobs))
	s.WaitUntilStable()
	for _, job := range jobs {
		s.WaitForState(job, "running")
	}
	s.expectOffsetsInCheckpoint()
	s.RunDrey("down")
	s.waitForApplicationCount(0)
	stopWatch()
	for _, o := range []*topicOutput{s.augmented, s.saved} {
		s.readToEnd(o)
		if err := o.checkExactlyOnce(s.sentCount.Load()); err != nil {
			t.Fatalf("%s: %v", o.topic, err)
		}
	}
}

func (s *stack) waitForApplicationCount(applications int) {
	s.T.Helper()
	s.WaitUntil(fmt.Sprintf("exactly %d each of applications, staging directories, JobManagers and TaskManagers", applications), func() bool {
		counts := []int{len(s.ListApplications()), len(s.ListStagingDirectories()), len(s.listContainers(jobManagerClass)), len(s.listContainers(taskManagerClass))}
		return slices.Equal(counts, slices.Repeat([]int{applications}, len(counts)))
	})
}

// expectOffsetsInCheckpoint requires that every measure is saved, so that the augmenter's last checkpoint has the topics'
// end offsets.
func (s *stack) expectOffsetsInCheckpoint() {
	s.RunDrey("cancel", "augmenter")
	checkpoint := s.GetStatus("augmenter").LatestSnapshot
	s.Start("inspect", checkpoint).ExpectExit(0, "checkpoint", "KAFKA TOPIC")
	var inspection struct{ Operators []snapshot.Operator }
	s.RunJSON(&inspection, "inspect", checkpoint)
	inspectedOffsets := map[string]map[int]int64{"measures": {}, "objects": {}}
	for _, operator := range inspection.Operators {
		for _, offset := range operator.Offsets {
			inspectedOffsets[offset.Topic][offset.Partition] = offset.Offset
		}
	}
	for topic, offsets := range inspectedOffsets {
		if endOffsets := harness.Must(s.kafka.GetEndOffsets(s.T.Context(), topic))(s.T); !maps.Equal(offsets, endOffsets) {
			s.T.Errorf("drey inspect reports offsets of %s as %v, expected Kafka's end offsets %v", topic, offsets, endOffsets)
		}
	}
}

func (s *stack) logProgress() {
	s.Logf("of %d measures, the first %d are augmented and the first %d saved", s.sentCount.Load(), s.augmented.contiguousCount, s.saved.contiguousCount)
	for _, container := range s.listContainers(anyClass) {
		s.Logf("alive: %s", container.id)
	}
}
