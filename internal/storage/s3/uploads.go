package s3

import (
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"drey/internal/storage"
)

func (s *store) ListUploads(ctx context.Context, dir string) ([]storage.Upload, error) {
	prefix := getPrefix(dir)
	var uploads []storage.Upload
	for pages := s3.NewListMultipartUploadsPaginator(s.client, &s3.ListMultipartUploadsInput{Bucket: s.bucket, Prefix: &prefix}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, s.translateError("list the uploads in", dir, err)
		}
		for _, upload := range page.Uploads {
			if name, isBelow := strings.CutPrefix(aws.ToString(upload.Key), prefix); isBelow {
				uploads = append(uploads, storage.Upload{Path: storage.Join(dir, name), ID: aws.ToString(upload.UploadId), Started: s.getStartTime(ctx, upload)})
			}
		}
	}
	return uploads, nil
}

// getStartTime falls back to the time of the first part if the server, such as SeaweedFS, reports no start time.
func (s *store) getStartTime(ctx context.Context, upload types.MultipartUpload) time.Time {
	if upload.Initiated != nil {
		return *upload.Initiated
	}
	listed, err := s.client.ListParts(ctx, &s3.ListPartsInput{Bucket: s.bucket, Key: upload.Key, UploadId: upload.UploadId, MaxParts: aws.Int32(1)})
	if err != nil || len(listed.Parts) == 0 {
		return time.Time{}
	}
	return aws.ToTime(listed.Parts[0].LastModified)
}

func (s *store) AbortUpload(ctx context.Context, upload storage.Upload) error {
	_, err := s.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: s.bucket, Key: aws.String(getKey(upload.Path)), UploadId: &upload.ID})
	if getErrorCode(err) == "NoSuchUpload" {
		return nil
	}
	return s.translateError("abort the upload of", upload.Path, err)
}
