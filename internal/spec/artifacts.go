package spec

import (
	"os"
	"slices"
	"strings"

	"drey/internal/fetch"
	"drey/internal/release"
)

// shippedFile is an entry under files:.
type shippedFile struct {
	raw      string
	info     os.FileInfo
	artifact release.Artifact
}

func (r *resolver) resolveArtifacts() {
	r.visitClassPath(r.cluster.Libs, func(file fetch.File, source scalar) {
		if !file.IsJar() {
			r.failf(source, "%s %q is not a jar; name a .jar file or a directory of them", source.key, source.raw)
		}
		r.appendArtifact(&r.Release.ClusterLibs, file, source)
	})
	r.resolvePlugins()
	classPath := r.job.Libs
	if _, isMaven := r.parseCoordinates(r.job.Jar); isMaven {
		classPath = slices.Concat([]scalar{r.job.Jar}, classPath)
	} else if r.job.Jar.isSet() {
		r.Release.Jar = new(r.addArtifact(r.fetchFile(r.job.Jar)))
	}
	r.visitClassPath(classPath, func(file fetch.File, source scalar) {
		if r.job.Jar.isSet() && r.Release.Jar == nil {
			r.Release.Jar = new(r.addArtifact(file))
		} else {
			r.appendArtifact(&r.Release.Libs, file, source)
		}
	})
	r.Release.Class = r.deferExpansion(r.job.Class)
	for _, source := range r.job.Files {
		file := r.fetchFile(source)
		r.appendArtifact(&r.Release.Files, file, source)
		info, err := os.Stat(file.Path)
		r.recordKeyError(source, err)
		r.shippedFiles = append(r.shippedFiles, shippedFile{source.raw, info, file.Artifact})
	}
}

// addArtifact records file's path as the source of its upload.
func (r *resolver) addArtifact(file fetch.File) release.Artifact {
	r.Sources[file.SHA256] = file.Path
	return file.Artifact
}

// appendArtifact is addArtifact for a list whose file names must be unique.
func (r *resolver) appendArtifact(list *[]release.Artifact, file fetch.File, source scalar) {
	if slices.ContainsFunc(*list, func(other release.Artifact) bool { return other.Name == file.Name }) {
		r.failf(source, "%s has two files called %s; remove or rename one", source.key, file.Name)
	}
	*list = append(*list, r.addArtifact(file))
}

// resolveArguments links each argument of the form PATH or NAME=PATH to the shipped file at PATH.
func (r *resolver) resolveArguments() {
	for _, source := range r.job.Args {
		file := r.findShippedFile(source.raw)
		if file != nil {
			source.raw = ""
		} else if name, value, found := strings.Cut(source.raw, "="); found {
			if file = r.findShippedFile(value); file != nil {
				source.raw = name + "="
			}
		}
		r.Release.Args = append(r.Release.Args, release.Arg{Text: r.deferExpansion(source), File: file})
	}
}

// findShippedFile returns the shipped file that raw names, by the same pattern or by any path to it.
func (r *resolver) findShippedFile(raw string) *release.Artifact {
	if len(r.shippedFiles) == 0 {
		return nil
	}
	trial := r.scope // A copy, because an argument that is not a valid path is not an error.
	info, _ := os.Stat(trial.resolvePath(scalar{raw: raw}))
	for _, file := range r.shippedFiles {
		if file.raw == raw || os.SameFile(file.info, info) {
			return &file.artifact
		}
	}
	return nil
}
