package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"drey/internal/cluster"
	"drey/internal/storage"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/tier"
)

// listStoredFiles returns the paths of all files below dir on HDFS.
func listStoredFiles(p harness.HadoopProject, dir string) (paths []string) {
	p.T.Helper()
	for _, entry := range harness.Must(p.HDFS.List(p.T.Context(), dir))(p.T) {
		if path := storage.Join(dir, entry.Name); entry.IsDir {
			paths = append(paths, listStoredFiles(p, path)...)
		} else {
			paths = append(paths, path)
		}
	}
	return paths
}

// listLaunchFiles returns the paths of the files that the project's YARN applications share, and of its session claims.
func listLaunchFiles(p harness.HadoopProject) []string {
	return slices.Concat(listStoredFiles(p, p.StatePath("_flink")), listStoredFiles(p, p.StatePath("_sessions")))
}

// expireLaunchFiles makes them older than gc's minimum age of one day.
func expireLaunchFiles(p harness.HadoopProject) {
	p.T.Helper()
	query := fmt.Sprint("?op=SETTIMES&modificationtime=", time.Now().Add(-48*time.Hour).UnixMilli())
	for _, path := range listLaunchFiles(p) {
		harness.Must(p.Hadoop.CallDaemon(p.T.Context(), hadooptest.NameNode, http.MethodPut, "/webhdfs/v1"+strings.TrimPrefix(path, p.Hadoop.HDFS)+query, ""))(p.T)
	}
}

func TestGCDeletesOnlyTheSharedFilesAndClaimsOfTerminatedYARNSessions(t *testing.T) {
	tier.RequireExtended(t)
	p := newYARNProject(t)
	deployWithLibrary := func(class string) {
		buildLibrary(p.Project, "lib", class, "public class "+class+" {}")
		session := harness.With(harness.NewYARNCluster(cluster.Session), "libs", []string{"lib/" + class + ".jar"})
		p.WriteJobs(session, jobs{"orders": p.NewCounterJob("orders", "needs="+class)})
		p.Run("up")
	}
	deployWithLibrary("OldDriver")
	oldClaim := listStoredFiles(p, p.StatePath("_sessions"))[0]
	deployWithLibrary("NewDriver")
	sessionID, allFiles := assertOnlySession(p), listLaunchFiles(p)
	p.Run("gc", "--yes")
	assertEqual(t, "files after a gc on the same day", fmt.Sprint(listLaunchFiles(p)), fmt.Sprint(allFiles))

	expected := slices.DeleteFunc(slices.Clone(allFiles), func(path string) bool { return path == oldClaim || strings.HasSuffix(path, "OldDriver.jar") })
	assertEqual(t, "number of unused files", len(allFiles)-len(expected), 2)
	expireLaunchFiles(p)
	p.Run("gc", "--yes")
	assertEqual(t, "files beside a live session", fmt.Sprint(listLaunchFiles(p)), fmt.Sprint(expected))
	p.Run("restart", "orders")
	assertEqual(t, "session", assertOnlySession(p), sessionID)

	p.Run("down")
	waitForNoApplication(p)
	p.Run("gc", "--yes")
	assertEqual(t, "files without a session", fmt.Sprint(listLaunchFiles(p)), "[]")
	p.Run("up", "orders")
	assertOnlySession(p)
}
