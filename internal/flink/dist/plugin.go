package dist

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// Plugin is one of Flink's optional plugins, by its name in Maven.
type Plugin string

// The plugins that read S3. Both serve s3://.
const (
	// S3Hadoop also serves s3a://, and file sinks.
	S3Hadoop Plugin = "flink-s3-fs-hadoop"
	// S3Presto also serves s3p://.
	S3Presto Plugin = "flink-s3-fs-presto"
)

// HasPlugin reports whether the plugin is in the plugins directory.
func (d Distribution) HasPlugin(plugin Plugin) bool {
	jars, _ := fs.Glob(os.DirFS(d.Home), "plugins/*/"+string(plugin)+"-*.jar") // Only a bad pattern fails.
	return len(jars) > 0
}

// WithPlugin returns a distribution that also has plugin, from opt/ or else from Maven Central. It consists of symbolic
// links in the cache, so the original is unchanged.
func (d Distribution) WithPlugin(ctx context.Context, plugin Plugin, progress func(string)) (Distribution, error) {
	cache, err := getCacheDir()
	if err != nil {
		return Distribution{}, err
	}
	jar, err := d.getPluginJar(ctx, plugin, filepath.Join(cache, "plugins"), progress)
	if err != nil {
		return Distribution{}, err
	}
	others, err := d.ListPluginFiles()
	if err != nil {
		return Distribution{}, err
	}
	links := map[string]string{"lib": filepath.Join(d.Home, "lib"), path.Join("plugins", string(plugin), filepath.Base(jar)): jar}
	for _, other := range others {
		links[other] = filepath.Join(d.Home, other)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", links))
	home := filepath.Join(cache, "linked", fmt.Sprintf("%s-%x", d.Version, sum[:8]))
	// Every caller creates every link, so it does not depend on one that was killed or is still running.
	for _, name := range slices.Sorted(maps.Keys(links)) {
		link := filepath.Join(home, name)
		if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
			return Distribution{}, err
		}
		if err := os.Symlink(links[name], link); err != nil && !errors.Is(err, fs.ErrExist) {
			return Distribution{}, err
		}
	}
	return Open(home)
}

func (d Distribution) getPluginJar(ctx context.Context, plugin Plugin, cache string, progress func(string)) (string, error) {
	name := fmt.Sprintf("%s-%s.jar", plugin, d.Version)
	bundledPath, fetched := filepath.Join(d.Home, "opt", name), filepath.Join(cache, name)
	if fileExists(bundledPath) {
		return bundledPath, nil
	}
	if fileExists(fetched) {
		return fetched, nil
	}
	lock, err := lockCache(ctx, progress)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	// Another process may have downloaded it while this one waited for the lock.
	if fileExists(fetched) {
		return fetched, nil
	}
	progress(fmt.Sprintf("fetching %s %s, once", plugin, d.Version))
	if err := downloadPlugin(ctx, plugin, d.Version, fetched); err != nil {
		return "", fmt.Errorf("cannot fetch %s: %w\nSet %s to a Maven mirror, copy that jar into %s, "+
			"or use an official Flink, which has it in opt/", name, err, repositoryVariable, cache)
	}
	return fetched, nil
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
