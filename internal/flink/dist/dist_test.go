package dist

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"drey/internal/flink"
)

func discardProgress(string) {}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertError(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("got error %v, expected one with %q", err, expected)
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	requireNoError(t, os.WriteFile(path, []byte(content), 0o700))
}

func createHome(t *testing.T, files ...string) string {
	home := filepath.Join(t.TempDir(), "my [flink]")
	for _, file := range files {
		writeFile(t, filepath.Join(home, file), "")
	}
	return home
}

func useEmptyCache(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
}

// installOnPath puts a shell script first on PATH.
func installOnPath(t *testing.T, name, script string) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, name), "#!/bin/sh\n"+script)
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func TestOpenListsJars(t *testing.T) {
	found, err := Open(createHome(t, "lib/z.jar", "lib/flink-dist-1.20.1-vendor.jar", "lib/more/a.jar", "lib/README", "plugins/s3/s3.jar", "plugins/README"))
	requireNoError(t, err)
	plugins, err := found.ListPluginFiles()
	requireNoError(t, err)
	if found.Version != "1.20.1-vendor" || !slices.Equal(found.LibraryJars, []string{"lib/more/a.jar", "lib/z.jar"}) || !slices.Equal(plugins, []string{"plugins/s3/s3.jar"}) {
		t.Errorf("got %+v with %q", found, plugins)
	}
}

func TestPluginFilesOmitDirectoriesAndDanglingLinks(t *testing.T) {
	home := createHome(t, "plugins/gpu/gpu.jar", "plugins/gpu/discover.sh", "plugins/gpu/docs/README")
	requireNoError(t, os.Symlink("absent", filepath.Join(home, "plugins/gpu/site.xml")))
	actual, err := Distribution{Home: home}.ListPluginFiles()
	if expected := []string{"plugins/gpu/discover.sh", "plugins/gpu/gpu.jar"}; !slices.Equal(actual, expected) || err != nil {
		t.Errorf("actual %q, %v; expected %q", actual, err, expected)
	}
}

func TestResolveRuntime(t *testing.T) {
	t.Setenv("FLINK_HOME", "")
	home := createHome(t, "lib/flink-dist-1.20.1.jar")
	for requested, expected := range map[flink.Runtime]flink.Runtime{
		{}:                            {Version: flink.DefaultVersion},
		{Version: "1.20"}:             {Version: "1.20.6"},
		{Version: "2.5"}:              {Version: "2.5.0"},
		{Version: "2.5.1"}:            {Version: "2.5.1"},
		{Version: "2.1.0"}:            {Version: "2.1.0"},
		{Home: home}:                  {Version: "1.20.1", Home: home},
		{Home: home, Version: "1.20"}: {Version: "1.20.1", Home: home},
	} {
		if actual, err := ResolveRuntime(requested); actual != expected || err != nil {
			t.Errorf("%+v: got %+v, %v", requested, actual, err)
		}
	}
	for expected, requested := range map[string]flink.Runtime{
		"runs Flink 1.18 to":          {Version: "1.2"},
		`not "3.0.0"`:                 {Version: "3.0.0"},
		"is not a Flink version":      {Version: "2.2.1/../x"},
		`not "1.14.6"`:                {Home: createHome(t, "lib/flink-dist_2.12-1.14.6.jar")},
		"no lib/flink-dist":           {Home: createHome(t, "lib/other.jar")},
		"no such file":                {Home: filepath.Join(home, "typo")},
		"remove one":                  {Home: createHome(t, "lib/flink-dist-2.2.0.jar", "lib/flink-dist-2.2.1.jar")},
		"contains Flink 1.20.1, not ": {Home: home, Version: "1.2"},
	} {
		_, err := ResolveRuntime(requested)
		assertError(t, err, expected)
	}

	t.Setenv("FLINK_HOME", home)
	if actual, _ := ResolveRuntime(flink.Runtime{}); actual.Home != home {
		t.Errorf("FLINK_HOME was ignored: %+v", actual)
	}
	if actual, _ := ResolveRuntime(flink.Runtime{Version: "2.2"}); actual.Home != "" {
		t.Errorf("FLINK_HOME overrode a version: %+v", actual)
	}
}

// installFakePip installs Flink 2.2.1 and records each call in a file.
func installFakePip(t *testing.T, extraScript string) (calls string) {
	calls = filepath.Join(t.TempDir(), "calls")
	installOnPath(t, "python3", fmt.Sprintf(`printf x >>'%s'
while [ "$1" != --target ]; do shift; done
mkdir -p "$2/pyflink/lib" && touch "$2/pyflink/lib/flink-dist-2.2.1.jar"
%s`, calls, extraScript))
	return calls
}

func TestConcurrentCallsInstallOnce(t *testing.T) {
	useEmptyCache(t)
	calls := installFakePip(t, "sleep 0.1")
	var all sync.WaitGroup
	for range 5 {
		all.Go(func() {
			if found, err := FindOrInstall(t.Context(), flink.Runtime{Version: "2.2.1"}, discardProgress); err != nil || found.Version != "2.2.1" {
				t.Errorf("got %+v, %v", found, err)
			}
		})
	}
	all.Wait()
	if count, _ := os.ReadFile(calls); len(count) != 1 {
		t.Errorf("pip ran %d times", len(count))
	}
}

func TestFindOrInstallPrefersAHomeWithTheVersion(t *testing.T) {
	useEmptyCache(t)
	installFakePip(t, "")
	for jar, expectsHome := range map[string]bool{"lib/flink-dist-2.2.1.jar": true, "lib/flink-dist-2.3.0.jar": false} {
		home := createHome(t, jar)
		found, err := FindOrInstall(t.Context(), flink.Runtime{Version: "2.2.1", Home: home}, discardProgress)
		if err != nil || found.Version != "2.2.1" || (found.Home == home) != expectsHome {
			t.Errorf("with %s: got %+v, %v", jar, found, err)
		}
	}
}

func TestFailedInstallReportsItsCauseAndInstallsNothing(t *testing.T) {
	useEmptyCache(t)
	get := func() error {
		_, err := FindOrInstall(t.Context(), flink.Runtime{Version: "2.2.1"}, discardProgress)
		return err
	}
	installFakePip(t, "echo 'ERROR: no space left' >&2; exit 1")
	assertError(t, get(), "no space left")
	installFakePip(t, "echo 'python3: No module named pip' >&2; exit 1")
	assertError(t, get(), "needs pip")
	t.Setenv("PATH", t.TempDir())
	assertError(t, get(), "needs python3")
	if all, err := ListInstalled(); len(all) > 0 || err != nil {
		t.Errorf("installed: %+v, %v", all, err)
	}
}

// createArchive omits the entries' content, so an entry with a size makes a truncated archive.
func createArchive(t *testing.T, entries ...tar.Header) string {
	var content bytes.Buffer
	compressed := gzip.NewWriter(&content)
	archive := tar.NewWriter(compressed)
	for _, entry := range entries {
		requireNoError(t, archive.WriteHeader(&entry))
	}
	archive.Close()
	requireNoError(t, compressed.Close())
	path := filepath.Join(t.TempDir(), "flink.tgz")
	writeFile(t, path, content.String())
	return path
}

func TestInstallArchive(t *testing.T) {
	useEmptyCache(t)
	directories := slices.Repeat([]tar.Header{{Name: "./flink/", Typeflag: tar.TypeDir}}, maxArchiveEntries-1)
	for _, version := range []string{"2.1.10", "1.20.3", "2.1.9", "2.1.9"} {
		_, err := InstallArchive(t.Context(), createArchive(t, append(directories, tar.Header{Name: "./flink/lib/flink-dist-" + version + ".jar"})...), discardProgress)
		requireNoError(t, err)
	}

	jar := tar.Header{Name: "flink/lib/flink-dist-2.2.1.jar"}
	text := filepath.Join(t.TempDir(), "page.tgz")
	writeFile(t, text, "<html>Not found</html>")
	for expected, archive := range map[string]string{
		"outside the archive":   createArchive(t, jar, tar.Header{Name: "flink/../../outside"}),
		"is a link":             createArchive(t, jar, tar.Header{Name: "flink/opt", Typeflag: tar.TypeSymlink, Linkname: ".."}),
		"more than 4 GB":        createArchive(t, jar, tar.Header{Name: "flink/big", Size: 4<<30 + 1}),
		"or 20000 files":        createArchive(t, append(directories, jar, jar)...),
		"unexpected EOF":        createArchive(t, jar, tar.Header{Name: "flink/short", Size: 4 << 30}),
		"not a binary release":  createArchive(t, tar.Header{Name: "flink/pom.xml"}),
		"runs Flink 1.18 to":    createArchive(t, tar.Header{Name: "flink/lib/flink-dist-1.17.2.jar"}),
		"as a Flink .tgz: gzip": text,
	} {
		_, err := InstallArchive(t.Context(), archive, discardProgress)
		assertError(t, err, expected)
	}

	all, err := ListInstalled()
	requireNoError(t, err)
	var versions []flink.Version
	for _, found := range all {
		versions = append(versions, found.Version)
	}
	if expected := []flink.Version{"1.20.3", "2.1.9", "2.1.10"}; !slices.Equal(versions, expected) {
		t.Errorf("installed %v, expected %v", versions, expected)
	}
}
