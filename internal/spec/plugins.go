package spec

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"drey/internal/cluster"
	"drey/internal/fetch"
)

// resolvePlugins ships each entry of plugins: as one directory, which Flink loads with a class loader of its own.
func (r *resolver) resolvePlugins() {
	var directories []string
	for _, source := range r.cluster.Plugins {
		var files []fetch.File
		var name string
		if local := r.findPluginDirectory(source); local != "" {
			name, files = filepath.Base(local), r.listPluginFiles(local, source)
		} else if r.visitClassPath([]scalar{source}, func(file fetch.File, _ scalar) { files = append(files, file) }); r.err == nil {
			name = jarSuffix().ReplaceAllString(files[0].Name, "")
		}
		directory := path.Join(cluster.PluginsDirectory, name)
		if !slices.ContainsFunc(files, fetch.File.IsJar) {
			r.failf(source, "%s %q has no jar; name the jar or the directory of one plugin", source.key, source.raw)
		} else if slices.Contains(directories, directory) {
			r.failf(source, "%s has two plugins called %s; remove or rename one", source.key, name)
		}
		directories = append(directories, directory)
		for _, file := range files {
			r.shipPath(file.Path, path.Join(directory, file.Name), source, false)
		}
	}
}

// findPluginDirectory returns "" unless source names a directory on this machine.
func (r *resolver) findPluginDirectory(source scalar) string {
	if r.getRemoteLocation(source) != "" {
		return ""
	}
	if directory := r.resolvePath(source); directory != "" && !isFile(directory) {
		if _, err := os.Stat(directory); err == nil {
			return directory
		}
	}
	return ""
}

func (r *resolver) listPluginFiles(directory string, source scalar) (files []fetch.File) {
	entries, err := os.ReadDir(directory)
	r.recordKeyError(source, err)
	for _, entry := range entries {
		if file := filepath.Join(directory, entry.Name()); isFile(file) && !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, r.hashFile(file, source))
		}
	}
	return files
}
