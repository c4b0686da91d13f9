package s3

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
)

const (
	dialTimeout = 5 * time.Second
	// responseHeaderTimeout limits the wait for a response, and readTimeout each read of its body.
	responseHeaderTimeout = 20 * time.Second
	readTimeout           = 2 * time.Minute

	maxAttempts = 5
	// Only the backoff after a SlowDown reaches this. The others start at 50 ms.
	maxBackoff = 2 * time.Second
	// maxConcurrentRequests limits the idle connections and the concurrent deletions.
	maxConcurrentRequests = 32
)

// Service is an S3 endpoint, configured by the standard AWS variables and files.
type Service struct {
	// Endpoint is empty for AWS itself.
	Endpoint string
	Region   string

	client     *s3.Client
	encryption encryption
}

// Load reads the settings. Credentials are retrieved at the first request.
func Load(ctx context.Context) (*Service, error) {
	encryption, err := loadEncryption()
	if err != nil {
		return nil, err
	}
	httpClient := awshttp.NewBuildableClient().WithReadTimeout(readTimeout).
		WithDialerOptions(func(dialer *net.Dialer) { dialer.Timeout = dialTimeout }).
		WithTransportOptions(func(pool *http.Transport) {
			pool.ResponseHeaderTimeout, pool.MaxIdleConnsPerHost = responseHeaderTimeout, maxConcurrentRequests
		})
	settings, err := config.LoadDefaultConfig(ctx,
		config.WithHTTPClient(httpClient), config.WithDefaultRegion("us-east-1"), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("cannot read the AWS settings: %w; check the AWS_ variables and ~/.aws/config", err)
	}
	client := s3.NewFromConfig(settings, func(options *s3.Options) {
		options.UsePathStyle = options.BaseEndpoint != nil
		options.Credentials = credentialsProvider{options.Credentials}
		options.Retryer = retry.AddWithErrorCodes(retry.NewStandard(configureRetries), conflictCode, "OperationAborted")
		// Many servers other than AWS reject the newer checksums. Writes carry Content-MD5, which all of them check.
		options.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		options.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	return &Service{Endpoint: aws.ToString(client.Options().BaseEndpoint), Region: settings.Region, client: client, encryption: encryption}, nil
}

// configureRetries sets a short backoff and no rate limit, because a job may be down until a journal write succeeds.
func configureRetries(options *retry.StandardOptions) {
	options.MaxAttempts, options.MaxBackoff, options.RateLimiter = maxAttempts, maxBackoff, ratelimit.None
}

// credentialsProvider distinguishes missing credentials from a failure of S3.
type credentialsProvider struct{ aws.CredentialsProvider }

type credentialsError struct{ cause string }

func (e credentialsError) Error() string {
	return "found no AWS credentials (" + e.cause + "); set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
}

func (c credentialsProvider) Retrieve(ctx context.Context) (aws.Credentials, error) {
	found, err := c.CredentialsProvider.Retrieve(ctx)
	if err != nil && ctx.Err() == nil {
		return found, credentialsError{err.Error()}
	}
	return found, err
}
