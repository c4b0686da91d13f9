package test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/test/harness"
	"drey/test/tier"
)

// writeZip writes an archive or a jar with one entry.
func writeZip(p *project, name, entryName, content string) {
	p.T.Helper()
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	harness.Must(harness.Must(writer.Create(entryName))(p.T).Write([]byte(content)))(p.T)
	harness.Check(p.T, writer.Close())
	p.WriteFile(name, archive.String())
}

// linkFlinkHome links the files of the Flink under test that match patterns into the project's directory flink.
func linkFlinkHome(p *project, patterns ...string) {
	p.T.Helper()
	home := harness.Must(harness.InstallFlink(p.T.Context(), p.Flink))(p.T).Home
	for _, pattern := range patterns {
		for _, source := range harness.Must(filepath.Glob(filepath.Join(home, pattern)))(p.T) {
			link := p.Path("flink", strings.TrimPrefix(source, home))
			harness.Check(p.T, os.MkdirAll(filepath.Dir(link), 0o755))
			harness.Check(p.T, os.Symlink(source, link))
		}
	}
}

func writeJobWithFlinkHome(p *project, home string, target, job keys) {
	p.T.Helper()
	file := keys{"project": p.Name, "state": p.State, "flink": keys{"home": home}, "clusters": keys{"main": target}, "jobs": jobs{"job": job}}
	p.WriteFile("drey.yaml", string(harness.Must(json.Marshal(file))(p.T)))
}

func TestShippedFilesReachEveryContainerAndRecover(t *testing.T) {
	tier.RequireExtended(t)
	for _, mode := range []cluster.Mode{cluster.Application, cluster.Session} {
		t.Run(string(mode), func(t *testing.T) {
			p := harness.New(t).UseSharedHadoop()
			linkFlinkHome(p.Project, "lib/*")
			for name, content := range map[string]string{
				"in/trust.pem": "pem", "in/config.yaml": "own", "in/rules/a/b.txt": "rule", "in/single.txt": "single", "flink/lib/hive-site.xml": "hive",
			} {
				p.WriteFile(name, content)
			}
			writeZip(p.Project, "in/model.zip", "weights/w.txt", "weights")
			writeZip(p.Project, "in/rules/shipped.jar", "in-shipped-jar", "jar")
			writeZip(p.Project, "in/udf.jar", "in-udf-jar", "udf")
			writeZip(p.Project, "flink/usrlib/user.jar", "in-usrlib", "usrlib")

			target := harness.NewYARNCluster(mode)
			target["config"].(keys)["yarn.ship-files"] = []string{"in/rules", "in/single.txt"}
			target["config"].(keys)["yarn.ship-archives"] = "in/model.zip"
			marker := filepath.Join(t.TempDir(), "marker")
			args := []string{
				marker, "file:rules/a/b.txt", "resource:b.txt", "file:single.txt", "file:model.zip/weights/w.txt",
				"resource:in-shipped-jar", "resource:in-usrlib", "resource:hive-site.xml", "resource:in-udf-jar", "resource:trust.pem",
			}
			content := " rule rule single weights jar usrlib hive absent absent"
			if mode == cluster.Application {
				args, content = append(args, "file:trust.pem"), " rule rule single weights jar usrlib hive absent pem pem"
			}
			writeJobWithFlinkHome(p.Project, "flink", target, keys{
				"jar": buildProgram(p.Project, "ShippedFiles"), "checkpoint-interval": "1s",
				"files": []string{"in/trust.pem", "in/config.yaml", "in/udf.jar"}, "args": append(args, "argument=in/config.yaml"),
			})
			assertContent := func() {
				p.WaitUntil("the marker", func() bool { info, err := os.Stat(marker); return err == nil && info.Size() > 0 })
				assertEqual(t, "the content", string(harness.Must(os.ReadFile(marker))(t)), "main:"+content+" own task:"+content)
			}
			p.Run("up")
			assertContent()

			// Another machine has the job file and none of the files.
			p.KillJobManager("job")
			p.WaitForState("job", "failed")
			for _, name := range []string{"in", "flink/usrlib", "flink/lib/hive-site.xml"} {
				p.RemoveFile(name)
			}
			harness.Check(t, os.Remove(marker))
			p.Run("restart", "job")
			assertContent()
		})
	}
}

func TestFilesReachALocalApplicationCluster(t *testing.T) {
	tier.RequireExtended(t)
	p := newProject(t)
	p.WriteFile("in/trust.pem", "pem")
	p.WriteJobs(harness.NewLocalCluster(cluster.Application), jobs{"job": keys{
		"jar": buildProgram(p, "ShippedFiles"), "checkpoint-interval": "1s",
		"files": []string{"in/trust.pem"}, "args": []string{p.Path("marker"), "file:trust.pem", "resource:trust.pem"},
	}})
	p.Run("plan")
	p.Run("up")
	waitForMarker(p, "marker", "main: pem pem task: pem pem")
}
