package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"drey/internal/concurrent"
	"drey/internal/lazyregexp"
	"drey/internal/storage"
)

const (
	downloadTimeout        = 30 * time.Minute
	progressInterval       = 5 * time.Second
	maxConcurrentDownloads = 4
	maxRedirects           = 10
	// A file that is younger may change again without a new modification time.
	minStableAge = time.Minute
)

var checksumFragment = lazyregexp.New(`^sha256=([0-9a-f]{64})$`)

// FetchURL returns the file at location. With #sha256=HEX after it, the content is verified and a cached copy needs no
// request. No error quotes location, which may hold a secret.
func (f *Fetcher) FetchURL(ctx context.Context, location string) (File, error) {
	address, fragment, isPinned := strings.Cut(location, "#")
	match := checksumFragment().FindStringSubmatch(strings.ToLower(fragment))
	if isPinned && match == nil {
		return File{}, errors.New("the text after # is not a checksum; write #sha256= and 64 hexadecimal digits")
	}
	files, err := f.fetchOnce(location, func(directory cache, cached cacheEntry) (entry cacheEntry, err error) {
		if isPinned && cached.Files != nil {
			return cached, nil
		}
		ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
		defer cancel()
		if isHTTP(address) {
			entry, err = f.downloadHTTP(ctx, directory, cached, address, isPinned)
		} else {
			entry, err = f.downloadStored(ctx, directory, cached, address)
		}
		if err == nil && isPinned && entry.Files[0].SHA256 != match[1] {
			err = fmt.Errorf("the SHA-256 of %s is %s, expected %s; check the source, or correct the checksum", entry.Files[0].Name, entry.Files[0].SHA256, match[1])
		}
		return entry, err
	})
	if err != nil {
		return File{}, err
	}
	return files[0], nil
}

// FetchJars is FetchURL for a location that may also be a directory of jars on HDFS or S3, or a pattern in one.
func (f *Fetcher) FetchJars(ctx context.Context, location string) ([]File, error) {
	locations, err := f.listJars(ctx, location)
	if err != nil {
		return nil, err
	}
	return concurrent.Map(ctx, maxConcurrentDownloads, locations, func(location string) (File, error) { return f.FetchURL(ctx, location) })
}

func (f *Fetcher) listJars(ctx context.Context, location string) (locations []string, err error) {
	directory, pattern := storage.Dir(location), storage.Base(location)
	isPattern := strings.ContainsAny(pattern, "*?[")
	isOneJar := !isPattern && strings.HasSuffix(pattern, ".jar")
	switch {
	case isOneJar || isHTTP(location) || strings.Contains(pattern, "#"):
		return []string{location}, nil
	case !isPattern:
		directory, pattern = storage.Clean(location), "*"
	}
	entries, err := f.Store.List(ctx, directory)
	for _, entry := range entries {
		if isMatch, _ := path.Match(pattern, entry.Name); isMatch && strings.HasSuffix(entry.Name, ".jar") {
			locations = append(locations, storage.Join(directory, entry.Name))
		}
	}
	if err == nil && locations == nil {
		err = errors.New("it has no jar; add the jars, or correct the URL")
	}
	return locations, err
}

func isHTTP(location string) bool {
	scheme, _, _ := storage.Split(location)
	return scheme == "https" || scheme == "http"
}

func (f *Fetcher) downloadStored(ctx context.Context, directory cache, cached cacheEntry, location string) (entry cacheEntry, err error) {
	location = storage.Clean(location)
	info, err := f.Store.Stat(ctx, location)
	switch {
	case err != nil:
		return entry, err
	case info.IsDir:
		return entry, errors.New("it is a directory; name a file")
	case time.Since(info.Modified) > minStableAge:
		if entry.Version = fmt.Sprint(info.Size, info.Modified.UnixNano()); entry.Version == cached.Version {
			return cached, nil
		}
	}
	content, err := f.Store.Open(ctx, location)
	if err != nil {
		return entry, err
	}
	defer content.Close()
	entry.Files, err = f.saveDownload(directory, storage.Base(location), content)
	return entry, err
}

func (f *Fetcher) downloadHTTP(ctx context.Context, directory cache, cached cacheEntry, address string, isPinned bool) (entry cacheEntry, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return entry, errors.New("it is not a valid URL; percent-encode its special characters")
	}
	_, name := path.Split(request.URL.Path)
	if strings.Trim(name, ".") == "" {
		return entry, errors.New("its path does not end with the name of a file; name one")
	}
	checkRequest := func(request *http.Request, earlier []*http.Request) error {
		if len(earlier) >= maxRedirects {
			return fmt.Errorf("it redirects %d times", maxRedirects)
		} else if request.URL.Scheme != "https" && !isPinned {
			return errors.New("http does not protect the file from changes; use https, or append #sha256= and its checksum")
		}
		return nil
	}
	if err := checkRequest(request, nil); err != nil {
		return entry, err
	}
	if condition, value, isSet := strings.Cut(cached.Version, ": "); isSet {
		request.Header.Set(condition, value)
	}
	// Go would otherwise decompress a .gz file that the server labels as encoded.
	request.Header.Set("Accept-Encoding", "identity")
	response, err := (&http.Client{CheckRedirect: checkRequest}).Do(request)
	if urlErr, isURLError := errors.AsType[*url.Error](err); isURLError {
		return entry, urlErr.Err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusNotModified && cached.Version != "":
		return cached, nil
	case response.StatusCode != http.StatusOK:
		return entry, fmt.Errorf("the server answers %s; check the URL and its credentials", response.Status)
	}
	entry.Version = formatCondition(response.Header)
	entry.Files, err = f.saveDownload(directory, name, response.Body)
	return entry, err
}

// formatCondition returns the request header that asks whether a response has changed, or "".
func formatCondition(header http.Header) string {
	modified, err := http.ParseTime(header.Get("Last-Modified"))
	switch {
	case err == nil && time.Since(modified) <= minStableAge: // An ETag often derives from that time.
		return ""
	case header.Get("ETag") != "":
		return "If-None-Match: " + header.Get("ETag")
	case err == nil:
		return "If-Modified-Since: " + header.Get("Last-Modified")
	}
	return ""
}

func (f *Fetcher) saveDownload(directory cache, name string, content io.Reader) ([]File, error) {
	f.Report("downloading " + name)
	file, err := directory.addFile(name, io.TeeReader(content, &progressCounter{name: name, report: f.Report, reportedAt: time.Now()}))
	return []File{file}, err
}

// progressCounter reports the number of bytes written to it, once in each progressInterval.
type progressCounter struct {
	name       string
	report     func(string)
	byteCount  uint64
	reportedAt time.Time
}

func (c *progressCounter) Write(content []byte) (int, error) {
	if c.byteCount += uint64(len(content)); time.Since(c.reportedAt) >= progressInterval {
		c.reportedAt = time.Now()
		c.report(fmt.Sprintf("downloading %s: %s so far", c.name, humanize.Bytes(c.byteCount)))
	}
	return len(content), nil
}
