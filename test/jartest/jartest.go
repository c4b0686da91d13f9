// Package jartest checks that a committed jar is built from its Java sources, and rebuilds it with -update.
package jartest

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"drey/test/fixture"
)

var update = flag.Bool("update", false, "rebuild the package's jar from java/")

// VerifyJar compiles java/drey/*.java and compares the result with jarPath. Compilers differ in the bytes that they
// write, so the manifest records the compiler and a digest of the sources: the digest is compared with every JDK, and
// the bytes with the JDK that built the jar.
func VerifyJar(t *testing.T, jarPath, manifestAttributes string, javacOptions ...string) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	sources, err := filepath.Glob("java/drey/*.java")
	check(err)
	classes := t.TempDir()
	javac := exec.CommandContext(t.Context(), "javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-nowarn", "-d", classes)
	javac.Args = append(append(javac.Args, javacOptions...), sources...)
	check(fixture.Run(javac))

	compiler, err := exec.CommandContext(t.Context(), "javac", "--full-version").Output()
	check(err)
	hash := sha256.New()
	for _, source := range sources {
		content, err := os.ReadFile(source)
		check(err)
		hash.Write(content)
	}
	createdBy := fmt.Appendf(nil, "Created-By: %s\r\n", bytes.TrimSpace(compiler))
	sourceDigest := fmt.Appendf(nil, "Source-Digest: %x\r\n", hash.Sum(nil)[:16])
	built, err := packJar(os.DirFS(classes), fmt.Appendf(nil, "Manifest-Version: 1.0\r\n%s%s%s\r\n", manifestAttributes, createdBy, sourceDigest))
	check(err)
	if *update {
		check(os.WriteFile(jarPath, built, 0o644))
	}

	committed, err := os.ReadFile(jarPath)
	check(err)
	isSameCompiler := bytes.Contains(committed, createdBy)
	if !bytes.Contains(committed, sourceDigest) || isSameCompiler && !bytes.Equal(built, committed) {
		t.Errorf("%s differs from its sources; run this test with -update", jarPath)
	}
}

// packJar leaves out times and compression, which would make equal classes differ.
func packJar(classes fs.FS, manifest []byte) ([]byte, error) {
	var jar bytes.Buffer
	archive := zip.NewWriter(&jar)
	add := func(name string, content []byte) error {
		entry, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
		if err == nil {
			_, err = entry.Write(content)
		}
		return err
	}
	if err := add("META-INF/MANIFEST.MF", manifest); err != nil {
		return nil, err
	}
	names, err := fs.Glob(classes, "drey/*.class")
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		content, err := fs.ReadFile(classes, name)
		if err != nil {
			return nil, err
		}
		if err := add(name, content); err != nil {
			return nil, err
		}
	}
	err = archive.Close()
	return jar.Bytes(), err
}
