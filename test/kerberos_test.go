package test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-krb5/krb5/keytab"
	"github.com/shirou/gopsutil/v4/process"

	"drey/internal/cluster"
	"drey/internal/storage"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/kdctest"
)

// credentialLifetime is the lifetime of shortLivedPrincipal's tickets and of every HDFS delegation token.
const (
	credentialLifetime  = time.Minute
	shortLivedPrincipal = hadooptest.Owner + "/brief@" + kdctest.Realm
)

func withKeytab(clusterSpec keys, principal, path string) keys {
	return harness.With(clusterSpec, "kerberos", keys{"principal": principal, "keytab": path})
}

func TestKerberosJobWithKeytabOutlivesItsCredentials(t *testing.T) {
	t.Parallel()
	securedCluster := harness.StartHadoop(t, hadooptest.Options{Kerberos: true, Settings: map[string]string{
		"dfs.namenode.delegation.token.max-lifetime":   fmt.Sprint(credentialLifetime.Milliseconds()),
		"dfs.namenode.delegation.token.renew-interval": fmt.Sprint(credentialLifetime.Milliseconds()),
	}})
	p := harness.New(t).UseHadoop(securedCluster)
	p.Env = append(p.Env, "KRB5CCNAME="+p.Path("no-ticket"))
	harness.Check(t, securedCluster.KDC.AddPrincipal(t.Context(), shortLivedPrincipal, credentialLifetime, p.Path("shared.keytab")))
	harness.Check(t, securedCluster.KDC.AddPrincipal(t.Context(), "neighbour", time.Hour, p.Path("shared.keytab")))
	yarnCluster := harness.NewYARNCluster(cluster.Application)
	// By default Flink waits an hour after a failed token renewal, and one may fall into the NameNode's restart.
	yarnCluster["config"].(harness.Map)["security.delegation.tokens.renewal.retry.backoff"] = "2 s"
	p.WriteJobs(withKeytab(yarnCluster, shortLivedPrincipal, "shared.keytab"), jobs{"orders": p.NewCounterJob("orders")})
	p.Start("doctor").ExpectExit(0, shortLivedPrincipal+", from", "delegation tokens")
	server, _ := startServe(p.Project)
	p.Run("up")
	started, first := time.Now(), p.GetStatus("orders")
	assertEqual(t, "the application's user", p.ListApplications()[0].User, hadooptest.Owner)
	assertKeytabIsPrivate(p, p.Path("shared.keytab"))

	time.Sleep(time.Until(started.Add(credentialLifetime + 5*time.Second)))
	// Open connections are not authenticated again, so force the job to reconnect.
	harness.Check(t, securedCluster.Restart(t.Context(), hadooptest.NameNode))
	p.WaitForCheckpoints("orders", 5)
	assertEqual(t, "applicationId after token expiry", p.GetStatus("orders").ApplicationID, first.ApplicationID)
	p.WaitForOutputGrowth("orders")

	p.KillJobManager("orders")
	server.WaitForOutput("has recovered")
	p.WaitForOutputGrowth("orders")
	assertEqual(t, "applications", len(p.ListApplications()), 1)
	p.Run("down")
	waitForNoApplication(p)
	assertEqual(t, "staging directories", fmt.Sprint(p.ListStagingDirectories()), "[]")
	p.AssertExactlyOnce("orders")
	assertNoKeyMaterial(t, "serve's log", []byte(server.Output()), p.Path("shared.keytab"))
}

// assertKeytabIsPrivate searches everything that drey writes for the keys. Only the containers may have them unencrypted,
// and only the principal's.
func assertKeytabIsPrivate(p harness.HadoopProject, path string) {
	t, shipped := p.T, 0
	var visit func(dir string)
	visit = func(dir string) {
		for _, entry := range harness.Must(p.HDFS.List(t.Context(), dir))(t) {
			switch name := storage.Join(dir, entry.Name); {
			case entry.Name == "checkpoints" || strings.HasSuffix(name, ".jar"):
			case entry.IsDir:
				visit(name)
			case strings.HasSuffix(name, ".keytab.encrypted"):
				shipped++
				mode := harness.Must(p.Hadoop.GetMode(t.Context(), strings.TrimPrefix(name, p.Hadoop.HDFS)))(t)
				if mode != fs.FileMode(0o600) || !strings.Contains(name, "/_staging/") {
					t.Errorf("%s has the mode %o, expected 600 in the staging directory", name, mode)
				}
				fallthrough
			default:
				assertNoKeyMaterial(t, name, harness.Must(storage.ReadFile(t.Context(), p.HDFS, name))(t), path)
			}
		}
	}
	visit(p.StatePath())
	if shipped != 1 {
		t.Errorf("%d keytabs are staged, expected 1", shipped)
	}
	assertNoKeyMaterial(t, "the job's log", []byte(p.Run("logs", "orders")), path)
	for _, container := range p.Hadoop.ListContainers(p.GetStatus("orders").ApplicationID) {
		leader := &process.Process{Pid: int32(container.ProcessGroup)}
		assertNoKeyMaterial(t, "a command line", []byte(harness.Must(leader.Cmdline())(t)), path)
		decrypted := harness.Must(leader.Cwd())(t) + "/krb5.keytab"
		assertEqual(t, "mode of "+decrypted, harness.Must(os.Stat(decrypted))(t).Mode(), 0o600)
		for _, entry := range harness.Must(keytab.Load(decrypted))(t).Entries {
			assertEqual(t, "principal in "+decrypted, entry.Principal.String(), shortLivedPrincipal)
		}
	}
}

// delegationTokenPattern matches a delegation token's kind at each of the three base64 alignments, and the URL parameter.
var delegationTokenPattern = regexp.MustCompile(`REVMRUdBVElPTl9U|RUxFR0FUSU9OX1RP|TEVHQVRJT05fVE9L|delegation=`)

func assertNoKeyMaterial(t testing.TB, description string, content []byte, keytabPath string) {
	t.Helper()
	for _, entry := range harness.Must(keytab.Load(keytabPath))(t).Entries {
		key := entry.Key.KeyValue
		for _, variant := range []string{string(key), fmt.Sprintf("%x", key), base64.RawStdEncoding.EncodeToString(key)} {
			if bytes.Contains(content, []byte(variant)) || delegationTokenPattern.Match(content) {
				t.Fatalf("%s contains a Kerberos key or a delegation token", description)
			}
		}
	}
}

// This test has a cluster of its own, since without a keytab a session that starts slowly would outlive credentialLifetime.
func TestKerberosWithTicketCacheAndCredentialErrors(t *testing.T) {
	t.Parallel()
	p := harness.New(t).UseHadoop(harness.StartHadoop(t, hadooptest.Options{Kerberos: true}))
	kdc, clusterSpec := p.Hadoop.KDC, harness.NewYARNCluster(cluster.Session)
	p.WriteJobs(clusterSpec, jobs{"orders": p.NewCounterJob("orders")})
	p.Start("up").ExpectExit(0, "with no keytab the job loses HDFS")
	p.WaitForOutputGrowth("orders")
	p.Run("stop", "orders")
	p.Run("verify", "orders")
	stopped := p.GetStatus("orders")
	p.Run("down")

	// With each of these credential errors, a job that has state must not be reported as new.
	assertUpFails := func(cause string, env ...string) {
		t.Helper()
		q := *p.Project
		q.Env = append(append([]string{}, p.Env...), env...)
		for _, command := range [][]string{{"up", "orders"}, {"snapshots", "orders"}, {"doctor"}} {
			q.Start(command...).ExpectExit(exitFailed, cause)
		}
		if listed := q.Start("list").WaitForExit(); !strings.Contains(listed.Stdout+listed.Stderr, cause) || strings.Contains(listed.Stdout, " new ") {
			t.Fatalf("drey list printed:\n%s%s\nexpected the credential error and no new job", listed.Stdout, listed.Stderr)
		}
	}
	harness.Check(t, kdc.RunKinit(t.Context(), hadooptest.Owner, p.Hadoop.Keytab(hadooptest.Owner), p.Path("brief"), time.Second))
	time.Sleep(2 * time.Second)
	assertUpFails("expired at", "KRB5CCNAME="+p.Path("brief"))
	assertUpFails("there is no Kerberos ticket", "KRB5CCNAME="+p.Path("absent"))
	assertUpFails("of type KEYRING", "KRB5CCNAME=KEYRING:persistent:1000")
	assertUpFails("use another principal", "KRB5CCNAME="+p.Hadoop.TicketCache(hadooptest.NonMember))

	harness.Check(t, kdc.AddPrincipal(t.Context(), "rotated", time.Hour, p.Path("old.keytab")))
	harness.Check(t, kdc.RunKadmin(t.Context(), "cpw", "-randkey", "rotated"))
	p.WriteJobs(withKeytab(clusterSpec, "rotated", "old.keytab"), jobs{"orders": p.NewCounterJob("orders")})
	assertUpFails("get a new keytab")

	skewedKDC := harness.Must(kdctest.Start(t.Context(), time.Hour))(t)
	defer func() { harness.Check(t, skewedKDC.Stop()) }()
	harness.Check(t, skewedKDC.AddPrincipal(t.Context(), hadooptest.Owner, time.Hour, p.Path("ahead.keytab")))
	p.WriteJobs(withKeytab(clusterSpec, hadooptest.Owner, "ahead.keytab"), jobs{"orders": p.NewCounterJob("orders")})
	assertUpFails("clock skew", "KRB5_CONFIG="+skewedKDC.Config)

	p.WriteJobs(clusterSpec, jobs{"orders": p.NewCounterJob("orders")})
	p.Env = append(p.Env, p.Hadoop.EnvAs(hadooptest.Teammate)...)
	assertEqual(t, "latestSnapshot for another team member", p.GetStatus("orders").LatestSnapshot, stopped.LatestSnapshot)
	assertEqual(t, "applications", len(p.ListApplications()), 0)
}

func TestKerberosOnRPCOnlyIsReported(t *testing.T) {
	t.Parallel()
	rpcOnlyCluster := harness.StartHadoop(t, hadooptest.Options{Kerberos: true, Settings: map[string]string{
		"hadoop.http.filter.initializers": "org.apache.hadoop.http.lib.StaticUserWebFilter",
		"hadoop.http.authentication.type": "simple",
	}})
	p := harness.New(t).UseHadoop(rpcOnlyCluster)
	p.WriteJobs(harness.NewYARNCluster(cluster.Application), jobs{"orders": p.NewCounterJob("orders")})
	for _, command := range []string{"doctor", "up"} {
		p.Start(command).ExpectExit(exitFailed, "not on its web ports", "hadoop.http.authentication.type")
	}
	assertEqual(t, "applications", len(p.ListApplications()), 0)
}
