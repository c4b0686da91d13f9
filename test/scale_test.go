package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/rest"
	"drey/test/harness"
	"drey/test/tier"
)

type flinkVertex struct {
	ID, Name    string
	Parallelism int
}

// listFlinkVertices returns the vertices of the job's current run as Flink reports them, in topological order.
func listFlinkVertices(p *project, job string) []flinkVertex {
	p.T.Helper()
	status := p.GetStatus(job)
	request := harness.Must(http.NewRequestWithContext(p.T.Context(), http.MethodGet, status.URL+"/jobs/"+string(status.FlinkJobID), nil))(p.T)
	response, err := http.DefaultClient.Do(request)
	harness.Check(p.T, err)
	defer response.Body.Close()
	var details struct{ Vertices []flinkVertex }
	harness.Check(p.T, json.NewDecoder(response.Body).Decode(&details))
	return details.Vertices
}

// assertParallelisms also waits until the current run has processed records, so that its state matters to the next.
func assertParallelisms(p *project, workload *harness.Workload, job string, expected ...int) {
	p.T.Helper()
	var actual []int
	for _, vertex := range listFlinkVertices(p, job) {
		actual = append(actual, vertex.Parallelism)
	}
	assertEqual(p.T, "the parallelism of each vertex of "+job, fmt.Sprint(actual), fmt.Sprint(expected))
	recordCount := len(workload.ReadRecordLog())
	p.WaitUntil("more records of "+job, func() bool { return len(workload.ReadRecordLog()) > recordCount })
}

func TestRescaleKeepsTheStateOfAJarWithoutUids(t *testing.T) {
	tier.RequireExtended(t)
	runOnEveryVersion(t, func(_ *testing.T, p *project) {
		// A default parallelism of 3 would chain "parse" to the source, and so change every operator id.
		workload := p.NewWorkload("fixed", "cost=1", "keys=20", "parseParallelism=3")
		unchained := p.NewWorkload("unchained", "cost=1", "keys=20")
		session := harness.With(harness.NewLocalCluster(cluster.Session), "config", keys{"taskmanager.numberOfTaskSlots": 12})
		workload.Job["parallelism"] = 2
		unchained.Job["parallelism"], unchained.Job["config"] = 2, keys{"pipeline.operator-chaining.enabled": false}
		p.WriteJobs(session, jobs{"fixed": workload.Job, "unchained": unchained.Job})
		workload.SetLoad(50, 0)
		unchained.SetLoad(50, 0)
		p.Run("up")
		assertParallelisms(p, workload, "fixed", 2, 3, 2, 2)
		vertices := listFlinkVertices(p, "fixed")

		p.Start("scale", "fixed", "3").ExpectExit(0, "keep the parallelism", "parse")
		assertParallelisms(p, workload, "fixed", 3, 3, 3, 3)
		p.Run("scale", "fixed", "5", "--vertex", vertices[2].ID)
		p.Run("scale", "fixed", "1", "--vertex", "parse")
		assertParallelisms(p, workload, "fixed", 3, 1, 5, 3)

		p.Start("scale", "fixed", "129").ExpectExit(exitRejected, "128 key groups")
		p.Start("scale", "fixed", "20").ExpectExit(exitRejected, "15 more slots", "The old run keeps running")
		assertRunState(p, "fixed", 4, "running")

		p.WriteJobs(session, jobs{"fixed": harness.With(workload.Job, "checkpoint-interval", "1s"), "unchained": unchained.Job})
		p.Run("up")
		assertParallelisms(p, workload, "fixed", 3, 1, 5, 3)
		p.Run("stop", "fixed")
		p.Run("scale", "fixed", "1")
		p.Run("up", "fixed")
		assertParallelisms(p, workload, "fixed", 1, 3, 1, 1)

		// Forward edges join the source to "parse", and "write" to the sink's writer and committer.
		p.Run("scale", "unchained", "4", "--vertex", "write")
		assertParallelisms(p, unchained, "unchained", 2, 2, 2, 4, 4, 4)
		workload.DrainAndAssertExactlyOnce()
		unchained.DrainAndAssertExactlyOnce()
	})
}

func TestRescaleKeepsTheStateOfSQL(t *testing.T) {
	tier.RequireExtended(t)
	// Source subtasks without a file would otherwise hold the watermark back.
	config := keys{"table.exec.source.idle-timeout": "500 ms"}
	verifyResumeAfter(t, commonResumeCases, config, func(p *project, _, _ keys) {
		p.Run("up", "job")
		p.Run("scale", "job", "2")
		p.Run("scale", "job", "3", "--vertex", listFlinkVertices(p, "job")[0].ID)
		counts := map[int]int{}
		for _, vertex := range listFlinkVertices(p, "job") {
			counts[vertex.Parallelism]++
			if strings.Contains(vertex.Name, "PartitionCommitter") {
				assertEqual(t, "the parallelism of "+vertex.Name, vertex.Parallelism, 1)
			}
		}
		if counts[2] == 0 || counts[3] == 0 {
			t.Errorf("the number of vertices by parallelism is %v, expected some at 2 and at 3", counts)
		}
	})
}

func TestRescaleOnYARNRequestsItsTaskManagers(t *testing.T) {
	tier.RequireExtended(t)
	t.Parallel()
	for _, mode := range []cluster.Mode{cluster.Session, cluster.Application} {
		t.Run(string(mode), func(t *testing.T) {
			p := harness.New(t).UseSharedHadoop()
			workload := p.NewWorkload("orders", "cost=1", "keys=20")
			p.WriteJobs(harness.NewYARNCluster(mode), jobs{"orders": workload.Job})
			p.Run("up")
			workload.SetLoad(20, 0)
			assertParallelisms(p.Project, workload, "orders", 1, 1, 1)
			scale := p.Start("scale", "orders", "6")
			if mode == cluster.Session {
				assertSlotsPrecedeStop(p.Project, "orders", 8)
			}
			scale.ExpectExit(0)
			assertParallelisms(p.Project, workload, "orders", 6, 6, 6)
			overview := harness.Must(rest.New(p.GetStatus("orders").URL, nil).GetOverview(t.Context()))(t)
			assertEqual(t, "slots", overview.Slots, 8)
			workload.DrainAndAssertExactlyOnce()
		})
	}
}

// assertSlotsPrecedeStop waits until run 1 has ended, and checks that its session has slotCount slots by then.
func assertSlotsPrecedeStop(p *project, job string, slotCount int) {
	p.T.Helper()
	status := p.GetStatus(job)
	assertEqual(p.T, "the run before the rescale", status.Run, 1)
	client := rest.New(status.URL, nil)
	p.WaitUntil("the stop of run 1", func() bool {
		return slices.ContainsFunc(harness.Must(client.ListJobs(p.T.Context()))(p.T), func(listed rest.Job) bool {
			return listed.ID == status.FlinkJobID && listed.State == flink.Finished
		})
	})
	assertEqual(p.T, "the slots at the stop of run 1", harness.Must(client.GetOverview(p.T.Context()))(p.T).Slots, slotCount)
}
