package dist

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// An official archive unpacks to about 600 MB in some 250 files.
const (
	maxArchiveBytes   = 4 << 30
	maxArchiveEntries = 20_000
)

// InstallArchive extracts an official flink-VERSION-bin-*.tgz into the cache.
func InstallArchive(ctx context.Context, archive string, progress func(string)) (Distribution, error) {
	file, err := os.Open(archive)
	if err != nil {
		return Distribution{}, err
	}
	defer file.Close()
	return installAtomically(ctx, progress, func(tempDir string) (Distribution, error) {
		progress("unpacking " + archive)
		if err := extractArchive(ctx, file, tempDir); err != nil {
			return Distribution{}, fmt.Errorf("cannot unpack %s as a Flink .tgz: %w", archive, err)
		}
		unpacked, err := Open(tempDir)
		if err != nil {
			return Distribution{}, fmt.Errorf("%s is not a binary release of Flink: it needs one flink-VERSION/lib/flink-dist-VERSION.jar", archive)
		}
		if err := checkVersion(unpacked.Version); err != nil {
			return Distribution{}, fmt.Errorf("%s: %w", archive, err)
		}
		return unpacked, nil
	})
}

// extractArchive writes an archive's files into destination, without the archive's top-level directory.
func extractArchive(ctx context.Context, compressed io.Reader, destination string) error {
	plain, err := gzip.NewReader(compressed)
	if err != nil {
		return err
	}
	entries := tar.NewReader(plain)
	remainingBytes := int64(maxArchiveBytes)
	for count := 1; ctx.Err() == nil; count++ {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			// gzip compares its checksum only at its own end, after tar's padding.
			_, err = io.Copy(io.Discard, io.LimitReader(plain, remainingBytes))
			return err
		}
		if err != nil {
			return err
		}
		if remainingBytes -= entry.Size; remainingBytes < 0 || count > maxArchiveEntries {
			return fmt.Errorf("it contains more than %d GB or %d files", maxArchiveBytes>>30, maxArchiveEntries)
		}
		if err := extractEntry(entry, entries, destination); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func extractEntry(entry *tar.Header, content io.Reader, destination string) error {
	if !filepath.IsLocal(entry.Name) {
		return fmt.Errorf("%q is outside the archive's directory", entry.Name)
	}
	if entry.Typeflag == tar.TypeSymlink || entry.Typeflag == tar.TypeLink {
		return fmt.Errorf("%q is a link, which no official archive has; unpack it yourself and set flink.home", entry.Name)
	}
	_, name, isInDirectory := strings.Cut(path.Clean(entry.Name), "/")
	if entry.Typeflag != tar.TypeReg || !isInDirectory {
		return nil
	}
	target := filepath.Join(destination, name)
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, entry.FileInfo().Mode()&0o755|0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
