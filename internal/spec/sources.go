package spec

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"drey/internal/fetch"
	"drey/internal/lazyregexp"
	"drey/internal/release"
	"drey/internal/storage"
)

var (
	artifactSchemes = slices.Concat([]string{"https", "http"}, stateSchemes[1:])
	// versionedJarName has the name of a library, and the classifier after its version.
	versionedJarName = lazyregexp.New(`^(.+?)-\d[\d.-]*(?:SNAPSHOT)?(.*?)\.?jar$`)
)

// getRemoteLocation returns the value of source if it is a URL or Maven coordinates, and else "".
func (r *resolver) getRemoteLocation(source scalar) string {
	location := r.expandVariables(source)
	scheme, _, _ := storage.Split(location)
	switch {
	case r.err != nil || !strings.Contains(location, "://") && !strings.HasPrefix(location, fetch.MavenPrefix):
		return ""
	case strings.Contains(location, "://") && !slices.Contains(artifactSchemes, scheme):
		r.failf(source, "%s %q has an unsupported scheme; write a path, mvn:GROUP:ARTIFACT:VERSION, or a URL with one of %s",
			source.key, hideURLSecrets(source.raw), strings.Join(artifactSchemes, ", "))
		return ""
	}
	return location
}

var urlSecrets = lazyregexp.New(`(://)[^/]*@|\?[^#]*`)

func hideURLSecrets(text string) string { return urlSecrets().ReplaceAllString(text, "$1") }

func (r *resolver) recordFetchError(source scalar, err error) {
	if err != nil {
		r.failf(source, "%s %q: %w", source.key, hideURLSecrets(source.raw), err)
	}
}

// parseCoordinates returns false unless source is valid Maven coordinates.
func (r *resolver) parseCoordinates(source scalar) (fetch.Coordinates, bool) {
	location := r.getRemoteLocation(source)
	if !strings.HasPrefix(location, fetch.MavenPrefix) {
		return fetch.Coordinates{}, false
	}
	coordinates, err := fetch.ParseCoordinates(location)
	r.recordFetchError(source, err)
	return coordinates, err == nil
}

// fetchFile returns the one file that source names: by path, pattern, URL or coordinates.
func (r *resolver) fetchFile(source scalar) (file fetch.File) {
	var err error
	if coordinates, isMaven := r.parseCoordinates(source); isMaven {
		file, err = r.file.Fetcher.FetchArtifact(r.ctx, coordinates)
	} else if location := r.getRemoteLocation(source); location != "" {
		file, err = r.file.Fetcher.FetchURL(r.ctx, location)
	} else {
		file = r.hashFile(r.resolveFile(source), source)
	}
	r.recordFetchError(source, err)
	return file
}

func (r *resolver) hashFile(path string, source scalar) fetch.File {
	artifact, err := release.HashArtifact(path)
	r.recordKeyError(source, err)
	return fetch.File{Artifact: artifact, Path: path}
}

// visitClassPath calls visit for each file that sources name, in order. All coordinates are resolved together, at the position of the
// first, so that a library which several of them need has one version.
func (r *resolver) visitClassPath(sources []scalar, visit func(file fetch.File, source scalar)) {
	var roots []fetch.Coordinates
	for _, source := range sources {
		coordinates, isMaven := r.parseCoordinates(source)
		isSameArtifact := func(other fetch.Coordinates) bool { other.Version = coordinates.Version; return other == coordinates }
		if isMaven && slices.ContainsFunc(roots, isSameArtifact) {
			r.failf(source, "%s names %s:%s twice; keep one", source.key, coordinates.Group, coordinates.Artifact)
		} else if isMaven {
			roots = append(roots, coordinates)
		}
	}
	for _, source := range sources {
		var files []fetch.File
		var err error
		switch location := r.getRemoteLocation(source); {
		case location == "":
			for _, path := range r.listJars(source) {
				files = append(files, r.hashFile(path, source))
			}
		case !strings.HasPrefix(location, fetch.MavenPrefix):
			files, err = r.file.Fetcher.FetchJars(r.ctx, location)
			r.recordFetchError(source, err)
		case roots != nil:
			files, err = r.file.Fetcher.FetchClassPath(r.ctx, roots)
			r.recordKeyError(source, err)
			roots = nil
		}
		r.rejectSecondVersions(files, source)
		for _, file := range files {
			visit(file, source)
		}
	}
}

// listJars returns the file that source names, or else the jars of its directory or pattern, sorted by name.
func (s *scope) listJars(source scalar) []string {
	path := s.resolvePath(source)
	if s.err != nil {
		return nil
	}
	matches, _ := filepath.Glob(s.escapeGlobPrefix(path)) // resolveFile reports a malformed pattern.
	if _, err := os.Stat(path); err == nil || len(matches) <= 1 {
		if path = s.resolveFile(source); path == "" || isFile(path) {
			return []string{path}
		}
		entries, err := os.ReadDir(path)
		s.recordKeyError(source, err)
		matches = nil
		for _, entry := range entries {
			matches = append(matches, filepath.Join(path, entry.Name()))
		}
	}
	// macOS copies each file's attributes to a file whose name starts with "._".
	jars := slices.DeleteFunc(matches, func(path string) bool {
		return !strings.HasSuffix(path, ".jar") || strings.HasPrefix(filepath.Base(path), "._")
	})
	if len(jars) == 0 {
		s.failf(source, "%s %q is a directory with no jar, or a pattern that matches none; add the jars, or correct the path", source.key, source.raw)
	}
	return jars
}

// rejectSecondVersions rejects a pattern that also matches an outdated jar, whose classes could shadow the new one's.
func (r *resolver) rejectSecondVersions(files []fetch.File, source scalar) {
	if !strings.ContainsAny(source.raw, "*?[") {
		return
	}
	names := map[[2]string]string{}
	for _, file := range files {
		if match := versionedJarName().FindStringSubmatch(file.Name); match != nil {
			library := [2]string{match[1], match[2]}
			if other, isKnown := names[library]; isKnown {
				r.failf(source, "%s %q matches two versions of one library (%s, %s); delete the old one, or list the files",
					source.key, source.raw, other, file.Name)
			}
			names[library] = file.Name
		}
	}
}
