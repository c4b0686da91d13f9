package release_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"drey/internal/flink"
	"drey/internal/redact"
	"drey/internal/release"
	"drey/internal/storage/file"
)

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T any](t *testing.T, actual, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("(-expected +actual)\n%s", diff)
	}
}

func assertErrorContains(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("actual %v, expected %q", err, expected)
	}
}

type variables map[string]string

func (v variables) lookup(name string) (string, bool) {
	value, ok := v[name]
	return value, ok
}

// newLocalRelease writes a file, and returns it as the one artifact of a local release.
func newLocalRelease(t *testing.T, content string) (release.LocalRelease, *release.Artifact) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "my job")
	requireNoError(t, os.WriteFile(path, []byte(content), 0o600))
	artifact, err := release.HashArtifact(path)
	requireNoError(t, err)
	return release.LocalRelease{Sources: map[string]string{artifact.SHA256: path}}, &artifact
}

func TestExpandText(t *testing.T) {
	env := variables{"A": "${B}", "EMPTY": ""}
	actual, err := release.Text("$A ${A}${EMPTY} $${A} $$ }").Expand(env.lookup)
	requireNoError(t, err)
	assertEqual(t, actual, "$A ${B} ${A} $$ }")
	_, err = release.Text("${Z}${B}${Z}").Expand(env.lookup)
	assertEqual(t, err, error(&release.UnsetError{Names: []string{"B", "Z"}}))
	for _, text := range []release.Text{"${", "${A", "${}", "${A:-x", "${A:?x}"} {
		_, err = text.Expand(env.lookup)
		assertErrorContains(t, err, "write $${")
	}
}

func TestLiteralExpandsToItself(t *testing.T) {
	for seed := range 500 {
		expected := rapid.StringOf(rapid.RuneFrom([]rune("$${}A"))).Example(seed)
		bound, remaining, err := release.Literal(expected).Bind(variables{}.lookup, "value")
		requireNoError(t, err)
		actual, err := bound.Expand(variables{}.lookup)
		requireNoError(t, err)
		assertEqual(t, []any{actual, len(remaining)}, []any{expected, 0})
	}
}

func TestRedactorHidesLongestFirst(t *testing.T) {
	env := variables{"SHORT": "abc", "PART": "hush", "WHOLE": "hush-hush", "QUOTE": "it's", "OTHER": "open"}
	r := release.Release{Variables: map[string]release.Fingerprint{"SHORT": {}, "PART": {}, "WHOLE": {}, "QUOTE": {}, "GONE": {}}}
	var secrets redact.Set
	secrets.Add(release.Secrets(env.lookup, r))
	assertEqual(t, secrets.Text("abc hush-hush hush 'it''s' open"), "abc ${WHOLE} ${PART} '${QUOTE}' open")
}

func TestFingerprintsAreSaltedAndComparable(t *testing.T) {
	unresolved := release.Release{Variables: map[string]release.Fingerprint{"A": {}}}
	fingerprinted := func(value string, saltSources ...release.Release) release.Release {
		r, err := unresolved.WithFingerprints(variables{"A": value}.lookup, saltSources...)
		requireNoError(t, err)
		return r
	}
	first := fingerprinted("one")
	assertEqual(t, fingerprinted("one").Variables["A"].Sum == first.Variables["A"].Sum, false)
	assertEqual(t, release.Changes(first, fingerprinted("one", release.Release{}, first)), nil)
	assertEqual(t, release.Changes(first, fingerprinted("two", first)), []string{"the value of ${A}"})
	assertEqual(t, unresolved.Variables["A"], release.Fingerprint{})
	_, err := unresolved.WithFingerprints(variables{}.lookup)
	assertErrorContains(t, err, "${A} is not set")
}

func TestChangesDescribesEachDifference(t *testing.T) {
	artifact := func(name, hash string) release.Artifact {
		return release.Artifact{Name: name, SHA256: strings.Repeat(hash, 64)}
	}
	old := release.Release{
		Jar: new(artifact("a.jar", "1")), Args: []release.Arg{{Text: "a"}, {Text: "b"}},
		Libs:    []release.Artifact{artifact("x.jar", "2"), artifact("y.jar", "3"), artifact("z.jar", "4")},
		Job:     release.Settings{Config: map[string]release.Text{"gone": "", "k": "${A}", "s3.secret-key": "one"}},
		Runtime: flink.Runtime{Version: "2.2.1", Home: "/a"},
	}
	next := release.Release{
		Jar: new(artifact("a.jar", "5")), Args: []release.Arg{{Text: "a b"}, {Text: "-f=", File: new(artifact("f", "6"))}},
		Libs: []release.Artifact{old.Libs[1], old.Libs[0]}, Files: []release.Artifact{artifact("f", "6")},
		Job:     release.Settings{Config: map[string]release.Text{"k": "${B}", "s3.secret-key": "two"}},
		Runtime: flink.Runtime{Version: "2.2.1", Home: "/b"},
	}
	assertEqual(t, release.Changes(old, next), []string{
		"jar: a.jar 111111111111 -> a.jar 555555555555",
		`args: a b -> "a b" -f=<f>`,
		"lib z.jar: 444444444444 -> (none)",
		"order of libs: x.jar, y.jar -> y.jar, x.jar",
		"file f: (none) -> 666666666666",
		`config gone: "" -> (none)`,
		"config k: ${A} -> ${B}",
		"config s3.secret-key: (hidden) -> (new, hidden)",
	})
}

func TestUploadStoresOnlyWhatWasHashed(t *testing.T) {
	localRelease, jar := newLocalRelease(t, "first")
	localRelease.Release.Jar = jar
	source, dir := localRelease.Sources[jar.SHA256], t.TempDir()
	store := file.New(dir)

	requireNoError(t, os.WriteFile(source, []byte("other"), 0o600))
	assertErrorContains(t, localRelease.Upload(t.Context(), store, dir), "changed after drey read it")
	_, err := os.Stat(jar.Path(dir))
	assertEqual(t, errors.Is(err, fs.ErrNotExist), true)

	requireNoError(t, os.WriteFile(source, []byte("first"), 0o600))
	requireNoError(t, localRelease.Upload(t.Context(), store, dir))
	stored, err := os.ReadFile(filepath.Join(dir, jar.SHA256, "my job"))
	requireNoError(t, err)
	assertEqual(t, string(stored), "first")

	requireNoError(t, os.Remove(source))
	requireNoError(t, localRelease.Upload(t.Context(), store, dir))
}

func TestExpandReportsAllUnsetVariablesAndRejectsADamagedArtifact(t *testing.T) {
	localRelease, script := newLocalRelease(t, "INSERT ${B}")
	localRelease.Release = release.Release{SQL: script, DisplayName: "${A}", ClusterSettings: release.Settings{Env: map[string]release.Text{"E": "${C}"}}}
	dir := t.TempDir()
	requireNoError(t, localRelease.Upload(t.Context(), file.New(dir), dir))
	_, err := localRelease.Release.Expand(t.Context(), file.New(dir), dir, variables{}.lookup)
	assertEqual(t, err, error(&release.UnsetError{Names: []string{"A", "B", "C"}}))

	requireNoError(t, os.Remove(script.Path(dir)))
	requireNoError(t, os.WriteFile(script.Path(dir), []byte("INSERT ${X}"), 0o600))
	_, err = localRelease.Release.Expand(t.Context(), file.New(dir), dir, variables{}.lookup)
	assertErrorContains(t, err, "is damaged: its SHA-256 is not")
}

func TestDigestCacheDetectsEveryChange(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", home)
	cache, err := os.UserCacheDir()
	requireNoError(t, err)
	path, oldTime := filepath.Join(t.TempDir(), "a.jar"), time.Now().Add(-time.Hour)
	digest := func() string {
		artifact, err := release.HashArtifact(path)
		requireNoError(t, err)
		return artifact.SHA256
	}
	// Every version has the same size, inode and mtime.
	write := func(version byte) {
		requireNoError(t, os.WriteFile(path, append(make([]byte, 100<<10), version), 0o600))
		requireNoError(t, os.Chtimes(path, oldTime, oldTime))
	}
	digests := map[string]bool{}
	for version := range byte(50) {
		write(version)
		digests[digest()] = true
	}
	assertEqual(t, len(digests), 50)

	time.Sleep(100 * time.Millisecond)
	expected := digest()
	entries, _ := filepath.Glob(filepath.Join(cache, "drey", "digests", "*"))
	if len(entries) != 1 {
		t.Fatalf("the cache holds %q", entries)
	}
	entry, err := os.ReadFile(entries[0])
	requireNoError(t, err)
	fakeDigest := strings.Repeat("0", 64)
	requireNoError(t, os.WriteFile(entries[0], []byte(strings.Replace(string(entry), expected, fakeDigest, 1)), 0o600))
	assertEqual(t, digest(), fakeDigest)
	requireNoError(t, os.WriteFile(entries[0], entry[:len(entry)-2], 0o600))
	assertEqual(t, digest(), expected)

	write(99)
	time.Sleep(100 * time.Millisecond)
	expected = digest()
	assertEqual(t, digests[expected], false)
	requireNoError(t, os.RemoveAll(filepath.Join(cache, "drey")))
	requireNoError(t, os.WriteFile(filepath.Join(cache, "drey"), nil, 0o600))
	assertEqual(t, digest(), expected)
}
