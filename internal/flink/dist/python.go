package dist

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"drey/internal/flink"
)

// FindPythonJar returns the path of the jar that runs Python programs. It installs the distribution if necessary.
func FindPythonJar(ctx context.Context, runtime flink.Runtime, progress func(string)) (string, error) {
	found, err := FindOrInstall(ctx, runtime, progress)
	if err != nil {
		return "", err
	}
	jars, _ := fs.Glob(os.DirFS(found.Home), "opt/flink-python*.jar") // Only a bad pattern fails.
	if len(jars) != 1 {
		return "", fmt.Errorf("%s has %d files called opt/flink-python*.jar, expected one; use an official Flink", found.Home, len(jars))
	}
	return filepath.Join(found.Home, jars[0]), nil
}
