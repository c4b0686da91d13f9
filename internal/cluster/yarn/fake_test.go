package yarn

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/hadoop"
	"drey/internal/storage/file"
)

type object = map[string]any

// fakeYARN is a ResourceManager, its one NodeManager and every application's JobManager, all at one address.
type fakeYARN struct {
	*httptest.Server
	t          *testing.T
	projectDir string
	runtime    flink.Runtime

	sync.Mutex
	generation, issuedIDCount int
	apps                      map[string]*application
	submitted                 []submission
	requestCount              int
	nodeHost                  string
	// nodeState is the state of every application on the node. With none, the node has forgotten them.
	nodeState   string
	nodeStarted int64
	// nodeContainerIDs is what the node lists as every application's containers, unless it is nil.
	nodeContainerIDs any
	// faults replace the handlers, by a prefix of "METHOD /path".
	faults map[string]http.HandlerFunc
}

func newFakeYARN(t *testing.T) *fakeYARN {
	f := &fakeYARN{
		t: t, projectDir: t.TempDir(), runtime: flink.Runtime{Version: "2.2.1", Home: t.TempDir()},
		generation: 1, apps: map[string]*application{}, nodeHost: "localhost", faults: map[string]http.HandlerFunc{},
	}
	writeJar(t, filepath.Join(f.runtime.Home, "lib", "flink-dist-2.2.1.jar"), "dist")
	routes := f.newRoutes()
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.Lock()
		defer f.Unlock()
		f.requestCount++
		for prefix, fault := range f.faults {
			if strings.HasPrefix(r.Method+" "+r.URL.Path, prefix) {
				fault(w, r)
				return
			}
		}
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(f.Close)
	return f
}

func writeJar(t *testing.T, path, content string) {
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	out, err := os.Create(path)
	requireNoError(t, err)
	defer out.Close()
	jar := zip.NewWriter(out)
	entry, err := jar.CreateHeader(&zip.FileHeader{Name: "entry"})
	requireNoError(t, err)
	fmt.Fprint(entry, content)
	requireNoError(t, jar.Close())
}

func newResponseHandler(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func (f *fakeYARN) newRoutes() http.Handler {
	routes := http.NewServeMux()
	serve := func(pattern string, reply func(*http.Request) object) {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if body := reply(r); body != nil {
				requireNoError(f.t, json.NewEncoder(w).Encode(body))
				return
			}
			newResponseHandler(http.StatusNotFound, `{"RemoteException":{"exception":"NotFoundException","message":"app not found"}}`)(w, r)
		})
	}
	address := func() string { return f.Listener.Addr().String() }
	serve("/ws/v1/cluster/info", func(*http.Request) object {
		return object{"clusterInfo": clusterInfo{ID: int64(f.generation), Store: "NullRMStateStore"}}
	})
	serve("/ws/v1/cluster/nodes", func(*http.Request) object {
		return object{"nodes": object{"node": []node{{f.nodeHost, address()}}}}
	})
	serve("POST /ws/v1/cluster/apps/new-application", func(*http.Request) object {
		f.issuedIDCount++
		return object{"application-id": fmt.Sprintf("application_%d_%04d", f.generation, f.issuedIDCount), "maximum-resource-capability": containerSize{2048, 4}}
	})
	routes.HandleFunc("POST /ws/v1/cluster/apps", func(w http.ResponseWriter, r *http.Request) {
		var s submission
		requireNoError(f.t, json.NewDecoder(r.Body).Decode(&s))
		if f.apps[s.ID] == nil {
			f.submitted = append(f.submitted, s)
			f.apps[s.ID] = &application{ID: s.ID, Name: s.Name, State: "RUNNING", Tags: strings.Join(s.Tags.Tag, ","), MasterAddress: address()}
		}
		w.WriteHeader(http.StatusAccepted)
	})
	serve("GET /ws/v1/cluster/apps", func(r *http.Request) object {
		var live []*application
		for _, app := range f.apps {
			if !app.isTerminated() && strings.Contains(app.Tags, r.FormValue("applicationTags")) {
				live = append(live, app)
			}
		}
		return object{"apps": object{"app": live}}
	})
	serve("GET /ws/v1/cluster/apps/{id}", func(r *http.Request) object {
		if app := f.apps[r.PathValue("id")]; app != nil {
			return object{"app": app}
		}
		return nil
	})
	serve("PUT /ws/v1/cluster/apps/{id}/state", func(r *http.Request) object {
		app := f.apps[r.PathValue("id")]
		app.State, app.FinishedMillis = "KILLED", time.Now().UnixMilli()
		return object{"state": app.State}
	})
	serve("/ws/v1/cluster/apps/{id}/appattempts", func(*http.Request) object {
		return object{"appAttempts": object{"appAttempt": container{"container_1_0001_01_000001", address(), "attempt_1", 100}}}
	})
	serve("/ws/v1/node/info", func(*http.Request) object { return object{"nodeInfo": object{"nmStartupTime": f.nodeStarted}} })
	serve("/ws/v1/node/apps/{id}", func(*http.Request) object {
		if f.nodeState == "" {
			return nil
		}
		app := object{"state": f.nodeState}
		if f.nodeContainerIDs != nil {
			app["containerids"] = f.nodeContainerIDs
		}
		return object{"app": app}
	})
	serve("/overview", func(*http.Request) object { return object{"flink-version": f.runtime.Version} })
	return routes
}

func (f *fakeYARN) updateLocked(change func()) {
	f.Lock()
	defer f.Unlock()
	change()
}

// newProvider returns one with no memory, as each command has.
func (f *fakeYARN) newProvider() *Provider {
	dir := f.t.TempDir()
	site := fmt.Sprintf(`<configuration><property name="yarn.resourcemanager.webapp.address" value="%s"/></configuration>`, f.Listener.Addr())
	requireNoError(f.t, os.WriteFile(filepath.Join(dir, "yarn-site.xml"), []byte(site), 0o600))
	env := map[string]string{"HADOOP_CONF_DIR": dir, "HADOOP_USER_NAME": "owner"}
	conf, err := hadoop.Load(func(name string) (string, bool) { value, ok := env[name]; return value, ok })
	requireNoError(f.t, err)
	return New("Test", conf, file.New(f.projectDir), f.projectDir, func(string) {})
}

func (f *fakeYARN) startApplication() cluster.Instance {
	return startInstance(f.t, f.newProvider(), newRequest(cluster.Application, f.runtime))
}
