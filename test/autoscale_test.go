package test

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/concurrent"
	"drey/internal/journal"
	"drey/test/harness"
	"drey/test/kafkatest"
	"drey/test/tier"
)

// autoscaleFixture is a project with one autoscaled job, which reads numbers from Kafka at 20 ms for each.
type autoscaleFixture struct {
	*project
	workload *harness.Workload
	broker   *kafkatest.Broker
	server   *harness.Process
	// rate is the producer's records a second.
	rate, producedCount atomic.Int64
	// stopProducer returns once producedCount is final.
	stopProducer func()
}

const (
	autoscaledJob  = "numbers"
	partitionCount = 3
	// pollDelay leaves the cores to the job, whose measurements the autoscaler needs to be stable.
	pollDelay = time.Second
)

func newAutoscaleFixture(t *testing.T) *autoscaleFixture {
	tier.RequireExtended(t)
	skipUnlessDefaultFlink(t)
	f := &autoscaleFixture{project: harness.New(t), broker: harness.Must(kafkatest.Start(t.Context()))(t)}
	t.Cleanup(func() { harness.Check(t, f.broker.Stop()) })
	harness.Check(t, f.broker.CreateTopics(t.Context(), partitionCount, "numbers"))
	f.workload = f.NewWorkload(autoscaledJob, "kafka="+f.broker.Address, "cost=20", "padding=32768")
	return f
}

// startJob starts the job at a parallelism of 1, then drey serve, and then the producer.
func (f *autoscaleFixture) startJob(mode cluster.Mode, job keys, libs ...string) {
	job["libs"] = append(libs, harness.Must(kafkatest.FetchConnector(f.T.Context(), "5.0.0-2.2"))(f.T))
	job["autoscale"] = keys{"min": 1, "max": partitionCount + 1}
	f.WriteJobs(harness.NewLocalCluster(mode), jobs{autoscaledJob: job})
	f.Run("up")
	f.server, _ = startServe(f.project)

	ctx, cancel := context.WithCancel(f.T.Context())
	stopped := make(chan struct{})
	f.stopProducer = func() {
		cancel()
		<-stopped
	}
	f.T.Cleanup(f.stopProducer)
	go func() {
		defer close(stopped)
		if err := f.produceNumbers(ctx); err != nil {
			f.T.Error(err)
		}
	}()
}

// produceNumbers writes 0, 1, 2... until ctx ends. It completes its last batch, so that producedCount is exact.
func (f *autoscaleFixture) produceNumbers(ctx context.Context) error {
	dueCount, previous := 0.0, time.Now()
	for concurrent.Sleep(ctx, 50*time.Millisecond) == nil {
		now := time.Now()
		dueCount, previous = dueCount+now.Sub(previous).Seconds()*float64(f.rate.Load()), now
		var values []string
		for number := f.producedCount.Load(); number < int64(dueCount); number++ {
			values = append(values, strconv.FormatInt(number, 10))
		}
		if err := f.broker.Produce(context.WithoutCancel(ctx), "numbers", values...); err != nil {
			return err
		}
		f.producedCount.Add(int64(len(values)))
	}
	return nil
}

func (f *autoscaleFixture) restartServe() {
	f.server.Kill()
	f.server, _ = startServe(f.project)
}

// listRescales returns the automatic rescales in history whose run is later than afterRun, the oldest first.
func (f *autoscaleFixture) listRescales(afterRun int) (rescales []journal.Rescale) {
	var history []struct {
		Run     int
		Rescale journal.Rescale
	}
	f.RunJSON(&history, "history", autoscaledJob)
	for _, row := range slices.Backward(history) {
		if row.Run > afterRun && row.Rescale.Autoscaling != nil {
			rescales = append(rescales, row.Rescale)
		}
	}
	return rescales
}

// waitForRescale returns the first rescale with action after afterRun, once the job runs again.
func (f *autoscaleFixture) waitForRescale(afterRun int, action journal.ScalingAction) (found journal.Rescale) {
	f.T.Helper()
	f.WaitUntil("a rescale with the action "+string(action), func() bool {
		time.Sleep(pollDelay)
		return slices.ContainsFunc(f.listRescales(afterRun), func(rescale journal.Rescale) bool {
			found = rescale
			return rescale.Autoscaling.Action == action
		})
	})
	f.WaitUntil("run "+strconv.Itoa(found.Run)+" or a later one to be running", func() bool {
		time.Sleep(pollDelay)
		status := f.GetStatus(autoscaledJob)
		return status.Run >= found.Run && status.State == "running"
	})
	return found
}

// waitForScaleUp applies at least twice the load that one subtask can process.
func (f *autoscaleFixture) waitForScaleUp(afterRun int) journal.Rescale {
	f.T.Helper()
	f.rate.Store(100)
	scaleUp := f.waitForRescale(afterRun, journal.ScaleUp)
	if figures := scaleUp.Autoscaling; figures.SlotsAfter <= figures.SlotsBefore || figures.Backlog == nil {
		f.T.Fatalf("the scale-up is %+v, expected more slots and Kafka's backlog", figures)
	}
	return scaleUp
}

func (f *autoscaleFixture) waitForCommits(recordCount int) {
	f.T.Helper()
	f.WaitUntil(strconv.Itoa(recordCount)+" committed records", func() bool {
		time.Sleep(pollDelay)
		return len(f.workload.ReadCommittedOutput()) >= recordCount
	})
}

// endInput also logs the history, for the diagnosis of a failure.
func (f *autoscaleFixture) endInput() (recordCount int) {
	f.stopProducer()
	f.Run("history", autoscaledJob)
	return int(f.producedCount.Load())
}

func TestAutoscalerFollowsKafkaLoadAndRevertsIneffectiveScaleUp(t *testing.T) {
	f := newAutoscaleFixture(t)
	f.startJob(cluster.Session, f.workload.Job)
	f.waitForScaleUp(0)
	f.waitForCommits(int(f.producedCount.Load()))

	f.restartServe()
	run := f.GetStatus(autoscaledJob).Run
	f.rate.Store(20)
	scaleDown := f.waitForRescale(run, journal.ScaleDown)
	if figures := scaleDown.Autoscaling; figures.SlotsAfter >= figures.SlotsBefore {
		t.Fatalf("the scale-down is %+v, expected fewer slots", figures)
	}

	f.restartServe()
	// No parallelism gets more than 25 records a second through the sink.
	f.workload.SetLoad(0, 25)
	f.rate.Store(45)
	revert := f.waitForRescale(scaleDown.Run, journal.ScaleRevert)
	f.Start("history", autoscaledJob).ExpectExit(0, revert.Reason, "an external system")

	f.restartServe()
	f.waitForCommits(len(f.workload.ReadCommittedOutput()) + 500)
	for _, rescale := range f.listRescales(revert.Run) {
		if rescale.Autoscaling.Action == journal.ScaleUp {
			t.Fatalf("after its restart, serve repeated the reverted scale-up: %s", rescale.Reason)
		}
	}

	f.workload.SetLoad(0, 0)
	f.workload.WaitAndAssertExactlyOnce(f.endInput())
}

func TestAutoscalerReplacesApplicationClusterWithoutRepeats(t *testing.T) {
	f := newAutoscaleFixture(t)
	f.startJob(cluster.Application, f.workload.Job)
	f.waitForScaleUp(0)
	f.workload.WaitAndAssertExactlyOnce(f.endInput())
}

const delayFunctionSource = `public class Delay extends org.apache.flink.table.functions.ScalarFunction {
    public Long eval(Long number) throws InterruptedException {
        Thread.sleep(20);
        return number;
    }
}`

// delayScript writes the lines of a Workload. Its source's vertex is the bottleneck.
const delayScript = `
CREATE TEMPORARY FUNCTION delay_record AS 'Delay';
CREATE TABLE numbers (n BIGINT, arrival AS PROCTIME()) WITH ('connector' = 'kafka', 'topic' = 'numbers', 'format' = 'csv',
  'properties.bootstrap.servers' = '${servers}', 'properties.max.poll.records' = '20', 'scan.startup.mode' = 'earliest-offset');
CREATE TABLE counts (n BIGINT, k BIGINT, key_count BIGINT, millis BIGINT) WITH ('connector' = 'filesystem', 'path' = '${out}',
  'format' = 'csv', 'csv.field-delimiter' = ' ', 'sink.rolling-policy.rollover-interval' = '100 ms', 'sink.rolling-policy.check-interval' = '100 ms');
INSERT INTO counts SELECT n, k, COUNT(*) OVER (PARTITION BY k ORDER BY arrival ROWS UNBOUNDED PRECEDING), 0
FROM (SELECT n, MOD(delay_record(n), 100) AS k, arrival FROM numbers)`

func TestAutoscalerLimitsSQLSourceToItsPartitions(t *testing.T) {
	f := newAutoscaleFixture(t)
	f.WriteFile("numbers.sql", delayScript)
	job := keys{"sql": "numbers.sql", "checkpoint-interval": "2s", "args": []string{"servers=" + f.broker.Address, "out=" + f.Path("out", autoscaledJob)}}
	f.startJob(cluster.Session, job, harness.Must(harness.BuildJar(t.Context(), t.TempDir(), "Delay", delayFunctionSource))(t))
	scaleUp := f.waitForScaleUp(0)
	// Kafka's client updates the backlog only when it fetches, so the first scale-up can be too small.
	if scaleUp.Autoscaling.SlotsAfter < partitionCount {
		scaleUp = f.waitForScaleUp(scaleUp.Run)
	}
	assertEqual(t, "slots after the scale-up", scaleUp.Autoscaling.SlotsAfter, partitionCount)

	expectedCount := f.endInput()
	f.waitForCommits(expectedCount)
	harness.Check(t, f.workload.ReadCommittedOutput().CheckExactlyOnce(expectedCount))
}
