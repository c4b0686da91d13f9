package yarn

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/storage"
)

// groupWritableStore reports the given permission for every path.
type groupWritableStore struct {
	storage.Store
	isGroupWritable bool
}

func (s groupWritableStore) Stat(ctx context.Context, path string) (storage.Entry, error) {
	entry, err := s.Store.Stat(ctx, path)
	entry.IsGroupWritable = s.isGroupWritable
	return entry, err
}

// readStagedConfig returns the configuration file of the first submission.
func (f *fakeYARN) readStagedConfig() string {
	for _, resource := range f.submitted[0].Container.Resources.Entry {
		if isConfigFile(resource.Key) {
			content, err := storage.ReadFile(f.t.Context(), f.newProvider().store, strings.TrimPrefix(resource.Value.URI, "file://"))
			requireNoError(f.t, err)
			return string(content)
		}
	}
	return ""
}

func TestUmaskChangesOnlyForSharedState(t *testing.T) {
	for _, isShared := range []bool{false, true} {
		f := newFakeYARN(t)
		provider := f.newProvider()
		provider.store = groupWritableStore{provider.store, isShared}
		startInstance(t, provider, newRequest(cluster.Application, f.runtime))
		if config := f.readStagedConfig(); strings.Contains(config, umaskKey+`": "002"`) != isShared {
			t.Errorf("shared %v: the configuration is\n%s", isShared, config)
		}
	}
}

func TestRecordedReleaseWithUnimplementedSettingsStarts(t *testing.T) {
	f := newFakeYARN(t)
	request := newRequest(cluster.Application, f.runtime)
	request.Config = flink.Config{"yarn.staging-directory": "/a", "yarn.classpath.include-user-jar": "FIRST", "security.kerberos.krb5-conf.path": "/absent"}
	startInstance(t, f.newProvider(), request)
	if config := f.readStagedConfig(); !strings.Contains(config, "/absent") || strings.Contains(config, "-Djava.security.krb5.conf") {
		t.Errorf("the configuration is\n%s", config)
	}
}

func TestFilesAreLocalizedInEveryContainer(t *testing.T) {
	f := newFakeYARN(t)
	request := newRequest(cluster.Application, f.runtime)
	open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("content")), nil }
	request.Libraries = []cluster.Library{{Name: "driver.jar", Open: open}}
	request.Files = []cluster.File{
		{Path: "usrlib/a.jar", ClasspathEntry: "usrlib/a.jar", Open: open}, {Path: "a/b+c.txt", ClasspathEntry: "a", Open: open},
		{Path: "udf.jar", ClasspathEntry: ".", Open: open}, {Path: "model.zip", IsArchive: true, Open: open},
	}
	startInstance(t, f.newProvider(), request)
	env := map[string]string{}
	for _, variable := range f.submitted[0].Container.Env.Entry {
		env[variable.Key] = strings.ReplaceAll(variable.Value, `\"`, "")
	}
	if expected := ".:a:drey-runner.jar:drey-state-agent.jar:fatal-exit.jar:usrlib/a.jar:flink-dist.jar:lib/0-driver.jar"; env["_FLINK_CLASSPATH"] != expected {
		t.Errorf("the class path is %s, expected %s", env["_FLINK_CLASSPATH"], expected)
	}
	for _, expected := range []string{"resourceKey:a/b+c.txt", "resourceKey:udf.jar", "resourceType:ARCHIVE"} {
		if !strings.Contains(env["_CLIENT_SHIP_FILES"], expected) {
			t.Errorf("the TaskManagers' files lack %s: %s", expected, env["_CLIENT_SHIP_FILES"])
		}
	}
}

func TestJavaHomeAppliesFromFlink2(t *testing.T) {
	for version, expected := range map[flink.Version]string{"1.20.6": "", "2.0.2": "/opt/java"} {
		var l launchPlan
		l.setup.Version, l.setup.Config = version, flink.Config{"env.java.home": "/opt/java"}
		if actual := l.buildEnvironment(cluster.Instance{}, nil)["JAVA_HOME"]; actual != expected {
			t.Errorf("Flink %s: JAVA_HOME is %q, expected %q", version, actual, expected)
		}
	}
}

func TestTooManyShippedFilesAreRejectedBeforeTheSubmit(t *testing.T) {
	f := newFakeYARN(t)
	request := newRequest(cluster.Application, f.runtime)
	open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("")), nil }
	for index := range 1000 {
		request.Files = append(request.Files, cluster.File{Path: fmt.Sprintf("rules/%d/rule.txt", index), Open: open})
	}
	_, err := f.newProvider().Reserve(t.Context(), request)
	assertError(t, err, "in an archive under yarn.ship-archives")
	request.Files = request.Files[:100]
	startInstance(t, f.newProvider(), request)
}
