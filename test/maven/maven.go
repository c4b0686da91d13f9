// Package maven fetches jars for tests, once, into the user's cache. It needs mvn.
package maven

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"drey/test/fixture"
)

// FetchJars returns a directory with the dependencies of pom, whose property NAME.version is set to version.
func FetchJars(ctx context.Context, name, version string, pom []byte) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "drey-test", name, version)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	workDirectory, err := os.MkdirTemp(filepath.Dir(dir), "fetch-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(workDirectory)
	if err := os.WriteFile(filepath.Join(workDirectory, "pom.xml"), pom, 0o644); err != nil {
		return "", err
	}
	maven := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies",
		"-D"+name+".version="+version, "-DincludeScope=runtime", "-DoutputDirectory=lib")
	maven.Dir = workDirectory
	if err := fixture.Run(maven); err != nil {
		return "", fmt.Errorf("fetch %s %s with Maven: %w", name, version, err)
	}
	// Another process may have created the directory meanwhile.
	if err := os.Rename(filepath.Join(workDirectory, "lib"), dir); err != nil && !os.IsExist(err) {
		return "", err
	}
	return dir, nil
}
