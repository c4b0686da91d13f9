package dist

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"drey/internal/flink"
	"drey/internal/lazyregexp"
)

// defaultPatchVersions maps a minor version to the patch that drey installs for it.
var defaultPatchVersions = map[flink.Version]flink.Version{
	"1.18": "1.18.1", "1.19": "1.19.3", "1.20": "1.20.6",
	"2.0": "2.0.2", "2.1": "2.1.3", "2.2": "2.2.1", "2.3": "2.3.1", "2.4": "2.4.0",
}

var minorVersionPattern = lazyregexp.New(`^\d+\.\d+$`)

// A version is used as a directory name and as an argument of pip.
var fullVersionPattern = lazyregexp.New(`^\d+\.\d+(\.\d+|-\w+)[\w.+-]*$`)

// ResolveRuntime selects a Flink without network access: the one in Home, else the given version, else the one in
// $FLINK_HOME, else the default. The result always has a full, supported version.
func ResolveRuntime(requested flink.Runtime) (flink.Runtime, error) {
	if requested.Home != "" {
		return resolveHome(requested)
	}
	if home := os.Getenv("FLINK_HOME"); home != "" && requested.Version == "" {
		resolved, err := resolveHome(flink.Runtime{Home: home})
		if err != nil {
			return flink.Runtime{}, fmt.Errorf("FLINK_HOME: %w", err)
		}
		return resolved, nil
	}
	version := cmp.Or(defaultPatchVersions[requested.Version], requested.Version, flink.DefaultVersion)
	if minorVersionPattern().MatchString(string(version)) && version.AtLeast(flink.NewestVersion) {
		version += ".0"
	}
	if err := checkVersion(version); err != nil {
		return flink.Runtime{}, err
	}
	return flink.Runtime{Version: version}, nil
}

func resolveHome(requested flink.Runtime) (flink.Runtime, error) {
	home, err := filepath.Abs(requested.Home)
	if err != nil {
		return flink.Runtime{}, err
	}
	found, err := Open(home)
	if err != nil {
		return flink.Runtime{}, err
	}
	if err := checkVersion(found.Version); err != nil {
		return flink.Runtime{}, fmt.Errorf("%s: %w", home, err)
	}
	if requested.Version != "" && !strings.HasPrefix(string(found.Version)+".", string(requested.Version)+".") {
		return flink.Runtime{}, fmt.Errorf("%s contains Flink %s, not %s; set either flink.home or flink.version",
			home, found.Version, requested.Version)
	}
	return flink.Runtime{Version: found.Version, Home: home}, nil
}

func checkVersion(version flink.Version) error {
	if err := version.CheckSupported(); err != nil {
		return err
	}
	if !fullVersionPattern().MatchString(string(version)) {
		return fmt.Errorf("%q is not a Flink version; write one such as %s", version, flink.DefaultVersion)
	}
	return nil
}
