package test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"drey/internal/cluster"
	"drey/test/hadooptest"
	"drey/test/harness"
)

// routeThroughProxy routes drey's requests to one of Hadoop's web servers through a proxy.
func routeThroughProxy(t *testing.T, p harness.HadoopProject, serverURL string) *harness.Proxy {
	t.Helper()
	proxy := harness.NewProxy(t, serverURL)
	harness.Check(t, os.CopyFS(p.Path("hadoop"), os.DirFS(p.Hadoop.ConfDir)))
	for _, entry := range harness.Must(os.ReadDir(p.Path("hadoop")))(t) {
		if name := "hadoop/" + entry.Name(); strings.HasSuffix(name, "-site.xml") {
			p.WriteFile(name, strings.ReplaceAll(p.ReadFile(name), trimScheme(serverURL), trimScheme(proxy.URL)))
		}
	}
	p.Env = append(p.Env, "HADOOP_CONF_DIR="+p.Path("hadoop"))
	return proxy
}

func trimScheme(url string) string { return strings.TrimPrefix(url, "http://") }

func TestUnreachableJobIsUnknownAndIsRediscoveredOnNewPort(t *testing.T) {
	p := newYARNProject(t)
	resourceManagerProxy := routeThroughProxy(t, p, p.Hadoop.ResourceManagerURL)

	// The ResourceManager's responses are rewritten, so that drey has only a proxy's address for the JobManager.
	var jobManagerProxy atomic.Pointer[harness.Proxy]
	jobManagerProxy.Store(harness.NewProxy(t, resourceManagerProxy.URL))
	addressPattern := regexp.MustCompile(`"amRPCAddress":"([^"]+:\d+)"`)
	rewriteJobManagerAddress := func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		reply := httptest.NewRecorder()
		r.Header.Del("Accept-Encoding")
		forward.ServeHTTP(reply, r)
		w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
		w.WriteHeader(reply.Code)
		fmt.Fprint(w, addressPattern.ReplaceAllStringFunc(reply.Body.String(), func(field string) string {
			jobManagerProxy.Load().SetTarget(t, "http://"+addressPattern.FindStringSubmatch(field)[1])
			return fmt.Sprintf(`"amRPCAddress":%q`, trimScheme(jobManagerProxy.Load().URL))
		}))
	}
	resourceManagerProxy.SetHook(rewriteJobManagerAddress)
	p.WriteJobs(harness.NewYARNCluster(cluster.Application), jobs{"orders": p.NewCounterJob("orders")})
	p.Run("up")
	first := p.GetStatus("orders")
	assertEqual(t, "url", first.URL, jobManagerProxy.Load().URL)

	resourceManagerProxy.SetHook(harness.DropConnection)
	jobManagerProxy.Load().SetHook(harness.DropConnection)
	p.WaitForOutputGrowth("orders")
	assertEqual(t, "state", p.GetStatus("orders").State, "unknown")
	p.Start("up", "--yes", "--timeout", "3s").ExpectExit(exitUnknown)
	assertEqual(t, "applications", len(p.ListApplications()), 1)

	jobManagerProxy.Store(harness.NewProxy(t, resourceManagerProxy.URL))
	resourceManagerProxy.SetHook(rewriteJobManagerAddress)
	p.Run("up")
	found := p.GetStatus("orders")
	assertEqual(t, "state", found.State, "running")
	assertEqual(t, "job id", found.FlinkJobID, first.FlinkJobID)
	assertEqual(t, "url", found.URL, jobManagerProxy.Load().URL)
	p.WaitForOutputGrowth("orders")
}

func TestUnreachableOrForbiddenHDFSNeverCausesEmptyStart(t *testing.T) {
	p := newYARNProject(t)
	nameNode := routeThroughProxy(t, p, p.Hadoop.NameNodeURL)
	p.WriteJobs(harness.NewYARNCluster(cluster.Application), jobs{"orders": p.NewCounterJob("orders")})
	p.Run("up")
	p.WaitForOutputGrowth("orders")
	p.Run("cancel", "orders")
	waitForNoApplication(p)
	newest := p.GetStatus("orders").LatestSnapshot

	forwardAsNonMember := func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		query := r.URL.Query()
		query.Set("user.name", hadooptest.NonMember)
		r.URL.RawQuery = query.Encode()
		forward.ServeHTTP(w, r)
	}
	for _, pathPart := range []string{"/", "/orders/journal", "/orders/checkpoints"} {
		for code, fault := range map[int]harness.Hook{exitUnknown: harness.DropConnection, exitFailed: forwardAsNonMember} {
			nameNode.SetHook(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
				if strings.Contains(r.URL.Path, pathPart) {
					fault(w, r, forward)
				} else {
					forward.ServeHTTP(w, r)
				}
			})
			up := []string{"up", "orders"}
			if code == exitUnknown {
				up = append(up, "--timeout", "3s") // It retries until the timeout.
			}
			p.Start(up...).ExpectExit(code)
			assertEqual(t, "applications", len(p.ListApplications()), 0)
		}
	}
	nameNode.SetHook(nil)
	p.Run("up", "orders")
	assertEqual(t, "restoredFrom", p.GetStatus("orders").RestoredFrom, newest)
	p.WaitForOutputGrowth("orders")
}
