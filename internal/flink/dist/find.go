package dist

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"

	"drey/internal/flink"
)

// ErrNotInstalled means that FindOrInstall would have to install the distribution.
var ErrNotInstalled = errors.New("not installed")

// FindInstalled is FindOrInstall without the installation.
func FindInstalled(runtime flink.Runtime) (Distribution, error) {
	if home, err := Open(runtime.Home); runtime.Home != "" && err == nil && home.Version == runtime.Version {
		return home, nil
	}
	cache, err := getCacheDir()
	if err != nil {
		return Distribution{}, err
	}
	if cached, err := Open(filepath.Join(cache, string(runtime.Version))); err == nil && cached.Version == runtime.Version {
		return cached, nil
	}
	return Distribution{}, fmt.Errorf("Flink %s is %w (drey runtime install %[1]s)", runtime.Version, ErrNotInstalled)
}

// DescribeAvailability returns where a launch would get its Flink, or an error if it could get none.
func DescribeAvailability(runtime flink.Runtime) (string, error) {
	found, err := FindInstalled(runtime)
	if !errors.Is(err, ErrNotInstalled) {
		return fmt.Sprintf("%s in %s", found.Version, found.Home), err
	}
	if exec.Command("python3", "-m", "pip", "--version").Run() != nil {
		return "", fmt.Errorf("Flink %s is not installed, and there is no pip to install it; "+
			"install python3-pip, set flink.home, or use drey runtime install --from ARCHIVE", runtime.Version)
	}
	return fmt.Sprintf("%s will be installed through pip", runtime.Version), nil
}
