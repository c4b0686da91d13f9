package storage

import (
	"path"
	"strings"
)

// isScheme uses no regular expression, because a command over many jobs joins many paths.
func isScheme(text string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return strings.IndexAny(text, letters) == 0 && strings.TrimLeft(text, letters+"0123456789+.-") == ""
}

// Split parses a path. A local path has no scheme, even if it is a file: URI.
func Split(p string) (scheme, authority, name string) {
	scheme, name, hasSeparator := strings.Cut(p, ":/")
	if !hasSeparator || !isScheme(scheme) {
		return "", "", path.Clean(p)
	}
	if rest, hasAuthority := strings.CutPrefix(name, "/"); hasAuthority {
		authority, name, _ = strings.Cut(rest, "/")
	}
	if scheme, name = strings.ToLower(scheme), path.Clean("/"+name); scheme == "file" {
		return "", "", name
	}
	return scheme, authority, name
}

func formatPath(scheme, authority, name string) string {
	if scheme == "" {
		return name
	}
	return scheme + "://" + authority + name
}

// Clean returns the canonical form of a path: /a/b when it is local, scheme://authority/a/b otherwise.
func Clean(p string) string { return formatPath(Split(p)) }

// Join appends names to a directory.
func Join(dir string, names ...string) string {
	scheme, authority, name := Split(dir)
	return formatPath(scheme, authority, path.Join(name, path.Join(names...)))
}

// Dir returns the directory that holds a path.
func Dir(p string) string {
	scheme, authority, name := Split(p)
	return formatPath(scheme, authority, path.Dir(name))
}

// Base returns the last name of a path.
func Base(p string) string {
	_, _, name := Split(p)
	return path.Base(name)
}

// SplitRelative returns the segments of p relative to dir, and whether p is inside dir.
func SplitRelative(dir, p string) ([]string, bool) {
	rest, ok := strings.CutPrefix(Clean(p), strings.TrimSuffix(Clean(dir), "/")+"/")
	if !ok || rest == "" {
		return nil, false
	}
	return strings.Split(rest, "/"), true
}

// URI formats a path for Flink, which would resolve one without a scheme on its default file system.
func URI(p string) string {
	scheme, authority, name := Split(p)
	if scheme == "" {
		scheme = "file"
	}
	return formatPath(scheme, authority, name)
}
