package release

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/sys/unix"
)

// Hashing a smaller file takes about as long as reading the cache.
const minCachedFileSize = 64 << 10

// hashGroup deduplicates concurrent hashing of a jar that several jobs share.
var hashGroup singleflight.Group

// HashArtifact returns a local file as an artifact. The digests of a large file are cached until it changes.
func HashArtifact(path string) (Artifact, error) {
	before, err := getFileVersion(path)
	if err != nil {
		return Artifact{}, err
	}
	result, err, _ := hashGroup.Do(before.String(), func() (_ any, err error) {
		artifact := Artifact{Name: filepath.Base(path), Size: before.size}
		if artifact.SHA256, err = getFileDigest(before); err == nil && artifact.IsJar() {
			artifact.EntriesSHA256, err = artifact.hashLocalEntries(before)
		}
		return artifact, err
	})
	return result.(Artifact), err
}

// fileVersion changes whenever a file does, except within one tick of the file system's clock.
type fileVersion struct {
	path         string
	size         int64
	inode        uint64
	mtime, ctime unix.Timespec
}

func getFileVersion(path string) (fileVersion, error) {
	var info unix.Stat_t
	if err := unix.Stat(path, &info); err != nil {
		return fileVersion{}, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	if info.Mode&unix.S_IFMT != unix.S_IFREG {
		return fileVersion{}, fmt.Errorf("%s is not a file", path)
	}
	return fileVersion{path: path, size: info.Size, inode: info.Ino, mtime: info.Mtim, ctime: info.Ctim}, nil
}

func (v fileVersion) String() string {
	return fmt.Sprintf("%q %d %d %d %d ", v.path, v.size, v.inode, v.mtime.Nano(), v.ctime.Nano())
}

// isStable reports whether the clock tick of the last change has passed, so that any later write changes the version.
func (v fileVersion) isStable() bool {
	tick := 50 * time.Millisecond
	if v.ctime.Nsec == 0 {
		tick = 2 * time.Second // The file system may count in whole seconds.
	}
	return time.Since(time.Unix(v.ctime.Unix())) > tick
}

func getFileDigest(file fileVersion) (string, error) {
	if file.size < minCachedFileSize || !file.isStable() {
		return hashFile(file)
	}
	return cacheDigest(file.path, file.String(), func() (string, error) { return hashFile(file) })
}

// GetCachedDigest returns the result of compute, a SHA-256 of a part of the file at path, and caches it until the file changes.
func GetCachedDigest(path, partName string, compute func() (string, error)) (string, error) {
	file, err := getFileVersion(path)
	if err != nil || !file.isStable() {
		return compute()
	}
	return cacheDigest(partName+" "+path, file.String(), compute)
}

// cacheDigest keeps one digest for each key, and computes it again when version differs.
func cacheDigest(key, version string, compute func() (string, error)) (string, error) {
	cacheDir, err := os.UserCacheDir()
	if err != nil {
		return compute()
	}
	entry := filepath.Join(cacheDir, "drey", "digests", fmt.Sprintf("%x", sha256.Sum256([]byte(key))))
	// Cache errors are ignored: an unreadable or partial entry is computed again.
	cached, _ := os.ReadFile(entry)
	if digest, ok := strings.CutPrefix(string(cached), version); ok && isDigest(digest) {
		return digest, nil
	}
	digest, err := compute()
	if err == nil && digest != "" && os.MkdirAll(filepath.Dir(entry), 0o700) == nil {
		_ = os.WriteFile(entry, []byte(version+digest), 0o600)
	}
	return digest, err
}

func isDigest(text string) bool {
	sum, err := hex.DecodeString(text)
	return err == nil && len(sum) == sha256.Size
}

func hashFile(version fileVersion) (string, error) {
	return version.hashIfUnchanged(func(file *os.File) (string, error) {
		sum := sha256.New()
		_, err := io.Copy(sum, file)
		return hex.EncodeToString(sum.Sum(nil)), err
	})
}

// hashIfUnchanged passes the file to computeHash, and fails if its version is no longer v afterwards.
func (v fileVersion) hashIfUnchanged(computeHash func(*os.File) (string, error)) (string, error) {
	file, err := os.Open(v.path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	digest, err := computeHash(file)
	if after, _ := getFileVersion(v.path); err == nil && after != v {
		err = fmt.Errorf("%s changed while drey read it; try again once it is built", v.path)
	}
	return digest, err
}
