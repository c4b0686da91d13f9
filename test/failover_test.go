package test

import (
	"fmt"
	"testing"
	"time"

	"drey/internal/access"
	"drey/internal/access/accesstest"
	"drey/internal/cluster"
	"drey/test/hadooptest"
	"drey/test/harness"
)

// The cluster is configured as in production: two NameNodes, two ResourceManagers, Kerberos, and TLS with a private CA.
func TestNameNodeAndResourceManagerFailoverWithKerberosAndTLS(t *testing.T) {
	t.Parallel()
	authority := accesstest.NewAuthority(t, "office")
	client := authority.Issue(t, "drey", time.Hour)
	hadoopCluster := harness.StartHadoop(t, hadooptest.Options{HighAvailability: true, Kerberos: true, TLS: &hadooptest.Certificates{
		Authority: authority.Leaf, Server: authority.Issue(t, "localhost", time.Hour).Certificate, Client: client.Certificate,
	}})
	p := harness.New(t).UseHadoop(hadoopCluster, access.TLS{CA: authority.CertFile, Cert: client.CertFile, Key: client.KeyFile})
	writeJobs := func(tls keys, parallelism int) {
		clusterSpec := withKeytab(harness.NewYARNCluster(cluster.Application), hadooptest.Owner, hadoopCluster.Keytab(hadooptest.Owner))
		p.WriteJobs(harness.With(clusterSpec, "tls", tls), jobs{"orders": harness.With(p.NewCounterJob("orders"), "parallelism", parallelism)})
	}
	failOver := func(daemon hadooptest.Daemon) hadooptest.Daemon {
		t.Logf("%s killing the active %s", time.Now().Format("15:04:05.000"), daemon)
		return harness.Must(hadoopCluster.FailOver(t.Context(), daemon))(t)
	}
	assertSingleRun := func(run int) {
		t.Helper()
		p.WaitForState("orders", "running")
		p.WaitForOutputGrowth("orders")
		assertEqual(t, "the run", p.GetStatus("orders").Run, run)
		assertEqual(t, "applications", len(p.ListApplications()), 1)
	}

	writeJobs(keys{}, 1)
	p.Start("up").ExpectExit(exitFailed, "unknown authority (CN=office)", "tls.ca")
	writeJobs(keys{"ca": authority.CertFile}, 1)
	p.Start("up").ExpectExit(exitFailed, "tls.cert")
	trusted := keys{"ca": authority.CertFile, "cert": client.CertFile, "key": client.KeyFile}
	writeJobs(trusted, 1)
	p.Start("doctor").ExpectExit(0, "ResourceManager failover", "NameNode failover", "is on standby", "https://")

	// The NameNode is killed during the upload, and the ResourceManager after it has accepted the application.
	up := p.Start("up")
	up.WaitForOutput("uploading Flink")
	killedDaemons := []hadooptest.Daemon{failOver(hadooptest.NameNode)}
	p.WaitUntil("an application", func() bool { return len(p.ListApplications()) > 0 || up.HasExited() })
	killedDaemons = append(killedDaemons, failOver(hadooptest.ResourceManager))
	up.ExpectExit(0)
	assertSingleRun(1)
	p.Start("doctor").ExpectExit(exitFailed, "could not follow a failover")
	for _, daemon := range killedDaemons {
		harness.Check(t, hadoopCluster.Restart(t.Context(), daemon))
	}

	// Under serve a failover starts no run, and a JobManager that is killed during a failover is replaced once.
	server, _ := startServe(p.Project)
	failOver(hadooptest.NameNode)
	p.WaitForCheckpoints("orders", 3)
	assertSingleRun(1)
	p.KillJobManager("orders")
	failOver(hadooptest.ResourceManager)
	server.WaitForOutput("has recovered")
	assertSingleRun(2)

	writeJobs(trusted, 2)
	p.Run("up")
	assertSingleRun(3)
	p.Start("logs", "orders").ExpectExit(0, "Completed checkpoint")
	p.Run("down")
	waitForNoApplication(p)
	assertEqual(t, "staging directories", fmt.Sprint(p.ListStagingDirectories()), "[]")
	p.AssertExactlyOnce("orders")
}
