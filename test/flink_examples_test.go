package test

import (
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/test/harness"
)

const examplesVersion = "2.3.0"

// downloadExamples fetches the jar of Flink's own examples, as Apache built it. Maven would also need the parent POM,
// which some mirrors lack.
func downloadExamples(p *project) string {
	const name = "flink-examples-streaming-" + examplesVersion + ".jar"
	const url = "https://repo.maven.apache.org/maven2/org/apache/flink/flink-examples-streaming/" + examplesVersion + "/" + name
	response, err := http.Get(url)
	harness.Check(p.T, err)
	defer response.Body.Close()
	assertEqual(p.T, "the status of "+url, response.StatusCode, http.StatusOK)
	p.WriteFile(name, string(harness.Must(io.ReadAll(response.Body))(p.T)))
	return name
}

func TestFlinkExamplesStartUpgradeAndResume(t *testing.T) {
	p := newProject(t)
	p.Flink = flink.NewestVersion
	jar := downloadExamples(p)
	p.WriteFile("text/first", "to be or not to be\n")
	writeJobs := func(interval string) {
		newExampleJob := func(name string, args ...string) keys {
			return keys{"jar": jar, "class": "org.apache.flink.streaming.examples." + name, "args": args, "checkpoint-interval": interval}
		}
		p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{
			"machine": newExampleJob("statemachine.StateMachineExample", "--sleep", "10"),
			"speeds":  newExampleJob("windowing.TopSpeedWindowing"),
			"words":   newExampleJob("wordcount.WordCount", "--input", p.Path("text"), "--discovery-interval", "100 ms", "--output", p.Path("counts")),
		})
	}
	assertRestoredFrom := func(kind string) {
		t.Helper()
		for _, job := range []string{"machine", "speeds", "words"} {
			if from := p.GetStatus(job).RestoredFrom; !strings.Contains(from, "/"+job+"/"+kind+"/") {
				t.Errorf("%s restored %q, expected one of its %s", job, from, kind)
			}
		}
	}
	writeJobs("1s")
	p.Run("up")
	writeJobs("500ms")
	p.Run("up")
	assertRestoredFrom("savepoints")
	p.KillClusters()
	p.Run("up")
	assertRestoredFrom("checkpoints")

	p.WriteFile("second", "be\n")
	harness.Check(t, os.Rename(p.Path("second"), p.Path("text", "second")))
	p.WaitUntil("a count that includes the input before the kill", func() bool {
		counts := ""
		for _, part := range harness.Must(fs.Glob(os.DirFS(p.Dir), "counts/*/*part-*"))(t) {
			content, _ := os.ReadFile(p.Path(part)) // The sink may just have renamed it.
			counts += string(content)
		}
		return strings.Contains(counts, "(be,3)")
	})
}
