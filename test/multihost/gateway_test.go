package multihost

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/internal/hadoop"
	"drey/internal/storage"
	"drey/internal/storage/hdfs"
	"drey/internal/storage/storagetest"
	"drey/test/hadooptest"
	"drey/test/harness"
)

// These tests depend on default ports, which only a host of their own has free.

const nameNodeWebKey, routerWebKey = "dfs.namenode.http-address", "dfs.federation.router.http-address"

// useClientConfiguration gives drey a Hadoop configuration with only the ResourceManager's addresses and the given settings.
func (p *project) useClientConfiguration(settings map[string]string) {
	p.T.Helper()
	clusterConf := harness.Must(hadoop.Load(p.Hadoop.LookupAs(hadooptest.Owner)))(p.T)
	for _, key := range []string{"yarn.application.classpath", "yarn.resourcemanager.webapp.address"} {
		settings[key] = clusterConf.Get(key)
	}
	confDir := p.T.TempDir()
	harness.Check(p.T, hadooptest.WriteConfiguration(confDir, settings))
	p.Env = append(p.Env, "HADOOP_CONF_DIR="+confDir)
}

// openStore returns a client for the file system of root, whose Hadoop configuration has only the given settings.
func openStore(t *testing.T, root string, settings map[string]string) storage.Store {
	t.Helper()
	env := map[string]string{"HADOOP_CONF_DIR": t.TempDir(), "HADOOP_USER_NAME": hadooptest.Owner}
	harness.Check(t, hadooptest.WriteConfiguration(env["HADOOP_CONF_DIR"], settings))
	conf := harness.Must(hadoop.Load(func(name string) (string, bool) { return env[name], env[name] != "" }))(t)
	scheme, authority, _ := storage.Split(root)
	return harness.Must(hdfs.New(conf, scheme, authority, root))(t)
}

func TestNameNodeAtHadoop2sWebPort(t *testing.T) {
	p := newSharedProject(t, cluster.Application)
	p.writeRelease("first", 1)
	p.useClientConfiguration(map[string]string{"fs.defaultFS": p.Hadoop.HDFS})
	p.Start("history", jobName).ExpectExit(exitUnknown, "50070 on Hadoop 2", "set "+nameNodeWebKey)
	p.useClientConfiguration(map[string]string{"fs.defaultFS": p.Hadoop.HDFS, nameNodeWebKey: "0.0.0.0:50070"})
	p.Run("history", jobName)
}

func TestHttpFSIsRejectedByName(t *testing.T) {
	p := newSharedProject(t, cluster.Application)
	gateway, directory := harness.Must(p.Hadoop.StartHTTPFS(t.Context()))(t), "/team/"+p.Name
	harness.Check(t, p.HDFS.Create(t.Context(), p.Hadoop.HDFS+directory+"/file", strings.NewReader("content")))
	_, err := storage.ReadFile(t.Context(), openStore(t, gateway, nil), gateway+directory+"/file")
	if !strings.Contains(fmt.Sprint(err), "is an HttpFS gateway") {
		t.Errorf("the error of a read is %v, expected one that names HttpFS", err)
	}
	p.State = gateway + directory
	p.writeRelease("first", 1)
	p.Start("up").ExpectExit(exitFailed, "is an HttpFS gateway")
	assertEqual(t, "applications", len(p.ListApplications()), 0)
}

func TestFederationRouter(t *testing.T) {
	p := newSharedProject(t, cluster.Application)
	router := harness.Must(p.Hadoop.StartRouter(t.Context()))(t)
	routerSettings := map[string]string{"fs.defaultFS": router, routerWebKey: "0.0.0.0:50071"}
	t.Run("conformance", func(t *testing.T) {
		storagetest.Run(t, func(t *testing.T) storagetest.Fixture {
			root := "/team/" + rand.Text()
			harness.Check(t, p.Hadoop.Mkdir(t.Context(), root, hadooptest.Owner, hadooptest.Team, 0o700))
			return storagetest.Fixture{
				Store: openStore(t, router+root, routerSettings), Root: router + root,
				Chmod: func(path string, mode fs.FileMode) error {
					return p.Hadoop.Chmod(t.Context(), strings.TrimPrefix(path, router), mode)
				},
				Mode: func(path string) (fs.FileMode, error) {
					return p.Hadoop.GetMode(t.Context(), strings.TrimPrefix(path, router))
				},
			}
		})
	})

	// An entropy marker has no effect on HDFS.
	p.State += "/_entropy_"
	p.clusterSpec["config"].(keys)["s3.entropy.key"] = "_entropy_"
	p.writeRelease("first", 1)
	p.useClientConfiguration(map[string]string{"fs.defaultFS": router})
	p.Start("up").ExpectExit(exitUnknown, "50071 on a federation router")
	p.useClientConfiguration(routerSettings)
	p.Run("up")
	p.waitForOutputGrowth()
}
