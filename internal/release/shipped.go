package release

import (
	"fmt"
	"slices"
	"strings"

	"drey/internal/cluster"
)

// ShippedFile is a file that Flink's client would put in the working directory of each YARN container.
type ShippedFile struct {
	// Path is relative to the container's working directory.
	Path string `json:"path"`
	// IsArchive is true if YARN unpacks the file into the directory Path.
	IsArchive bool `json:"isArchive,omitempty"`
	// Artifact is the file's content.
	Artifact Artifact `json:"artifact"`
}

// CheckJobFile returns why an entry of Files is not in the working directory of an application cluster, or nil.
func (r Release) CheckJobFile(file Artifact) error {
	if slices.ContainsFunc(r.ShippedFiles, func(shipped ShippedFile) bool { return strings.HasPrefix(shipped.Path+"/", file.Name+"/") }) {
		return fmt.Errorf("another file is shipped as %s", file.Name)
	}
	return cluster.CheckJobFileName(file.Name)
}

// listShippedArtifacts names each artifact by its path in a container. An archive is a directory there.
func (r Release) listShippedArtifacts() (artifacts []Artifact) {
	for _, file := range r.ShippedFiles {
		if r.Python != nil && file.Path == r.Python.GetScriptPath() {
			continue // It is compared as the program.
		}
		if file.Artifact.Name = file.Path; file.IsArchive {
			file.Artifact.Name += "/"
		}
		artifacts = append(artifacts, file.Artifact)
	}
	return artifacts
}
