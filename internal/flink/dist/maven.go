package dist

import (
	"cmp"
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"drey/internal/flink"
)

const (
	repositoryVariable = "DREY_MAVEN_URL"
	mavenCentral       = "https://repo.maven.apache.org/maven2"

	downloadTimeout = 15 * time.Minute
	// The largest plugin has 100 MB.
	maxJarBytes      = 1 << 30
	maxChecksumBytes = 1 << 20
)

// ErrArtifactNotFound means that the Maven repository does not have a file.
var ErrArtifactNotFound = errors.New("404 Not Found")

// downloadPlugin writes a plugin's jar to target atomically, after verifying its checksum.
func downloadPlugin(ctx context.Context, plugin Plugin, version flink.Version, target string) error {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	repository := strings.TrimRight(cmp.Or(os.Getenv(repositoryVariable), mavenCentral), "/")
	url := fmt.Sprintf("%s/org/apache/flink/%s/%s/%[2]s-%[3]s.jar", repository, plugin, version)
	// SHA-1 is the only checksum that every artifact has.
	var checksumFile strings.Builder
	if err := downloadFile(ctx, url+".sha1", &checksumFile, maxChecksumBytes); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	pendingFile, err := renameio.NewPendingFile(target, renameio.WithTempDir(filepath.Dir(target)), renameio.WithPermissions(0o644))
	if err != nil {
		return err
	}
	defer pendingFile.Cleanup() //nolint:errcheck // A leftover temporary file is never read.
	hash := sha1.New()
	if err := downloadFile(ctx, url, io.MultiWriter(pendingFile, hash), maxJarBytes); err != nil {
		return err
	}
	if actual, expected := fmt.Sprintf("%x", hash.Sum(nil)), strings.ToLower(checksumFile.String()); !strings.HasPrefix(expected, actual) {
		return fmt.Errorf("its SHA-1 checksum is %s, expected %.40q", actual, expected)
	}
	return pendingFile.CloseAtomicallyReplace()
}

// downloadFile keeps a password in url out of its errors.
func downloadFile(ctx context.Context, url string, destination io.Writer, limit int64) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return fmt.Errorf("%s is not a URL", repositoryVariable)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		_, err = io.Copy(destination, io.LimitReader(response.Body, limit))
		return err
	case http.StatusNotFound:
		return fmt.Errorf("%s: %w", request.URL.Redacted(), ErrArtifactNotFound)
	}
	return fmt.Errorf("%s: %s", request.URL.Redacted(), response.Status)
}
