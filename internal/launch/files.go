package launch

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"drey/internal/cluster"
	"drey/internal/release"
	"drey/internal/storage"
)

// listClusterFiles returns the files in the working directory of r's cluster. A session has no files of a single job.
func listClusterFiles(r release.Release, store storage.Store, artifactsDir string) (files []cluster.File) {
	add := func(file cluster.File, artifact release.Artifact) {
		file.SHA256 = artifact.SHA256
		file.Open = func(ctx context.Context) (io.ReadCloser, error) { return artifact.Open(ctx, store, artifactsDir) }
		files = append(files, file)
	}
	for _, file := range r.HomeFiles {
		if file.IsPrivate {
			open := func(context.Context) (io.ReadCloser, error) { return os.Open(filepath.Join(r.Runtime.Home, file.Path)) }
			files = append(files, cluster.File{Path: file.Path, IsPrivate: true, ClasspathEntry: cluster.GetClasspathEntry(file.Path), Open: open})
		}
	}
	for _, shipped := range r.ShippedFiles {
		file := cluster.File{Path: shipped.Path, IsArchive: shipped.IsArchive}
		isPython := strings.HasPrefix(shipped.Path, release.PythonDirectory+"/")
		if !shipped.IsArchive && !isPython && !cluster.IsPluginFile(shipped.Path) {
			file.ClasspathEntry = cluster.GetClasspathEntry(shipped.Path)
		}
		add(file, shipped.Artifact)
	}
	for _, artifact := range r.Files {
		// A jar under files: is data, as for ADD JAR, so its classes stay off the class path.
		if r.Cluster.Mode == cluster.Application && r.CheckJobFile(artifact) == nil {
			add(cluster.File{Path: artifact.Name, ClasspathEntry: "."}, artifact)
		}
	}
	return files
}
