// Package s3 stores state in a bucket. A directory is a key prefix that ends with a slash. As in Hadoop, an empty
// directory is an empty object with that key.
package s3

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"drey/internal/storage"
)

// SupportsScheme reports whether scheme is one of Flink's schemes for S3.
func SupportsScheme(scheme string) bool { return scheme == "s3" || scheme == "s3a" || scheme == "s3p" }

type store struct {
	*Service
	bucket *string
	// probeKey is the object that checkConditionalWrites tries to overwrite.
	probeKey             string
	hasConditionalWrites bool
	probeMutex           sync.Mutex
}

// Bucket returns the store of one bucket. The bucket's policy controls access to new objects.
func (s *Service) Bucket(name, stateRoot string) storage.Store {
	return &store{Service: s, bucket: &name, probeKey: getPrefix(stateRoot) + probeName}
}

func getKey(path string) string {
	_, _, name := storage.Split(path)
	return strings.TrimPrefix(name, "/")
}

func getPrefix(dir string) string { return strings.TrimPrefix(getKey(dir)+"/", "/") }

// listObjects yields the objects and directories that a query finds, each named by its full key.
func (s *store) listObjects(ctx context.Context, query s3.ListObjectsV2Input) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		// XML cannot carry every character of a key, and one such key would invalidate the entire page.
		query.Bucket, query.EncodingType = s.bucket, types.EncodingTypeUrl
		// A page may be short, even empty, and still not be the last.
		for hasMore := true; hasMore; {
			page, err := s.client.ListObjectsV2(ctx, &query)
			if err == nil {
				hasMore, query.ContinuationToken = aws.ToBool(page.IsTruncated), page.NextContinuationToken
				// The SDK parses a 200 from a server that is not S3 as an empty listing.
				if page.Name == nil || hasMore && aws.ToString(query.ContinuationToken) == "" {
					err = errNotS3
				}
			}
			if err != nil {
				yield(storage.Entry{}, err)
				return
			}
			for _, entry := range getEntries(page) {
				if page.EncodingType == types.EncodingTypeUrl {
					entry.Name, err = url.QueryUnescape(entry.Name)
				}
				if !yield(entry, err) || err != nil {
					return
				}
			}
		}
	}
}

func getEntries(page *s3.ListObjectsV2Output) (entries []storage.Entry) {
	for _, object := range page.Contents {
		entries = append(entries, storage.Entry{Name: aws.ToString(object.Key), Size: aws.ToInt64(object.Size), Modified: aws.ToTime(object.LastModified)})
	}
	for _, commonPrefix := range page.CommonPrefixes {
		entries = append(entries, storage.Entry{Name: aws.ToString(commonPrefix.Prefix), IsDir: true})
	}
	return entries
}

func (s *store) listChildren(ctx context.Context, prefix string) iter.Seq2[storage.Entry, error] {
	return s.listObjects(ctx, s3.ListObjectsV2Input{Prefix: &prefix, Delimiter: aws.String("/")})
}

// getFirstObject returns the object with the lowest key that starts with a prefix.
func (s *store) getFirstObject(ctx context.Context, prefix string) (storage.Entry, error) {
	for entry, err := range s.listObjects(ctx, s3.ListObjectsV2Input{Prefix: &prefix, MaxKeys: aws.Int32(1)}) {
		return entry, err
	}
	return storage.Entry{}, fs.ErrNotExist
}

// statPath uses listings, because a HEAD response does not distinguish a missing key from a missing bucket.
// A directory has the time of its first object.
func (s *store) statPath(ctx context.Context, path string) (storage.Entry, error) {
	key, prefix := getKey(path), getPrefix(path)
	found, err := s.getFirstObject(ctx, key)
	if err == nil && found.Name != key && !strings.HasPrefix(found.Name, prefix) {
		found, err = s.getFirstObject(ctx, prefix) // A sibling such as key-2 sorts before key/.
	}
	if key == "" && errors.Is(err, fs.ErrNotExist) {
		err = nil // The bucket exists and is empty.
	}
	if err != nil {
		return storage.Entry{}, err
	}
	if key == "" || found.Name != key {
		found.Size, found.IsDir, found.ID = 0, true, "s3:"+*s.bucket+"/"+key
	}
	found.Name = storage.Base(path)
	return found, nil
}

func (s *store) Stat(ctx context.Context, path string) (storage.Entry, error) {
	entry, err := s.statPath(ctx, path)
	return entry, s.translateError("stat", path, err)
}

func (s *store) ReadClock(ctx context.Context, dir string) (time.Time, error) {
	page, err := s.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: s.bucket, Prefix: aws.String(getPrefix(dir)), MaxKeys: aws.Int32(1)})
	if err != nil {
		return time.Time{}, s.translateError("list", dir, err)
	}
	now, hasDate := middleware.GetServerTime(page.ResultMetadata)
	if !hasDate {
		return now, s.translateError("list", dir, errors.New("the response has no Date header"))
	}
	return now, nil
}

func (s *store) List(ctx context.Context, dir string) ([]storage.Entry, error) {
	prefix := getPrefix(dir)
	var listed []storage.Entry
	for entry, err := range s.listChildren(ctx, prefix) {
		if err != nil {
			return nil, s.translateError("list", dir, err)
		}
		entry.Name = strings.TrimSuffix(strings.TrimPrefix(entry.Name, prefix), "/")
		// Joined to dir, the first three names would refer to other files.
		if !slices.Contains([]string{"", ".", "..", probeName}, entry.Name) {
			listed = append(listed, entry)
		}
	}
	if len(listed) == 0 {
		return nil, s.translateError("list", dir, s.checkDirectory(ctx, dir))
	}
	slices.SortFunc(listed, func(a, b storage.Entry) int { return strings.Compare(a.Name, b.Name) })
	return listed, nil
}

func (s *store) checkDirectory(ctx context.Context, path string) error {
	entry, err := s.statPath(ctx, path)
	if err == nil && !entry.IsDir {
		return syscall.ENOTDIR
	}
	return err
}

func (s *store) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	if getKey(path) == "" {
		return nil, s.translateError("open", path, syscall.EISDIR)
	}
	object, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: s.bucket, Key: aws.String(getKey(path))})
	isAbsent := getErrorCode(err) == "NoSuchKey"
	switch {
	case err != nil && !isAbsent:
		return nil, s.translateError("open", path, err)
	case err == nil && (object.ContentLength == nil || *object.ContentLength > 0):
		return storage.WrapDownload(object.Body, path), nil
	case err == nil:
		object.Body.Close()
	}
	// Servers report a directory either as absent or as an empty file.
	switch entry, err := s.statPath(ctx, path); {
	case err != nil:
		return nil, s.translateError("open", path, err)
	case entry.IsDir:
		return nil, s.translateError("open", path, syscall.EISDIR)
	case isAbsent || entry.Size > 0:
		return nil, s.translateError("open", path, fs.ErrNotExist) // It was created after GetObject.
	}
	return http.NoBody, nil
}

func (s *store) MkdirAll(ctx context.Context, dir string) error {
	err := s.checkDirectory(ctx, dir)
	if errors.Is(err, fs.ErrNotExist) {
		marker := s.newPutInput(getPrefix(dir), nil)
		marker.ContentType = aws.String("application/x-directory") // Presto treats any other type as a file.
		_, err = s.client.PutObject(ctx, marker)
	}
	return s.translateError("mkdir", dir, err)
}

func (s *store) RemoveAll(ctx context.Context, path string) error {
	err := s.removeDirectory(ctx, getPrefix(path))
	if err == nil && getKey(path) != "" {
		err = s.removeObject(ctx, getKey(path))
	}
	return s.translateError("remove", path, err)
}

// removeDirectory recurses, because some servers have real directories that remain when they are empty.
func (s *store) removeDirectory(ctx context.Context, prefix string) error {
	var files errgroup.Group
	files.SetLimit(maxConcurrentRequests)
	for entry, err := range s.listChildren(ctx, prefix) {
		switch {
		case err != nil || entry.Name == prefix:
		case entry.IsDir:
			err = s.removeDirectory(ctx, entry.Name)
		default:
			// One request each: servers disagree on the checksum that a batch deletion requires.
			files.Go(func() error { return s.removeObject(ctx, entry.Name) })
		}
		if err != nil {
			return cmp.Or(files.Wait(), err)
		}
	}
	if err := files.Wait(); err != nil || prefix == "" {
		return err
	}
	return s.removeObject(ctx, prefix)
}

func (s *store) removeObject(ctx context.Context, key string) error {
	_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: s.bucket, Key: &key})
	return err
}
