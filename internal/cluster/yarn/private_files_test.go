package yarn

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"drey/internal/cluster"
)

func newPrivateFile(path, content string, err error) cluster.File {
	open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), err }
	return cluster.File{Path: path, IsPrivate: true, ClasspathEntry: cluster.GetClasspathEntry(path), Open: open}
}

func TestPrivateFilesAreStagedForTheirUserAlone(t *testing.T) {
	f := newFakeYARN(t)
	requireNoError(t, os.Chmod(f.projectDir, 0o770))
	pluginFile := filepath.Join(f.runtime.Home, "plugins", "metrics", "token")
	requireNoError(t, os.MkdirAll(filepath.Dir(pluginFile), 0o700))
	requireNoError(t, os.WriteFile(pluginFile, []byte("token"), 0o600))
	request := newRequest(cluster.Application, f.runtime)
	request.Files = []cluster.File{newPrivateFile("lib/hive-site.xml", "password", nil), newPrivateFile("lib/other.keytab", "", fs.ErrPermission)}
	var warnings []string
	provider := f.newProvider()
	provider.reportProgress = func(line string) { warnings = append(warnings, line) }
	instance := startInstance(t, provider, request)

	paths := map[string]string{}
	for _, localized := range f.submitted[0].Container.Resources.Entry {
		paths[localized.Key] = strings.TrimPrefix(localized.Value.URI, "file://")
	}
	for _, key := range []string{"lib/hive-site.xml", "plugins/metrics/token"} {
		if info, err := os.Stat(paths[key]); err != nil || info.Mode().Perm() != 0o600 || filepath.Dir(paths[key]) != instance.Dir {
			t.Errorf("%s is stored as %q: %v, %v", key, paths[key], info, err)
		}
	}
	if !slices.Contains(f.submitted[0].Container.Env.Entry, entry[string]{"_FLINK_CLASSPATH", ".:drey-runner.jar:drey-state-agent.jar:fatal-exit.jar:lib:flink-dist.jar"}) {
		t.Errorf("the class path lacks lib: %v", f.submitted[0].Container.Env.Entry)
	}
	if paths["lib/other.keytab"] != "" || !strings.Contains(strings.Join(warnings, "\n"), "without lib/other.keytab") {
		t.Errorf("the unreadable file is %q, and the warnings are %q", paths["lib/other.keytab"], warnings)
	}
}
