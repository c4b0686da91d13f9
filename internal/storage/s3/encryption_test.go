package s3_test

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http"
	"strings"
	"testing"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"drey/internal/storage"
	"drey/internal/storage/s3"
	"drey/test/s3test"
	"drey/test/tier"
)

func TestWritesCarryTheEncryptionHeaders(t *testing.T) {
	var bucket fakeBucket
	requireKMS := func(w http.ResponseWriter, r *http.Request) {
		const header = "X-Amz-Server-Side-Encryption"
		if r.Header.Get(header) != "aws:kms" || r.Header.Get(header+"-Aws-Kms-Key-Id") != "alias/flink" {
			writeError(w, http.StatusForbidden, "AccessDenied")
			return
		}
		bucket.ServeHTTP(w, r)
	}
	err := newFakeStore(t, requireKMS).Create(t.Context(), record, strings.NewReader("{}"))
	if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), "DREY_S3_ENCRYPTION") {
		t.Errorf("without the headers: %v", err)
	}
	t.Setenv("DREY_S3_KMS_KEY", "alias/flink")
	for _, algorithm := range []string{"", "AES256", "SSE-KMS"} {
		t.Setenv("DREY_S3_ENCRYPTION", algorithm)
		if _, err := s3.Load(t.Context()); err == nil || !strings.Contains(err.Error(), "aws:kms or") {
			t.Errorf("a KMS key with %q: %v", algorithm, err)
		}
	}
	t.Setenv("DREY_S3_ENCRYPTION", "aws:kms")
	if err := newFakeStore(t, requireKMS).Create(t.Context(), record, strings.NewReader("{}")); err != nil {
		t.Error(err)
	}
}

func TestRealServerEncryptsSmallAndMultipartObjects(t *testing.T) {
	tier.RequireExtended(t)
	server, err := s3test.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Stop() })
	for name, value := range s3test.Env(server.URL, s3test.Owner, server.Secret) {
		t.Setenv(name, value)
	}
	for _, algorithm := range []string{"", "AES256"} {
		t.Setenv("DREY_S3_ENCRYPTION", algorithm)
		service, err := s3.Load(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		store := service.Bucket(s3test.Bucket, "s3://"+s3test.Bucket)
		for name, size := range map[string]int{"small": 10, "multipart": 9 << 20} {
			key, content := name+algorithm, bytes.Repeat([]byte("x"), size)
			path := "s3://" + s3test.Bucket + "/" + key
			createErr := store.Create(t.Context(), path, bytes.NewReader(content))
			stored, readErr := storage.ReadFile(t.Context(), store, path)
			head, headErr := server.Client.HeadObject(t.Context(), &awss3.HeadObjectInput{Bucket: new(s3test.Bucket), Key: &key})
			if err := errors.Join(createErr, readErr, headErr); err != nil {
				t.Fatal(key, err)
			}
			if string(head.ServerSideEncryption) != algorithm || !bytes.Equal(stored, content) {
				t.Errorf("%s has the encryption %q and %d bytes", key, head.ServerSideEncryption, len(stored))
			}
			if err := store.Create(t.Context(), path, bytes.NewReader(content)); !errors.Is(err, fs.ErrExist) {
				t.Errorf("overwriting %s: %v", key, err)
			}
		}
	}
}
