package dist

import (
	"crypto/sha1"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// startMirror serves files by their base names, as the user's Maven repository.
func startMirror(t *testing.T, files map[string]string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, ok := files[path.Base(r.URL.Path)]; ok {
			fmt.Fprint(w, content)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv(repositoryVariable, strings.Replace(server.URL, "//", "//me:s3cret@", 1)+"/maven/")
}

func createMirrorFiles(version, content string) map[string]string {
	jar := "flink-s3-fs-hadoop-" + version + ".jar"
	return map[string]string{jar: content, jar + ".sha1": fmt.Sprintf("%x  %s\n", sha1.Sum([]byte(content)), jar)}
}

// readPlugin enables the plugin and returns its content.
func readPlugin(t *testing.T, files ...string) (string, error) {
	t.Helper()
	plain, err := Open(createHome(t, append(files, "lib/flink-dist-1.20.11.jar", "lib/other.jar", "plugins/jmx/jmx.jar")...))
	requireNoError(t, err)
	with, err := plain.WithPlugin(t.Context(), S3Hadoop, discardProgress)
	if err != nil {
		return "", err
	}
	plugins, err := with.ListPluginFiles()
	requireNoError(t, err)
	if plain.HasPlugin(S3Hadoop) || !with.HasPlugin(S3Hadoop) || len(plugins) != 2 || !slices.Equal(with.LibraryJars, plain.LibraryJars) {
		t.Fatalf("%+v became %+v, with the plugins %q", plain, with, plugins)
	}
	content, err := os.ReadFile(filepath.Join(with.Home, plugins[0]))
	return string(content), err
}

func assertPlugin(t *testing.T, expected string, files ...string) {
	t.Helper()
	if actual, err := readPlugin(t, files...); actual != expected || err != nil {
		t.Errorf("the plugin contains %q (%v), expected %q", actual, err, expected)
	}
}

func TestPluginComesFromOptOrIsFetchedOnce(t *testing.T) {
	useEmptyCache(t)
	startMirror(t, createMirrorFiles("1.20.11", "fetched"))
	assertPlugin(t, "", "opt/flink-s3-fs-hadoop-1.20.11.jar")
	assertPlugin(t, "fetched")
	startMirror(t, nil)
	assertPlugin(t, "fetched")
}

func TestFailedPluginDownloadReportsCauseAndRemedy(t *testing.T) {
	useEmptyCache(t)
	damaged := createMirrorFiles("1.20.11", "whole")
	damaged["flink-s3-fs-hadoop-1.20.11.jar"] = "who"
	for cause, files := range map[string]map[string]string{"checksum": damaged, "404": createMirrorFiles("1.20.10", "another patch")} {
		startMirror(t, files)
		for range 2 {
			_, err := readPlugin(t)
			assertError(t, err, cause)
			assertError(t, err, "copy that jar into")
			if strings.Contains(fmt.Sprint(err), "s3cret") {
				t.Errorf("%v shows the mirror's password", err)
			}
		}
	}
}
