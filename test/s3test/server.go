// Package s3test runs a real S3 server, SeaweedFS, on the loopback address.
package s3test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"drey/test/fixture"
	"drey/test/lifeline"
	"drey/test/ports"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const (
	// Bucket exists from the start.
	Bucket = "state"
	// Owner is the access key of a user with all permissions.
	Owner = "owner"
	// UnauthorizedUser is the access key of a user without permissions on Bucket.
	UnauthorizedUser = "stranger"

	version  = "4.18"
	loopback = "127.0.0.1"
	region   = "us-east-1"
)

// Server is a running S3 server.
type Server struct {
	URL string
	// Secret is the secret key of both users.
	Secret string
	// Client acts as Owner.
	Client *s3.Client

	dir      string
	watchdog *lifeline.Watchdog
	// sockets have fixed paths outside dir.
	sockets []string
}

// Start installs the server if necessary, and returns once it accepts writes, which takes 15 seconds.
func Start(ctx context.Context) (*Server, error) {
	prefix, err := fixture.InstallConda(ctx, "seaweedfs", version)
	if err != nil {
		return nil, err
	}
	s := &Server{Secret: rand.Text()}
	if s.dir, err = os.MkdirTemp("", "drey-s3-"); err != nil {
		return nil, err
	}
	if err := s.startProcess(ctx, filepath.Join(prefix, "bin", "weed")); err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.dir))
	}
	return s, nil
}

func (s *Server) startProcess(ctx context.Context, weed string) error {
	users := fmt.Sprintf(`{"identities": [
		{"name": %[1]q, "credentials": [{"accessKey": %[1]q, "secretKey": %[3]q}], "actions": ["Admin", "Read", "List", "Write"]},
		{"name": %[2]q, "credentials": [{"accessKey": %[2]q, "secretKey": %[3]q}], "actions": ["Read:other"]}]}`, Owner, UnauthorizedUser, s.Secret)
	if err := os.WriteFile(filepath.Join(s.dir, "users.json"), []byte(users), 0o600); err != nil {
		return err
	}
	args := []string{
		"-logtostderr", "server", "-dir=.", "-ip=" + loopback, "-ip.bind=" + loopback, "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=1024", "-volume.max=32", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=users.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock",
	}
	roles := []string{"s3", "master", "volume", "filer"}
	freePorts, err := ports.Allocate(2 * len(roles))
	if err != nil {
		return err
	}
	for i, role := range roles {
		args = append(args, "-"+role+".port="+freePorts[2*i], "-"+role+".port.grpc="+freePorts[2*i+1])
		s.sockets = append(s.sockets, fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%s.sock", role, freePorts[2*i+1]))
	}
	s.URL = "http://" + net.JoinHostPort(loopback, freePorts[0])
	s.Client = s3.New(s3.Options{
		BaseEndpoint: &s.URL, UsePathStyle: true, Region: region, Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider(Owner, s.Secret, ""),
	})
	server := exec.Command(weed, args...)
	server.Dir, server.Env = s.dir, []string{"HOME=" + s.dir, "TMPDIR=" + s.dir}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// The first write succeeds immediately, and later writes block until the server is ready.
	writeCount := 0
	s.watchdog, err = lifeline.StartServer(ctx, server, func() bool {
		_, _ = s.Client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(Bucket)}) // It exists after the first call.
		if _, err := s.Client.PutObject(ctx, &s3.PutObjectInput{Bucket: new(Bucket), Key: new("ready"), Body: strings.NewReader("yes")}); err == nil {
			writeCount++
		}
		return writeCount == 2
	})
	return err
}

// Stop kills the server and deletes its files.
func (s *Server) Stop() (err error) {
	s.watchdog.Stop()
	for _, path := range append(s.sockets, s.dir) {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// Env returns variables that restrict the AWS SDKs to one endpoint and one user's keys.
func Env(endpoint, user, secret string) map[string]string {
	return map[string]string{
		"AWS_ENDPOINT_URL_S3": endpoint, "AWS_REGION": region, "AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": secret,
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_PROFILE": "", "AWS_SESSION_TOKEN": "",
	}
}
