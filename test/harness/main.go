package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"drey/internal/flink"
	"drey/test/tier"
)

var versionFlag = flag.String("flink", string(flink.DefaultVersion), "the Flink `version` that the end-to-end tests run on")

// Version is the Flink under test.
func Version() flink.Version { return flink.Version(*versionFlag) }

// OtherVersions are the releases besides the default on which the main paths run. They belong to the extended tier.
func OtherVersions() []flink.Version {
	if Version() != flink.DefaultVersion || !tier.IsExtended() {
		return nil
	}
	return []flink.Version{"1.18.1", "1.20.6", "2.4.0"}
}

// SupportedVersions has one release of each supported line.
var SupportedVersions = []flink.Version{"1.18.1", "1.19.3", "1.20.6", "2.0.2", "2.1.3", "2.2.1", "2.3.1", "2.4.0"}

// State that all tests of a package share.
var (
	tempDirectory    string
	buildDreyOnce    = sync.OnceValues(func() (string, error) { return BuildDrey(context.Background(), tempDirectory) })
	buildCounterOnce = sync.OnceValues(func() (string, error) { return BuildCounter(context.Background(), tempDirectory) })

	exitMutex sync.Mutex
	exitHooks []func() error
)

// Main is a package's TestMain. It isolates local clusters from the user's, and runs the exit hooks.
func Main(m *testing.M) {
	var err error
	if tempDirectory, err = os.MkdirTemp("", "drey-test-"); err == nil {
		// JVMs that live for seconds gain nothing from the optimizing compiler, and it takes half their CPU.
		err = errors.Join(os.Setenv("XDG_STATE_HOME", filepath.Join(tempDirectory, "host")), os.Setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1"),
			os.Setenv("XDG_CONFIG_HOME", filepath.Join(tempDirectory, "config")))
	}
	if err != nil {
		panic(err)
	}
	code := m.Run()
	for _, hook := range append(exitHooks, func() error { return os.RemoveAll(tempDirectory) }) {
		if err := hook(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// RegisterExitHook calls hook after the last test.
func RegisterExitHook(hook func() error) {
	exitMutex.Lock()
	defer exitMutex.Unlock()
	exitHooks = append(exitHooks, hook)
}

// Must returns value, or fails the test if err is not nil: Must(os.ReadFile(name))(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// Check fails the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
