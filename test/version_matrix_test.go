package test

import (
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/test/fixture"
	"drey/test/harness"
	"drey/test/tier"
)

// TestVersionMatrix runs each Flink release on the newest Java that drey selects for it.
func TestVersionMatrix(t *testing.T) {
	tier.RequireExtended(t)
	for _, version := range harness.SupportedVersions {
		t.Run(string(version)+"/hdfs", func(t *testing.T) {
			p := newProject(t).UseSharedHadoop()
			p.Flink = version
			p.Env = append(p.Env, "HADOOP_CLASSPATH="+p.Hadoop.Classpath)
			useNewestJava(p.Project, dist.GetJavaRange(flink.Runtime{Version: version}, p.Hadoop.Classpath))
			verifyMainPaths(p.Project, true)
		})
		t.Run(string(version)+"/s3", func(t *testing.T) {
			p := newProject(t)
			p.Flink = version
			useS3(t, p, "s3")
			useNewestJava(p, getS3JavaRange(p, dist.S3Hadoop))
			verifyMainPaths(p, false)
		})
	}
}

func useNewestJava(p *project, supported dist.JavaRange) {
	supported.Oldest = supported.Newest
	java := harness.Must(fixture.ProvideJava(p.T.Context(), supported))(p.T)
	p.T.Logf("%s on Java %s", supported.Program, java.Version)
	p.Env = append(p.Env, "JAVA_HOME="+java.Home)
}

// verifyMainPaths starts, upgrades, kills and resumes a job with Kryo state in RocksDB, and optionally a SQL job.
func verifyMainPaths(p *project, withSQL bool) {
	all := jobs{"orders": harness.With(p.NewCounterJob("orders", "kryo=true"), "config", keys{"state.backend.type": "rocksdb"})}
	if withSQL {
		all["copy"] = newCopyJob(p)
		// Flink 2.0 plans ROW_NUMBER() = 1 as an updating query, which a file sink rejects.
		p.WriteFile("copy.sql", strings.Replace(copyScript, "ROW_NUMBER()", "COUNT(*)", 1))
	}
	deploy := func(parallelism int, restoredKind string) {
		for name, job := range all {
			all[name] = harness.With(job.(keys), "parallelism", parallelism)
		}
		p.WriteJobs(harness.NewLocalCluster(cluster.Session), all)
		p.Run("up")
		for name := range all {
			if from := p.GetStatus(name).RestoredFrom; !strings.Contains(from, restoredKind) {
				p.T.Fatalf("%s restored %q, expected a path with %q", name, from, restoredKind)
			}
		}
		p.WaitForOutputGrowth("orders")
	}
	deploy(1, "")
	if withSQL {
		feedCopyJob(p, "a.csv", "1\n2\n1\n", "1 2")
	}
	deploy(2, "/savepoints/")
	p.KillClusters()
	deploy(2, "/checkpoints/")
	if withSQL {
		feedCopyJob(p, "b.csv", "2\n1\n3\n", "1 2 3")
	}
}
