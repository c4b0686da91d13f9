package harness

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"drey/internal/access"
	"drey/internal/cluster"
	"drey/internal/hadoop"
	"drey/internal/storage"
	"drey/internal/storage/hdfs"
	"drey/test/hadooptest"
)

var getSharedHadoop = sync.OnceValues(func() (*hadooptest.Cluster, error) {
	started, err := hadooptest.Start(context.Background(), hadooptest.Options{})
	if err == nil {
		RegisterExitHook(started.Stop)
	}
	return started, err
})

// StartHadoop starts a cluster that is stopped when the test ends.
func StartHadoop(t testing.TB, options hadooptest.Options) *hadooptest.Cluster {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a JVM")
	}
	started := Must(hadooptest.Start(t.Context(), options))(t)
	t.Cleanup(func() { Check(t, started.Stop()) })
	return started
}

// HadoopProject is a project whose state is on HDFS.
type HadoopProject struct {
	*Project
	Hadoop *hadooptest.Cluster
	// HDFS is a client that acts as hadooptest.Owner.
	HDFS storage.Store
}

// UseSharedHadoop is UseHadoop on the shared cluster. A test that disrupts that cluster must not be parallel.
func (p *Project) UseSharedHadoop() HadoopProject {
	p.T.Helper()
	return p.UseHadoop(Must(getSharedHadoop())(p.T))
}

// UseHadoop moves the project's state to HDFS, and removes java and hadoop from its commands' PATH. The project's
// applications are killed when the test ends.
func (p *Project) UseHadoop(target *hadooptest.Cluster, trust ...access.TLS) HadoopProject {
	p.T.Helper()
	Must(InstallFlink(p.T.Context(), p.Flink))(p.T)
	p.State = "hdfs:///team/" + p.Name
	Check(p.T, target.Mkdir(p.T.Context(), "/team/"+p.Name, hadooptest.Owner, hadooptest.Team, 0o770))
	p.Env = append(append(p.Env, target.EnvAs(hadooptest.Owner)...), "PATH=/nowhere", "JAVA_HOME=")
	credentials := hadoop.Credentials{TLS: func() ([]access.TLS, error) { return trust, nil }}
	conf := Must(hadoop.LoadWithCredentials(target.LookupAs(hadooptest.Owner), credentials))(p.T)
	scheme, authority, _ := storage.Split(target.HDFS)
	h := HadoopProject{p, target, Must(hdfs.New(conf, scheme, authority, conf.Qualify(p.State)))(p.T)}
	p.T.Cleanup(func() {
		for _, app := range h.ListApplications() {
			h.KillApplication(app.ID)
			p.WaitUntil("the termination of "+app.ID, func() bool { return len(target.ListContainers(app.ID)) == 0 })
		}
	})
	return h
}

// NewYARNCluster returns the job file section of a YARN cluster with small containers and low JVM startup cost.
func NewYARNCluster(mode cluster.Mode) Map {
	return Map{"type": "yarn", "mode": mode, "config": Map{
		"jobmanager.memory.process.size": "900m", "taskmanager.memory.process.size": "1100m",
		"taskmanager.numberOfTaskSlots": "4", "env.java.opts.jobmanager": fastStartOptions, "env.java.opts.taskmanager": fastStartOptions,
	}}
}

const fastStartOptions = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

// Application is an application in the ResourceManager's list.
type Application struct {
	ID, Name, State, Queue, User, ApplicationTags string
}

// ListApplications returns the live applications that have the project's name in their tags or their own name.
func (h HadoopProject) ListApplications() []Application {
	h.T.Helper()
	const live = "/ws/v1/cluster/apps?states=NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING"
	text := Must(h.Hadoop.CallDaemon(context.Background(), hadooptest.ResourceManager, http.MethodGet, live, ""))(h.T)
	var reply struct{ Apps struct{ App []Application } }
	Check(h.T, json.Unmarshal(text, &reply))
	return slices.DeleteFunc(reply.Apps.App, func(app Application) bool { return !strings.Contains(app.ApplicationTags+app.Name, h.Name) })
}

// KillApplication does what yarn application -kill does, without waiting.
func (h HadoopProject) KillApplication(id string) {
	h.T.Helper()
	h.Hadoop.ListContainers(id) // This records the containers before their PID files are deleted.
	Must(h.Hadoop.CallDaemon(context.Background(), hadooptest.ResourceManager, http.MethodPut, "/ws/v1/cluster/apps/"+id+"/state", `{"state":"KILLED"}`))(h.T)
}

// KillJobManager sends SIGKILL to a job's application master.
func (h HadoopProject) KillJobManager(job string) {
	h.T.Helper()
	Check(h.T, syscall.Kill(-h.Hadoop.ListContainers(h.GetStatus(job).ApplicationID)[0].ProcessGroup, syscall.SIGKILL))
}

// StatePath returns a path in the project's state directory on HDFS.
func (h HadoopProject) StatePath(names ...string) string {
	return storage.Join(h.Hadoop.HDFS, append([]string{"team", h.Name, h.Name}, names...)...)
}

// ListStagingDirectories returns the names of the project's staging directories.
func (h HadoopProject) ListStagingDirectories() []string {
	h.T.Helper()
	entries, err := h.HDFS.List(context.Background(), h.StatePath("_staging"))
	if !errors.Is(err, fs.ErrNotExist) {
		Check(h.T, err)
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names
}
