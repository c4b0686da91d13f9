// Package storagetest is the conformance suite that every store passes.
package storagetest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"drey/internal/storage"
)

// Fixture is a store under test, with operations that the Store interface lacks.
type Fixture struct {
	Store storage.Store
	// Root is the store's state root: an empty directory that only its owner may use.
	Root string
	// PageSize is the number of entries after which the store's server paginates a listing.
	PageSize int
	// Chmod and Mode are nil for a store without permissions.
	Chmod func(path string, mode fs.FileMode) error
	Mode  func(path string) (fs.FileMode, error)
	// IsSuperuser is true if permissions do not apply to the store's user.
	IsSuperuser bool
	// IsFlat is true if directories are only key prefixes, so that a file and a directory may have the same name.
	IsFlat bool
}

// Run runs the suite, each case on a new fixture.
func Run(t *testing.T, newFixture func(t *testing.T) Fixture) {
	for name, test := range map[string]func(suite){
		"round trip":                     suite.testRoundTrip,
		"never overwrites":               suite.testCreateNeverOverwrites,
		"overwrites on request":          suite.testOverwrite,
		"identifies directories":         suite.testDirectoryIdentity,
		"one concurrent writer succeeds": suite.testConcurrentCreate,
		"creates atomically":             suite.testAtomicCreate,
		"preserves special characters":   suite.testSpecialCharacters,
		"lists all pages":                suite.testPagination,
		"makes and removes trees":        suite.testMkdirAllAndRemoveAll,
		"reports absent paths":           suite.testAbsentPath,
		"a file is not a directory":      suite.testWrongFileType,
		"denied is not absent":           suite.testPermissionDenied,
		"waits for a condition":          suite.testConditionalCreate,
		"a change alters the version":    suite.testVersions,
	} {
		t.Run(name, func(t *testing.T) { test(suite{t, newFixture(t)}) })
	}
	for _, expected := range []modes{{0o700, 0o700, 0o600}, {0o755, 0o700, 0o600}, {0o770, 0o770, 0o660}, {0o777, 0o770, 0o660}} {
		t.Run(fmt.Sprintf("inherits the permissions of a root of mode %o", expected.root), func(t *testing.T) {
			suite{t, newFixture(t)}.testRootPermissions(expected)
		})
	}
}

type modes struct{ root, dir, file fs.FileMode }

type suite struct {
	*testing.T
	Fixture
}

func (s suite) joinRoot(name string) string { return storage.Join(s.Root, name) }

func (s suite) requireNoError(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s suite) createFile(name, content string) error {
	return s.Store.Create(s.Context(), s.joinRoot(name), strings.NewReader(content))
}

func (s suite) assertContent(name, expected string) {
	s.Helper()
	actual, err := storage.ReadFile(s.Context(), s.Store, s.joinRoot(name))
	s.requireNoError(err)
	if string(actual) != expected {
		s.Errorf("%s holds %.40q (%d bytes), expected %.40q (%d bytes)", name, actual, len(actual), expected, len(expected))
	}
}

func (s suite) assertNames(dir string, expected ...string) {
	s.Helper()
	entries, err := s.Store.List(s.Context(), s.joinRoot(dir))
	s.requireNoError(err)
	var actual []string
	for _, entry := range entries {
		actual = append(actual, entry.Name)
	}
	if !slices.Equal(actual, expected) {
		s.Errorf("%q lists %q, expected %q", dir, actual, expected)
	}
}

// tryAllReads tries every way to read a path.
func (s suite) tryAllReads(name string) map[string]error {
	_, listErr := s.Store.List(s.Context(), s.joinRoot(name))
	_, statErr := s.Store.Stat(s.Context(), s.joinRoot(name))
	_, openErr := storage.ReadFile(s.Context(), s.Store, s.joinRoot(name))
	return map[string]error{"List": listErr, "Stat": statErr, "Open": openErr}
}

func (s suite) assertAbsent(name string) {
	s.Helper()
	for call, err := range s.tryAllReads(name) {
		if !errors.Is(err, fs.ErrNotExist) {
			s.Errorf("%s(%s) = %v, expected fs.ErrNotExist", call, name, err)
		}
	}
}

func (s suite) assertOtherError(call string, err error) {
	s.Helper()
	if err == nil || errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrExist) {
		s.Errorf("%s = %v, expected an error other than fs.ErrNotExist and fs.ErrExist", call, err)
	}
}

func (s suite) testRoundTrip() {
	large := make([]byte, 3<<20)
	_, err := rand.NewChaCha8([32]byte{}).Read(large)
	s.requireNoError(err)
	for name, content := range map[string]string{"empty": "", "small": "hello", "large": string(large)} {
		// A reader of unknown length.
		s.requireNoError(s.Store.Create(s.Context(), s.joinRoot("a/b/"+name), io.MultiReader(strings.NewReader(content))))
		s.assertContent("a/b/"+name, content)
	}
	entries, err := s.Store.List(s.Context(), s.joinRoot("a/b"))
	s.requireNoError(err)
	entry, err := s.Store.Stat(s.Context(), s.joinRoot("a/b/small"))
	s.requireNoError(err)
	isRecent := time.Since(entry.Modified).Abs() <= time.Minute
	if expected := (storage.Entry{Name: "small", Size: 5, Modified: entry.Modified, Inode: entry.Inode}); entry != expected || !isRecent {
		s.Errorf("Stat = %+v", entry)
	}
	if now, err := storage.ReadClock(s.Context(), s.Store, s.joinRoot("a/b")); err != nil || now.Sub(entry.Modified).Abs() > time.Minute {
		s.Errorf("ReadClock = %v, %v, and a new file has the time %v", now, err, entry.Modified)
	}
	if !slices.Contains(entries, entry) {
		s.Errorf("List = %+v, expected %+v in it", entries, entry)
	}
	dir, err := s.Store.Stat(s.Context(), s.joinRoot("a/b"))
	s.requireNoError(err)
	if dir.Name != "b" || !dir.IsDir {
		s.Errorf("Stat of a directory = %+v", dir)
	}
}

func (s suite) testCreateNeverOverwrites() {
	s.requireNoError(s.createFile("dir/record", "first"))
	before, err := s.Store.Stat(s.Context(), s.joinRoot("dir/record"))
	s.requireNoError(err)
	existing := []string{"dir/record"}
	if !s.IsFlat {
		existing = append(existing, "dir")
	}
	for _, name := range existing {
		if err := s.createFile(name, "second"); !errors.Is(err, fs.ErrExist) {
			s.Errorf("Create(%s) = %v, expected fs.ErrExist", name, err)
		}
	}
	after, err := s.Store.Stat(s.Context(), s.joinRoot("dir/record"))
	s.requireNoError(err)
	if after != before {
		s.Errorf("the file changed from %+v to %+v", before, after)
	}
	s.assertContent("dir/record", "first")
	s.assertNames("dir", "record")
}

func (s suite) testConcurrentCreate() {
	const writers, rounds = 8, 5
	content := func(writer int) string { return strings.Repeat(fmt.Sprint(writer), 10_000) }
	// The rounds run at once, since a server may block each failing writer for seconds.
	var group sync.WaitGroup
	var outcomes [rounds][writers]error
	for round := range rounds {
		for writer := range writers {
			group.Go(func() {
				outcomes[round][writer] = s.createFile(fmt.Sprint("journal-", round, "/1.json"), content(writer))
			})
		}
	}
	group.Wait()
	for round := range rounds {
		dir, errs := fmt.Sprint("journal-", round), outcomes[round][:]
		winner := slices.Index(errs, nil)
		for writer, err := range errs {
			if winner < 0 || writer != winner && !errors.Is(err, fs.ErrExist) {
				s.Fatalf("the writers returned %v, expected one nil and otherwise fs.ErrExist", errs)
			}
		}
		s.assertContent(dir+"/1.json", content(winner))
		s.assertNames(dir, "1.json")
	}
}

func (s suite) testAtomicCreate() {
	s.requireNoError(s.createFile("dir/other", ""))
	readErr := errors.New("read failed")
	reader, writer := io.Pipe()
	done := make(chan error)
	go func() {
		done <- s.Store.Create(s.Context(), s.joinRoot("dir/record"), io.MultiReader(reader, iotest.ErrReader(readErr)))
		reader.Close()
	}()
	_, err := writer.Write(bytes.Repeat([]byte("x"), 1<<20))
	s.requireNoError(err)
	s.assertAbsent("dir/record")
	s.assertNames("dir", "other")

	writer.Close()
	if err := <-done; !errors.Is(err, readErr) {
		s.Errorf("Create = %v, expected the reader's error", err)
	}
	s.assertAbsent("dir/record")
	s.assertNames("dir", "other")
	s.requireNoError(s.createFile("dir/record", "complete"))
}

func (s suite) testConditionalCreate() {
	s.requireNoError(s.createFile("dir/other", ""))
	create := func(result error) error {
		return s.Store.Create(s.Context(), s.joinRoot("dir/record"), storage.Conditional{
			Content: strings.NewReader("content"),
			Wait:    sync.OnceValue(func() error { s.assertAbsent("dir/record"); return result }),
		})
	}
	waitErr := errors.New("the condition failed")
	if err := create(waitErr); !errors.Is(err, waitErr) {
		s.Errorf("Create = %v, expected the error of Wait", err)
	}
	s.assertNames("dir", "other")
	s.requireNoError(create(nil))
	s.assertContent("dir/record", "content")
}

func (s suite) testSpecialCharacters() {
	names := []string{"a b", "100%", "a%20b", "a%2Fb", "a#b", "a+b", "a?b=c&d", "a;b", "été ü 日本", `'"$(x)`, "{a}[b]*", ".hidden", "_x"}
	slices.Sort(names)
	for _, name := range names {
		s.requireNoError(s.createFile(name+"/"+name, name))
		s.assertContent(name+"/"+name, name)
		s.assertNames(name, name)
	}
	s.assertNames("", names...)
	for _, name := range names {
		s.requireNoError(s.Store.RemoveAll(s.Context(), s.joinRoot(name)))
	}
	s.assertNames("")
}

func (s suite) testPagination() {
	var names []string
	for i := range 2*s.PageSize + 3 {
		names = append(names, fmt.Sprint("é +%&", i))
		s.requireNoError(s.createFile(names[i], ""))
	}
	slices.Sort(names)
	s.assertNames("", names...)
}

func (s suite) testMkdirAllAndRemoveAll() {
	for range 2 {
		s.requireNoError(s.Store.MkdirAll(s.Context(), s.joinRoot("tree/empty")))
	}
	s.assertNames("tree/empty")
	for _, name := range []string{"tree/a/b", "tree/file", "tree-2/file"} {
		s.requireNoError(s.createFile(name, name))
	}
	s.requireNoError(s.Store.RemoveAll(s.Context(), s.joinRoot("tree/file")))
	s.assertNames("tree", "a", "empty")
	s.requireNoError(s.Store.RemoveAll(s.Context(), s.joinRoot("tree")))
	s.assertAbsent("tree")
	s.assertContent("tree-2/file", "tree-2/file")
}

func (s suite) testAbsentPath() {
	for _, name := range []string{"absent", "absent/below"} {
		s.assertAbsent(name)
		s.requireNoError(s.Store.RemoveAll(s.Context(), s.joinRoot(name)))
	}
}

func (s suite) testWrongFileType() {
	s.requireNoError(s.createFile("dir/file", "content"))
	s.assertOtherError("List of a file", s.tryAllReads("dir/file")["List"])
	s.assertOtherError("Open of a directory", s.tryAllReads("dir")["Open"])
	s.assertOtherError("MkdirAll of a file", s.Store.MkdirAll(s.Context(), s.joinRoot("dir/file")))
	if s.IsFlat {
		return
	}
	s.assertOtherError("Create below a file", s.createFile("dir/file/below", ""))
	for call, err := range s.tryAllReads("dir/file/below") {
		s.assertOtherError(call+" below a file", err)
	}
}

func (s suite) testPermissionDenied() {
	if s.Chmod == nil || s.IsSuperuser {
		s.Skip("nothing can be denied to this user")
	}
	s.requireNoError(s.createFile("closed/file", "content"))
	s.requireNoError(s.Chmod(s.joinRoot("closed"), 0))
	defer func() { s.requireNoError(s.Chmod(s.joinRoot("closed"), 0o700)) }()
	for _, name := range []string{"closed/file", "closed/absent"} {
		calls := s.tryAllReads(name)
		calls["Create"] = s.createFile(name, "")
		calls["RemoveAll"] = s.Store.RemoveAll(s.Context(), s.joinRoot(name))
		for call, err := range calls {
			s.assertOtherError(call, err)
			if !errors.Is(err, fs.ErrPermission) {
				s.Errorf("%s(%s) = %v, expected fs.ErrPermission", call, name, err)
			}
		}
	}
}

func (s suite) testRootPermissions(expected modes) {
	if s.Chmod == nil {
		s.Skip("the store has no permissions")
	}
	s.requireNoError(s.Chmod(s.Root, expected.root))
	s.requireNoError(s.createFile("top/a/file", ""))
	s.requireNoError(s.Store.MkdirAll(s.Context(), s.joinRoot("top/b/c")))
	s.requireNoError(s.Store.Create(s.Context(), s.joinRoot("top/d/secret"), storage.Secret{Reader: strings.NewReader("x")}))
	for name, expectedMode := range map[string]fs.FileMode{
		"top": expected.dir, "top/a": expected.dir, "top/b": expected.dir, "top/b/c": expected.dir, "top/a/file": expected.file,
		"top/d": expected.dir, "top/d/secret": 0o600,
	} {
		mode, err := s.Mode(s.joinRoot(name))
		s.requireNoError(err)
		if mode != expectedMode {
			s.Errorf("%s has mode %o, expected %o", name, mode, expectedMode)
		}
	}
}

// getVersion returns the version that the listing of its parent reports for name.
func (s suite) getVersion(name string) string {
	s.Helper()
	entries, err := s.Store.List(s.Context(), storage.Dir(s.joinRoot(name)))
	s.requireNoError(err)
	return entries[slices.IndexFunc(entries, func(entry storage.Entry) bool { return entry.Name == storage.Base(name) })].GetVersion()
}

func (s suite) testVersions() {
	s.requireNoError(s.createFile("dir/file", "one"))
	if s.getVersion("dir/file") == "" {
		s.Skip("the store has no versions")
	}
	removeAndCreate := func(removed string) error {
		return errors.Join(s.Store.RemoveAll(s.Context(), s.joinRoot(removed)), s.createFile("dir/file", "one"))
	}
	for description, change := range map[string]func() error{
		"an overwrite": func() error {
			return s.Store.Create(s.Context(), s.joinRoot("dir/file"), storage.Overwrite{Reader: strings.NewReader("two")})
		},
		"a new file":      func() error { return removeAndCreate("dir/file") },
		"a new directory": func() error { return removeAndCreate("dir") },
	} {
		dirVersion, fileVersion := s.getVersion("dir"), s.getVersion("dir/file")
		if dirVersion == "" || s.getVersion("dir") != dirVersion {
			s.Errorf("the version of an unchanged directory is %q, and then %q", dirVersion, s.getVersion("dir"))
		}
		s.requireNoError(change())
		if s.getVersion("dir") == dirVersion || s.getVersion("dir/file") == fileVersion {
			s.Errorf("%s has left the version %q or %q unchanged", description, dirVersion, fileVersion)
		}
	}
}

func (s suite) testOverwrite() {
	s.requireNoError(s.createFile("dir/file", "old content"))
	s.requireNoError(s.Store.Create(s.Context(), s.joinRoot("dir/file"), storage.Overwrite{Reader: strings.NewReader("new")}))
	s.assertContent("dir/file", "new")
	s.assertNames("dir", "file")
}

func (s suite) testDirectoryIdentity() {
	s.requireNoError(s.createFile("first/file", "content"))
	s.requireNoError(s.createFile("second/file", "content"))
	for other, expected := range map[string]bool{"first": true, "second": false, "absent": false} {
		if isSame, err := storage.IsSameDirectory(s.Context(), s.Store, s.joinRoot("first"), s.joinRoot(other)); isSame != expected || err != nil {
			s.Errorf("IsSameDirectory(first, %s) = %t, %v, expected %t", other, isSame, err, expected)
		}
	}
}
