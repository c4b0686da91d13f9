package s3

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"drey/internal/storage"
)

const (
	// partSize is the size of the upload buffer. S3 accepts 10,000 parts of at least 5 MiB.
	partSize = 8 << 20

	probeName = ".drey-conditional-write"
	// writerKey is the metadata key by which a writer recognizes its own object.
	writerKey = "drey-writer"
	// ifAbsent is the value of If-None-Match that forbids overwriting.
	ifAbsent = "*"
)

var errUnconditional = errors.New("the server does not support conditional writes (If-None-Match), so it cannot prevent " +
	"two commands from starting a job twice; upgrade it, or keep the state elsewhere")

func (s *store) Create(ctx context.Context, path string, content io.Reader) error {
	if err := s.checkConditionalWrites(ctx); err != nil {
		return s.translateError("create", path, err)
	}
	if _, isOverwrite := content.(storage.Overwrite); isOverwrite {
		return s.translateError("create", path, s.overwriteObject(ctx, getKey(path), content))
	}
	key, writerID := getKey(path), rand.Text()
	err := s.writeIfAbsent(ctx, key, map[string]string{writerKey: writerID}, content)
	if getStatusCode(err) != http.StatusPreconditionFailed && getErrorCode(err) != "NoSuchUpload" && getErrorCode(err) != conflictCode {
		return s.translateError("create", path, err)
	}
	// The SDK retries a write whose response was lost, and the retry then conflicts with the writer's own object.
	switch stored, headErr := s.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: s.bucket, Key: &key}); {
	case getStatusCode(headErr) == http.StatusNotFound:
		err = fmt.Errorf("%w: the write conflicted with another write to the same key; try again", storage.ErrUnreachable)
	case headErr != nil:
		err = headErr
	case stored.Metadata[writerKey] == writerID:
		return nil
	default:
		err = fs.ErrExist
	}
	return s.translateError("create", path, err)
}

func (s *store) overwriteObject(ctx context.Context, key string, content io.Reader) error {
	data, err := io.ReadAll(content)
	if err == nil {
		_, err = s.client.PutObject(ctx, s.newPutInput(key, data))
	}
	return err
}

// checkConditionalWrites verifies once that the server rejects overwriting the probe object. Only writers call it.
func (s *store) checkConditionalWrites(ctx context.Context) error {
	s.probeMutex.Lock()
	defer s.probeMutex.Unlock()
	if s.hasConditionalWrites {
		return nil
	}
	// The first write ever creates the probe.
	for range 2 {
		switch err := s.putIfAbsent(ctx, s.probeKey, nil, nil); {
		case getStatusCode(err) == http.StatusPreconditionFailed:
			s.hasConditionalWrites = true
			return nil
		case getStatusCode(err) == http.StatusNotImplemented:
			return errUnconditional
		case err != nil:
			return err
		}
	}
	return errUnconditional
}

func (s *store) writeIfAbsent(ctx context.Context, key string, metadata map[string]string, content io.Reader) error {
	var part bytes.Buffer
	if err := readPart(&part, content); err != nil {
		return err
	}
	if part.Len() < partSize {
		return s.putIfAbsent(ctx, key, metadata, part.Bytes())
	}
	upload, err := s.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
		Bucket: s.bucket, Key: &key, Metadata: metadata, ServerSideEncryption: s.encryption.algorithm, SSEKMSKeyId: s.encryption.kmsKeyID,
	})
	if err != nil {
		return err
	}
	if err = s.writeParts(ctx, key, upload.UploadId, &part, content); err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dialTimeout)
		defer cancel()
		// If this fails, gc aborts the upload later.
		_, _ = s.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: s.bucket, Key: &key, UploadId: upload.UploadId})
	}
	return err
}

// writeParts starts with the part that has been read already.
func (s *store) writeParts(ctx context.Context, key string, upload *string, part *bytes.Buffer, rest io.Reader) error {
	var completed types.CompletedMultipartUpload
	for part.Len() > 0 {
		number := aws.Int32(int32(len(completed.Parts) + 1))
		stored, err := s.client.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: s.bucket, Key: &key, UploadId: upload, PartNumber: number,
			Body: bytes.NewReader(part.Bytes()), ContentMD5: computeContentMD5(part.Bytes()),
		})
		if err != nil {
			return err
		}
		completed.Parts = append(completed.Parts, types.CompletedPart{PartNumber: number, ETag: stored.ETag})
		if err := readPart(part, rest); err != nil {
			return err
		}
	}
	_, err := s.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: s.bucket, Key: &key, UploadId: upload, MultipartUpload: &completed, IfNoneMatch: aws.String(ifAbsent),
	})
	return err
}

func readPart(part *bytes.Buffer, content io.Reader) error {
	part.Reset()
	_, err := part.ReadFrom(io.LimitReader(content, partSize))
	return err
}

func (s *store) putIfAbsent(ctx context.Context, key string, metadata map[string]string, content []byte) error {
	object := s.newPutInput(key, content)
	object.Metadata, object.IfNoneMatch = metadata, aws.String(ifAbsent)
	_, err := s.client.PutObject(ctx, object)
	return err
}

func (s *store) newPutInput(key string, content []byte) *s3.PutObjectInput {
	return &s3.PutObjectInput{
		Bucket: s.bucket, Key: &key, Body: bytes.NewReader(content), ContentMD5: computeContentMD5(content),
		ServerSideEncryption: s.encryption.algorithm, SSEKMSKeyId: s.encryption.kmsKeyID,
	}
}

func computeContentMD5(content []byte) *string {
	sum := md5.Sum(content)
	return aws.String(base64.StdEncoding.EncodeToString(sum[:]))
}
