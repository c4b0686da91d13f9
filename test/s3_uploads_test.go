package test

import (
	"strings"
	"testing"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"drey/internal/storage"
	"drey/test/harness"
	"drey/test/s3test"
)

func TestS3ListsAndAbortsUnfinishedUploads(t *testing.T) {
	store, root := newS3Store(t, s3test.Owner, s3test.Bucket)
	lister, path := store.(storage.UploadLister), root+"/my café/_artifacts/job.jar"
	_, _, key := storage.Split(path)
	input := &awss3.CreateMultipartUploadInput{Bucket: new(s3test.Bucket), Key: new(strings.TrimPrefix(key, "/"))}
	created := harness.Must(getS3Server(t).Client.CreateMultipartUpload(t.Context(), input))(t)
	harness.Must(getS3Server(t).Client.UploadPart(t.Context(), &awss3.UploadPartInput{
		Bucket: input.Bucket, Key: input.Key, UploadId: created.UploadId, PartNumber: new(int32(1)), Body: strings.NewReader("part"),
	}))(t)

	assertEqual(t, "the uploads of another directory", len(harness.Must(lister.ListUploads(t.Context(), root+"/my"))(t)), 0)
	uploads := harness.Must(lister.ListUploads(t.Context(), root+"/my café"))(t)
	assertEqual(t, "the number of uploads", len(uploads), 1)
	assertEqual(t, "the path", uploads[0].Path, path)
	assertEqual(t, "upload's start time is zero", uploads[0].Started.IsZero(), false)
	for range 2 {
		harness.Check(t, lister.AbortUpload(t.Context(), uploads[0]))
	}
	assertEqual(t, "the number of uploads", len(harness.Must(lister.ListUploads(t.Context(), root))(t)), 0)
}
