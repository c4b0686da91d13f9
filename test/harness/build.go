// Package harness runs the drey binary as a user would, against real Flink.
package harness

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/test/fixture"
)

// CounterSource is the job that tests run.
//
//go:embed java/Counter.java
var CounterSource string

// BuildDrey builds the binary into dir and returns its path.
func BuildDrey(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "drey")
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "drey/cmd/drey")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	return binary, fixture.Run(build)
}

// BuildCounter builds java/Counter.java into dir and returns the jar's path. The jar runs on every supported Flink.
func BuildCounter(ctx context.Context, dir string) (string, error) {
	return BuildJar(ctx, dir, "Counter", CounterSource)
}

// BuildJar compiles one class against Flink's API into CLASS.jar, with that class as its main class.
func BuildJar(ctx context.Context, dir, class, source string) (string, error) {
	api, err := InstallFlink(ctx, "1.18")
	if err != nil {
		return "", err
	}
	workDirectory, err := os.MkdirTemp(dir, "javac-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(workDirectory)
	file, classes, jar := filepath.Join(workDirectory, class+".java"), filepath.Join(workDirectory, "classes"), filepath.Join(dir, class+".jar")
	if err := os.WriteFile(file, []byte(source), 0o600); err != nil {
		return "", err
	}
	classpath := filepath.Join(api.Home, "lib", "*")
	if err := fixture.Run(exec.CommandContext(ctx, "javac", "--release", "11", "-proc:none", "-nowarn", "-cp", classpath, "-d", classes, file)); err != nil {
		return "", err
	}
	return jar, fixture.Run(exec.CommandContext(ctx, "jar", "--create", "--file", jar, "--main-class", class, "-C", classes, "."))
}

// InstallFlink returns a distribution, and downloads it unless it is cached.
func InstallFlink(ctx context.Context, version flink.Version) (dist.Distribution, error) {
	runtime, err := dist.ResolveRuntime(flink.Runtime{Version: version})
	if err != nil {
		return dist.Distribution{}, err
	}
	return dist.FindOrInstall(ctx, runtime, func(line string) { fmt.Fprintln(os.Stderr, line) })
}
