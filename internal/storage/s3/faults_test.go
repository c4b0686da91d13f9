package s3_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"drey/internal/storage"
	"drey/internal/storage/s3"
	"drey/test/s3test"
)

// These tests inject faults that are rare on a real server. The conformance suite runs on a real one, under test/.

const (
	root   = "s3://bucket/state"
	record = root + "/1.json"
)

func newFakeStore(t *testing.T, handler http.HandlerFunc) storage.Store {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	for name, value := range s3test.Env(server.URL, "key", "s3cret") {
		t.Setenv(name, value)
	}
	service, err := s3.Load(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return service.Bucket("bucket", root)
}

func writeError(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>No.</Message></Error>", code)
}

// fakeBucket accepts small conditional writes, and records each object's writer.
type fakeBucket struct{ writers sync.Map }

const writerHeader = "X-Amz-Meta-Drey-Writer"

func (b *fakeBucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch writerID, exists := b.writers.Load(r.URL.Path); {
	case r.Method == http.MethodHead && exists:
		w.Header().Set(writerHeader, writerID.(string))
	case r.Method == http.MethodHead:
		w.WriteHeader(http.StatusNotFound)
	case exists && r.Header.Get("If-None-Match") == "*":
		writeError(w, http.StatusPreconditionFailed, "PreconditionFailed")
	default:
		b.writers.Store(r.URL.Path, r.Header.Get(writerHeader))
	}
}

func TestCreateRetriesAfterAFault(t *testing.T) {
	for name, fault := range map[string]func(http.ResponseWriter, *http.Request, *fakeBucket){
		"conflict": func(w http.ResponseWriter, _ *http.Request, _ *fakeBucket) {
			writeError(w, http.StatusConflict, "ConditionalRequestConflict")
		},
		"aborted": func(w http.ResponseWriter, _ *http.Request, _ *fakeBucket) {
			writeError(w, http.StatusConflict, "OperationAborted")
		},
		"slow down": func(w http.ResponseWriter, _ *http.Request, _ *fakeBucket) {
			writeError(w, http.StatusServiceUnavailable, "SlowDown")
		},
		"lost reply": func(_ http.ResponseWriter, r *http.Request, b *fakeBucket) {
			b.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		},
	} {
		var objects fakeBucket
		var hasFailed atomic.Bool
		var probes atomic.Int32
		store := newFakeStore(t, func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, ".json") {
				probes.Add(1)
			} else if !hasFailed.Swap(true) {
				fault(w, r, &objects)
				return
			}
			objects.ServeHTTP(w, r)
		})
		first, second := store.Create(t.Context(), record, strings.NewReader("a")), store.Create(t.Context(), record, strings.NewReader("a"))
		if first != nil || !errors.Is(second, fs.ErrExist) || probes.Load() != 2 {
			t.Errorf("%s: the writers returned %v and %v after %d probes, expected nil and fs.ErrExist after 2", name, first, second, probes.Load())
		}
	}
}

func TestServerWithoutConditionalWritesGetsNoRecord(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusNotImplemented} {
		store := newFakeStore(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, ".json") {
				t.Error("the record was sent")
			}
			w.WriteHeader(status)
		})
		if err := store.Create(t.Context(), record, strings.NewReader("a")); err == nil || !strings.Contains(err.Error(), "conditional writes") {
			t.Errorf("after a %d, Create = %v", status, err)
		}
	}
}

func TestListingContinuesAfterEmptyPages(t *testing.T) {
	store := newFakeStore(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "<ListBucketResult><Name>bucket</Name>%s</ListBucketResult>", map[string]string{
			"": "<IsTruncated>true</IsTruncated><NextContinuationToken>a+/=</NextContinuationToken>",
			"a+/=": "<Contents><Key>state/1.json</Key><Size>7</Size></Contents>" +
				"<CommonPrefixes><Prefix>state/../</Prefix></CommonPrefixes><CommonPrefixes><Prefix>state//</Prefix></CommonPrefixes>",
		}[r.FormValue("continuation-token")])
	})
	expected := storage.Entry{Name: "1.json", Size: 7}
	if entries, err := store.List(t.Context(), root); err != nil || len(entries) != 1 || entries[0] != expected {
		t.Errorf("List = %v, %v", entries, err)
	}
	if entry, err := store.Stat(t.Context(), record); err != nil || entry != expected {
		t.Errorf("Stat = %v, %v", entry, err)
	}
}

func TestKeysAreDecodedOnlyIfTheServerHasEncodedThem(t *testing.T) {
	for encoding, expected := range map[string]string{"<EncodingType>url</EncodingType>": "a b+\x01", "": "a+b%2B%01"} {
		store := newFakeStore(t, func(w http.ResponseWriter, r *http.Request) {
			if r.FormValue("encoding-type") == "url" {
				fmt.Fprintf(w, "<ListBucketResult><Name>bucket</Name>%s<Contents><Key>state/a+b%%2B%%01</Key></Contents></ListBucketResult>", encoding)
			}
		})
		if entries, err := store.List(t.Context(), root); err != nil || len(entries) != 1 || entries[0].Name != expected {
			t.Errorf("List = %q, %v, expected %q", fmt.Sprint(entries), err, expected)
		}
	}
}

func TestNoFailureIsAbsence(t *testing.T) {
	respondWithError := func(status int, code string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { writeError(w, status, code) }
	}
	respondWithText := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }
	}
	for _, testCase := range []struct {
		expected string
		handler  http.HandlerFunc
	}{
		{"not an S3 response", respondWithText("<html><body>Welcome</body></html>")},
		{"not an S3 response", respondWithText("")},
		{"not an S3 response", respondWithText("<ListBucketResult><Name>bucket</Name><IsTruncated>true</IsTruncated></ListBucketResult>")},
		{"unreachable", respondWithText("<ListBucketResult><Name>bucket</Name><Contents><Ke")},
		{"check AWS_ENDPOINT_URL", http.NotFound},
		{"renew the AWS credentials", respondWithError(http.StatusBadRequest, "ExpiredToken")},
		{"renew the AWS credentials", respondWithError(http.StatusBadRequest, "InvalidToken")},
		{"restore the object", respondWithError(http.StatusForbidden, "InvalidObjectState")},
		{"unreachable", respondWithError(http.StatusInternalServerError, "InternalError")},
		{"unreachable", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }},
		{"set AWS_REGION=eu-west-1", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
			writeError(w, http.StatusMovedPermanently, "PermanentRedirect")
		}},
	} {
		_, err := newFakeStore(t, testCase.handler).List(t.Context(), root)
		if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), testCase.expected) {
			t.Errorf("List = %v, expected %q", err, testCase.expected)
		}
	}
}

func TestAFailedDownloadIsNotATruncatedFile(t *testing.T) {
	store := newFakeStore(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, "half")
	})
	if _, err := storage.ReadFile(t.Context(), store, record); !errors.Is(err, storage.ErrUnreachable) || errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("ReadFile = %v, expected storage.ErrUnreachable", err)
	}
}
