package s3

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"drey/internal/storage"
)

// conflictCode is the retryable error of a conditional write that raced with another write.
const conflictCode = "ConditionalRequestConflict"

var errNotS3 = errors.New("the server's response is not an S3 response; check AWS_ENDPOINT_URL")

func getErrorCode(err error) string {
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		return apiErr.ErrorCode()
	}
	return ""
}

func getStatusCode(err error) int {
	if responseErr, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return responseErr.HTTPStatusCode()
	}
	return 0
}

// translateError maps err to the errors of storage.Store, and adds a hint. No S3 error maps to fs.ErrNotExist.
func (s *store) translateError(operation, path string, err error) error {
	if err == nil {
		return nil
	}
	if operationErr, ok := errors.AsType[*smithy.OperationError](err); ok {
		err = s.translateRequestError(operationErr.Err)
	}
	return &fs.PathError{Op: operation, Path: path, Err: err}
}

func (s *store) translateRequestError(err error) error {
	server := cmp.Or(s.Endpoint, "S3 in "+s.Region)
	if credentialsErr, ok := errors.AsType[credentialsError](err); ok {
		return credentialsErr
	}
	if certificateErr, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %s is not accepted (%s); renew it, or name its authority in AWS_CA_BUNDLE", server, certificateErr.Err.Error())
	}
	if sendErr, ok := errors.AsType[*smithyhttp.RequestSendError](err); ok {
		return fmt.Errorf("%w: %s: %s", storage.ErrUnreachable, server, cmp.Or(errors.Unwrap(sendErr.Err), sendErr.Err).Error())
	}
	responseErr, hasResponse := errors.AsType[*smithyhttp.ResponseError](err)
	apiErr, isAPIError := errors.AsType[smithy.APIError](err)
	switch {
	case !hasResponse:
		return err
	case !isAPIError && responseErr.HTTPStatusCode() >= http.StatusMultipleChoices:
		return fmt.Errorf("%s answered %s; check AWS_ENDPOINT_URL", server, responseErr.Response.Status)
	case !isAPIError:
		return fmt.Errorf("%w: %s: %s", storage.ErrUnreachable, server, err.Error())
	}
	description := fmt.Sprintf("%s returned %s (%s)", server, apiErr.ErrorCode(), apiErr.ErrorMessage())
	switch status, region := responseErr.HTTPStatusCode(), responseErr.Response.Header.Get("X-Amz-Bucket-Region"); {
	case apiErr.ErrorCode() == "NoSuchBucket":
		return fmt.Errorf("%s has no bucket %s; create it, or correct the path or AWS_ENDPOINT_URL", server, *s.bucket)
	case region != "" && region != s.Region && status != http.StatusForbidden:
		return fmt.Errorf("the bucket %s is in %s, not in %s; set AWS_REGION=%[2]s", *s.bucket, region, s.Region)
	case apiErr.ErrorCode() == "RequestTimeTooSkewed":
		return fmt.Errorf("%s; set this machine's clock", description)
	case apiErr.ErrorCode() == "AccessDenied":
		return fmt.Errorf("%w: %s; drey needs s3:ListBucket, GetObject, PutObject and DeleteObject on the state directory, "+
			"and %s if the bucket's policy requires encryption headers", fs.ErrPermission, description, encryptionVariable)
	case apiErr.ErrorCode() == "InvalidObjectState":
		return fmt.Errorf("%s; restore the object from its archive, and stop lifecycle rules from archiving the state directory", description)
	case status == http.StatusForbidden || slices.Contains([]string{"ExpiredToken", "InvalidToken", "TokenRefreshRequired"}, apiErr.ErrorCode()):
		return fmt.Errorf("%w: %s; correct or renew the AWS credentials", fs.ErrPermission, description)
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || apiErr.ErrorCode() == "RequestTimeout":
		return fmt.Errorf("%w: %s", storage.ErrUnreachable, description)
	case status == http.StatusNotFound:
		return fmt.Errorf("%s; check AWS_ENDPOINT_URL", description)
	}
	return errors.New(description)
}
