// Package dist finds and installs Flink distributions and plugins, and selects the Java that runs them.
package dist

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"drey/internal/flink"
	"drey/internal/lazyregexp"
)

// Distribution is a Flink distribution on this machine.
type Distribution struct {
	Home    string
	Version flink.Version
	// DistJar is flink-dist, relative to Home.
	DistJar string
	// LibraryJars holds the other jars under lib/, sorted and relative to Home.
	LibraryJars []string
}

// Up to 1.14 the name carried a Scala version.
var distJarPattern = lazyregexp.New(`^flink-dist(?:_[\d.]+)?-(\d+\.\d+.*)\.jar$`)

// Open reads the distribution in home. It takes the version from flink-dist's file name, since opening the jar is slow.
func Open(home string) (Distribution, error) {
	found := Distribution{Home: home}
	err := fs.WalkDir(os.DirFS(home), "lib", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(path, ".jar") {
			return err
		}
		match := distJarPattern().FindStringSubmatch(entry.Name())
		switch {
		case match == nil:
			found.LibraryJars = append(found.LibraryJars, path)
		case found.DistJar != "":
			return fmt.Errorf("it has both %s and %s; remove one", found.DistJar, path)
		default:
			found.DistJar, found.Version = path, flink.Version(match[1])
		}
		return nil
	})
	if err != nil {
		return Distribution{}, fmt.Errorf("%s is not a usable Flink distribution: %w", home, err)
	}
	if found.DistJar == "" {
		return Distribution{}, fmt.Errorf("%s is not a Flink distribution: it has no lib/flink-dist-VERSION.jar", home)
	}
	return found, nil
}

// PluginsDir has a subdirectory for each plugin. It may not exist.
func (d Distribution) PluginsDir() string { return filepath.Join(d.Home, "plugins") }

// ListPluginFiles lists the plugins' jars and their other readable files, sorted and relative to Home. A plugin loads without
// the latter, so a dangling link or another user's file must not prevent a launch.
func (d Distribution) ListPluginFiles() ([]string, error) {
	names, err := fs.Glob(os.DirFS(d.Home), "plugins/*/*")
	return slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasSuffix(name, ".jar") && !isReadableFile(filepath.Join(d.Home, name))
	}), err
}

func isReadableFile(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	return err == nil && file.Close() == nil
}
