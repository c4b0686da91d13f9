package spec

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"drey/internal/release"
)

// scope resolves the variables and relative paths of a job file.
//
// It keeps the first error in err. Its methods return a zero value for a scalar that is invalid or not set, so a caller
// checks err once after a sequence of calls.
type scope struct {
	dir string
	env release.Env
	err error
}

func (s *scope) recordError(err error) { s.err = cmp.Or(s.err, err) }

func (s *scope) failf(source scalar, format string, args ...any) {
	s.recordError(source.errorf(format, args...))
}

// recordKeyError records err, unless it is nil, with the key and line of source.
func (s *scope) recordKeyError(source scalar, err error) {
	if err != nil {
		s.failf(source, "%s: %w", source.key, err)
	}
}

func (s *scope) lookupVariable(name string) (string, bool) {
	if name == release.DirVariable {
		return s.dir, true
	}
	return s.env(name)
}

// expandVariables returns the value of source. An empty value is an error.
func (s *scope) expandVariables(source scalar) string {
	value, err := release.Text(source.raw).Expand(s.lookupVariable)
	if err != nil {
		s.recordKeyError(source, err)
		return ""
	}
	if value == "" && source.isSet() {
		s.failf(source, "%s is %q, which is empty; give it a value", source.key, source.raw)
	}
	return value
}

func (s *scope) toAbsolutePath(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, _ := s.env("HOME"); home != "" {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.dir, path)
}

// resolvePath returns the absolute local path that source names.
func (s *scope) resolvePath(source scalar) string {
	switch path := s.expandVariables(source); {
	case strings.Contains(path, "://"):
		s.failf(source, "%s is %q, which is not a path on this machine; copy it here", source.key, source.raw)
	case path != "":
		return s.toAbsolutePath(path)
	}
	return ""
}

// resolveFile is resolvePath for a path or a glob pattern that must match exactly one file.
func (s *scope) resolveFile(source scalar) string {
	path := s.resolvePath(source)
	if _, err := os.Stat(path); path == "" || !errors.Is(err, fs.ErrNotExist) {
		return path
	}
	switch matches, err := filepath.Glob(s.escapeGlobPrefix(path)); {
	case err != nil:
		s.failf(source, "%s %q is neither a file nor a pattern; correct the path", source.key, source.raw)
	case len(matches) == 0:
		s.failf(source, "%s %q matches no file; %s", source.key, source.raw, s.getMissingFileHint(path))
	case len(matches) > 1:
		const maxListed = 5
		names := make([]string, min(len(matches), maxListed))
		for i := range names {
			names[i] = s.toRelativePath(matches[i])
		}
		s.failf(source, "%s %q must match one file and matches %d (%s); narrow the pattern, or delete the old files",
			source.key, source.raw, len(matches), strings.Join(names, ", "))
	default:
		return matches[0]
	}
	return ""
}

// escapeGlobPrefix escapes the prefix that path shares with the job file's directory, which is not part of the pattern.
func (s *scope) escapeGlobPrefix(path string) string {
	prefix := s.dir
	for prefix != "/" && !strings.HasPrefix(path, prefix+"/") {
		prefix = filepath.Dir(prefix)
	}
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(prefix) + path[len(prefix):]
}

func (s *scope) getMissingFileHint(path string) string {
	names, _ := fs.Glob(os.DirFS(filepath.Dir(path)), "*") // Only a malformed pattern is an error.
	return cmp.Or(SuggestName(filepath.Base(path), names), "build it, or correct the path, which is relative to "+s.dir)
}

// toRelativePath returns path relative to the job file's directory, unless that needs three or more parent steps.
func (s *scope) toRelativePath(path string) string {
	if relative, err := filepath.Rel(s.dir, path); err == nil && !strings.HasPrefix(relative, "../../../") {
		return relative
	}
	return path
}
