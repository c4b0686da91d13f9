package fetch_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"drey/internal/fetch"
	"drey/internal/storage/file"
)

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// buildJar returns a jar with one entry of that name.
func buildJar(t testing.TB, entryName string) []byte {
	var content bytes.Buffer
	writer := zip.NewWriter(&content)
	_, err := writer.Create(entryName)
	requireNoError(t, err)
	requireNoError(t, writer.Close())
	return content.Bytes()
}

func writeFile(t testing.TB, path string, content []byte, age time.Duration) {
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	requireNoError(t, os.WriteFile(path, content, 0o600))
	requireNoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
}

// fixture is a directory, an HTTPS server for it and an empty cache.
type fixture struct {
	*testing.T
	directory, url string
	handler        http.Handler
	requestCount   int
	lines          []string
}

func newFixture(t *testing.T) *fixture {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	f := &fixture{T: t, directory: t.TempDir()}
	f.handler = http.FileServer(http.Dir(f.directory))
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.requestCount++
		f.handler.ServeHTTP(w, r)
	}))
	original := http.DefaultTransport
	http.DefaultTransport, f.url = server.Client().Transport, server.URL
	t.Cleanup(func() { http.DefaultTransport = original; server.Close() })
	return f
}

// newFetcher returns the fetcher of a new command.
func (f *fixture) newFetcher() *fetch.Fetcher {
	f.lines, f.requestCount = nil, 0
	return &fetch.Fetcher{Store: file.New(f.directory), Report: func(line string) { f.lines = append(f.lines, line) }}
}

func (f *fixture) assertFetched(location string, expected []byte, expectedDownloadCount int) fetch.File {
	f.Helper()
	fetched, err := f.newFetcher().FetchURL(f.Context(), location)
	requireNoError(f, err)
	content, err := os.ReadFile(fetched.Path)
	requireNoError(f, err)
	if !bytes.Equal(content, expected) || fetched.SHA256 != fmt.Sprintf("%x", sha256.Sum256(expected)) {
		f.Errorf("%s: actual %q with SHA-256 %s, expected %q", location, content, fetched.SHA256, expected)
	}
	if len(f.lines) != expectedDownloadCount {
		f.Errorf("%s: actual downloads %q, expected %d", location, f.lines, expectedDownloadCount)
	}
	return fetched
}

func TestFileIsDownloadedAgainOnlyIfItMayHaveChanged(t *testing.T) {
	f := newFixture(t)
	path := filepath.Join(f.directory, "job.jar")
	for _, location := range []string{f.url + "/job.jar", path} {
		first, second, third := buildJar(t, "a"), buildJar(t, "b"), buildJar(t, "c")
		writeFile(t, path, first, time.Hour)
		f.assertFetched(location, first, 1)
		cached := f.assertFetched(location, first, 0)
		requireNoError(t, os.WriteFile(cached.Path, second, 0o600))
		f.assertFetched(location, first, 1)

		// Both have the same size, and probably the same second.
		writeFile(t, path, second, 0)
		f.assertFetched(location, second, 1)
		writeFile(t, path, third, 0)
		f.assertFetched(location, third, 1)
	}
}

func TestFileWithChecksumNeedsOneRequest(t *testing.T) {
	f := newFixture(t)
	writeFile(t, filepath.Join(f.directory, "rules.txt"), []byte("rule"), 0)
	plain := httptest.NewServer(f.handler)
	defer plain.Close()
	for _, server := range []string{f.url, plain.URL} {
		location := fmt.Sprintf("%s/rules.txt#sha256=%X", server, sha256.Sum256([]byte("rule")))
		f.assertFetched(location, []byte("rule"), 1)
		if f.assertFetched(location, []byte("rule"), 0); f.requestCount != 0 {
			t.Errorf("actual %d requests, expected none", f.requestCount)
		}
	}
}

func TestBadDownloadIsRejectedWithoutItsSecrets(t *testing.T) {
	f := newFixture(t)
	writeFile(t, filepath.Join(f.directory, "login.jar"), []byte("<html>"), time.Hour)
	writeFile(t, filepath.Join(f.directory, "job.jar"), buildJar(t, "a"), time.Hour)
	closed := httptest.NewServer(nil)
	closed.Close()
	routes := http.NewServeMux()
	routes.Handle("/", f.handler)
	routes.Handle("/plain.jar", http.RedirectHandler(closed.URL+"/job.jar", http.StatusFound))
	routes.Handle("/loop.jar", http.RedirectHandler("/loop.jar?token=hush", http.StatusFound))
	routes.HandleFunc("/short.txt", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") })
	f.handler = routes
	wrongChecksum := "#sha256=" + strings.Repeat("0", 64)
	for location, expected := range map[string]string{
		f.url + "/absent.jar?token=hush":                   "404 Not Found",
		f.url + "/login.jar":                               "login.jar is not a jar",
		f.url + "/short.txt":                               "unexpected EOF",
		f.url + "/job.jar" + wrongChecksum:                 "expected 0000",
		f.url + "/job.jar#md5=00":                          "not a checksum",
		f.url + "/plain.jar":                               "use https",
		f.url + "/loop.jar":                                "redirects 10 times",
		f.url + "/a/..":                                    "the name of a file",
		"https://me:hush%@127.0.0.1/job.jar":               "not a valid URL",
		closed.URL + "/job.jar":                            "use https",
		closed.URL + "/job.jar?token=hush" + wrongChecksum: "connection refused",
	} {
		for range 2 { // A failure is not cached.
			_, err := f.newFetcher().FetchURL(t.Context(), location)
			if err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hush") {
				t.Errorf("%s: actual %v, expected %q", location, err, expected)
			}
		}
	}
}

func TestStoredDirectoryOrPatternNamesItsJars(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"b.jar", "a.jar", "notes.txt"} {
		writeFile(t, filepath.Join(f.directory, "lib", name), buildJar(t, name), time.Hour)
	}
	for location, expected := range map[string]string{"lib/": "a.jar b.jar ", "lib/b*": "b.jar ", "lib/a.jar": "a.jar ", "lib/n*": "it has no jar"} {
		files, err := f.newFetcher().FetchJars(t.Context(), f.directory+"/"+location)
		actual := ""
		for _, jar := range files {
			actual += jar.Name + " "
		}
		if actual != expected && !strings.HasPrefix(fmt.Sprint(err), expected) {
			t.Errorf("%s: actual %q, %v, expected %q", location, actual, err, expected)
		}
	}
}
