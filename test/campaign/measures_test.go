package campaign

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"drey/test/harness"
	"drey/test/kafkatest"
)

const objectCount = 3

func getObjectID(id int64) int64 { return id%objectCount + 1 }

// runPeriodically calls work in the background after each interval, until it fails or stop is called.
func (s *stack) runPeriodically(interval time.Duration, work func(context.Context) error) (stop func()) {
	stopped := make(chan struct{})
	var group sync.WaitGroup
	group.Go(func() {
		for ctx := s.T.Context(); ; {
			if err := work(ctx); err != nil && ctx.Err() == nil {
				s.T.Error(err)
				return
			}
			select {
			case <-stopped:
				return
			case <-time.After(interval):
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(stopped)
		group.Wait()
	})
	s.T.Cleanup(stop)
	return stop
}

// produceInput produces the objects once, so that only the augmenter's state has them, and then measures numbered from 1.
func (s *stack) produceInput(sent *atomic.Int64) (stop func()) {
	text := harness.Must(os.ReadFile(filepath.Join(exampleDirectory, "data/objects/objects.csv")))(s.T)
	harness.Check(s.T, s.kafka.Produce(s.T.Context(), "objects", strings.Split(strings.TrimSpace(string(text)), "\n")...))
	return s.runPeriodically(100*time.Millisecond, func(ctx context.Context) error {
		batch := make([]string, 5)
		for i := range batch {
			id := sent.Add(1)
			batch[i] = fmt.Sprintf("%d,%d,%s,%d.5", id, getObjectID(id), time.Now().Format(time.DateTime), id%40)
		}
		return s.kafka.Produce(ctx, "measures", batch...)
	})
}

// topicContent tracks the measures in a topic.
type topicContent struct {
	ids map[int64]bool
	// contiguousCount is the highest id up to which no measure is missing.
	contiguousCount int64
	// serials is the set of the saver's (object, serial number) pairs, or nil for a topic without serial numbers.
	serials map[[2]int64]bool
}

func (t *topicContent) addRow(row string) error {
	var id, object, serial int64
	if _, err := fmt.Sscanf(row, "%d,%d,", &id, &object); err != nil || object != getObjectID(id) {
		return fmt.Errorf("row %q is not a produced measure", row)
	}
	if t.ids[id] {
		return fmt.Errorf("measure %d occurs twice", id)
	}
	for t.ids[id] = true; t.ids[t.contiguousCount+1]; {
		t.contiguousCount++
	}
	if t.serials != nil {
		if _, err := fmt.Sscanf(row, "%d,%d,%d,", &id, &object, &serial); err != nil || t.serials[[2]int64{object, serial}] {
			return fmt.Errorf("%q repeats a serial number, so keyed state was lost", row)
		}
		t.serials[[2]int64{object, serial}] = true
	}
	return nil
}

// checkExactlyOnce requires that the topic has been read to its end.
func (t *topicContent) checkExactlyOnce(sent int64) error {
	if t.contiguousCount != sent || int64(len(t.ids)) != sent {
		return fmt.Errorf("found %d measures, expected %d; first missing id is %d", len(t.ids), sent, t.contiguousCount+1)
	}
	for s := range t.serials {
		if s[1] != 1 && !t.serials[[2]int64{s[0], s[1] - 1}] {
			return fmt.Errorf("object %d skips the serial number %d", s[0], s[1]-1)
		}
	}
	return nil
}

// topicOutput is a topic's content as a read_committed consumer sees it.
type topicOutput struct {
	topicContent
	topic  string
	reader *kafkatest.Reader
}

func (s *stack) consumeTopic(topic string, serials map[[2]int64]bool) *topicOutput {
	reader := harness.Must(s.kafka.NewReader(topic))(s.T)
	s.T.Cleanup(reader.Close)
	return &topicOutput{topicContent{ids: map[int64]bool{}, serials: serials}, topic, reader}
}

// consumeRows fails the test at the first invalid row.
func (o *topicOutput) consumeRows(t testing.TB) {
	for _, row := range harness.Must(o.reader.Poll())(t) {
		if err := o.addRow(row); err != nil {
			t.Fatalf("%s: %v", o.topic, err)
		}
	}
}

// readToEnd also confirms that no transaction is open, which could hide a duplicate.
func (s *stack) readToEnd(o *topicOutput) {
	s.WaitUntil("the end offsets of "+o.topic, func() bool {
		return maps.Equal(o.reader.NextOffsets, harness.Must(s.kafka.GetEndOffsets(s.T.Context(), o.topic))(s.T))
	})
}

func TestTopicContentDetectsLossDuplicatesAndLostKeyedState(t *testing.T) {
	for rows, expected := range map[string]string{
		"4,2,1, 1,2,2, 3,1,1, 2,3,1,":        "<nil>",
		"1,2,1, 3,1,1, 4,2,2,":               "first missing id is 2",
		"1,2,1, 2,3,1, 3,1,1, 4,2,2, 5,3,2,": "found 5 measures",
		"1,2,1, 2,3,1, 1,2,2,":               "twice",
		"1,2,1, 2,3,1, 3,1,1, 4,2,1,":        "repeats a serial",
		"1,2,1, 2,3,1, 3,1,1, 4,2,3,":        "skips the serial",
		"1,3,1,":                             "not a produced measure",
	} {
		content := topicContent{ids: map[int64]bool{}, serials: map[[2]int64]bool{}}
		var errs []error
		for row := range strings.FieldsSeq(rows) {
			errs = append(errs, content.addRow(row))
		}
		if actual := fmt.Sprint(cmp.Or(cmp.Or(errs...), content.checkExactlyOnce(4))); !strings.Contains(actual, expected) {
			t.Errorf("rows %s: actual %s, expected %s", rows, actual, expected)
		}
	}
}
