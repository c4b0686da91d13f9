package test

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	mathrand "math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/internal/storage"
	"drey/internal/storage/s3"
	"drey/internal/storage/storagetest"
	"drey/test/fixture"
	"drey/test/hadooptest"
	"drey/test/harness"
	"drey/test/s3test"
)

var startS3Once = sync.OnceValues(func() (*s3test.Server, error) {
	server, err := s3test.Start(context.Background())
	if err == nil {
		harness.RegisterExitHook(server.Stop)
	}
	return server, err
})

func getS3Server(t *testing.T) *s3test.Server {
	t.Helper()
	if testing.Short() {
		t.Skip("needs an S3 server")
	}
	return harness.Must(startS3Once())(t)
}

// newS3Store returns a store and a unique directory in it.
func newS3Store(t *testing.T, user, bucket string) (storage.Store, string) {
	t.Helper()
	for name, value := range s3test.Env(getS3Server(t).URL, user, getS3Server(t).Secret) {
		t.Setenv(name, value)
	}
	root := "s3://" + bucket + "/" + rand.Text()
	return harness.Must(s3.Load(t.Context()))(t).Bucket(bucket, root), root
}

func TestS3Conformance(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storagetest.Fixture {
		store, root := newS3Store(t, s3test.Owner, s3test.Bucket)
		harness.Check(t, store.MkdirAll(t.Context(), root))
		return storagetest.Fixture{Store: store, Root: root, PageSize: 1000, IsFlat: true}
	})
}

func TestS3LargeUploadIsExclusiveAndUsesBoundedMemory(t *testing.T) {
	store, root := newS3Store(t, s3test.Owner, s3test.Bucket)
	generateContent := func(seed byte, size int64) io.Reader {
		return io.LimitReader(mathrand.NewChaCha8([32]byte{seed}), size)
	}
	computeDigest := func(content io.Reader) string {
		sum := sha256.New()
		harness.Must(io.Copy(sum, content))(t)
		return fmt.Sprintf("%x", sum.Sum(nil))
	}
	const size = 96 << 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	harness.Check(t, store.Create(t.Context(), root+"/big.jar", generateContent(1, size)))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/2 {
		t.Errorf("the upload allocated %d MB, expected at most half of the file size", allocated>>20)
	}
	if err := store.Create(t.Context(), root+"/big.jar", generateContent(2, 9<<20)); !errors.Is(err, fs.ErrExist) {
		t.Errorf("second upload returned %v, expected fs.ErrExist", err)
	}
	stored := harness.Must(store.Open(t.Context(), root+"/big.jar"))(t)
	defer stored.Close()
	assertEqual(t, "the content", computeDigest(stored), computeDigest(generateContent(1, size)))
	uploads := harness.Must(getS3Server(t).Client.ListMultipartUploads(t.Context(), &awss3.ListMultipartUploadsInput{Bucket: new(s3test.Bucket)}))(t)
	assertEqual(t, "unfinished uploads", len(uploads.Uploads), 0)
}

func TestS3AccessErrorsAreNotErrNotExist(t *testing.T) {
	for cause, identity := range map[string]struct{ user, bucket string }{
		"has no bucket absent": {s3test.Owner, "absent"},
		"AccessDenied":         {s3test.UnauthorizedUser, s3test.Bucket},
		"InvalidAccessKeyId":   {"nobody", s3test.Bucket},
	} {
		store, root := newS3Store(t, identity.user, identity.bucket)
		_, listErr := store.List(t.Context(), root)
		_, statErr := store.Stat(t.Context(), root)
		_, openErr := store.Open(t.Context(), root)
		for _, err := range []error{listErr, statErr, openErr, store.MkdirAll(t.Context(), root), store.RemoveAll(t.Context(), root)} {
			if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), cause) {
				t.Errorf("actual error %v, expected %s and not fs.ErrNotExist", err, cause)
			}
		}
	}
}

func useS3(t *testing.T, p *project, scheme string) {
	p.State = scheme + "://" + s3test.Bucket + "/" + p.Name + "/my café"
	for name, value := range s3test.Env(getS3Server(t).URL, s3test.Owner, getS3Server(t).Secret) {
		p.Env = append(p.Env, name+"="+value)
	}
}

// getS3JavaRange returns the Java versions for the project's Flink with an S3 plugin.
func getS3JavaRange(p *project, plugin dist.Plugin) dist.JavaRange {
	flinkDist := harness.Must(harness.InstallFlink(p.T.Context(), p.Flink))(p.T)
	flinkDist, err := s3test.PinPlugin(p.T.Context(), flinkDist, plugin)
	if errors.Is(err, dist.ErrArtifactNotFound) && p.Flink != flink.DefaultVersion {
		p.T.Skipf("the Maven repository lacks this release line: %v", err)
	}
	harness.Check(p.T, err)
	return dist.GetJavaRange(flink.Runtime{Version: flinkDist.Version, Home: flinkDist.Home}, "")
}

// assertNotInBucket fails if an object of the project holds the secret key. A listed object may be gone, because
// the runner writes its last report under a temporary name after drey stop has returned.
func assertNotInBucket(t *testing.T, p *project) {
	server := getS3Server(t)
	listed := harness.Must(server.Client.ListObjectsV2(t.Context(), &awss3.ListObjectsV2Input{Bucket: new(s3test.Bucket), Prefix: &p.Name}))(t)
	readCount := 0
	for _, object := range listed.Contents {
		stored, err := server.Client.GetObject(t.Context(), &awss3.GetObjectInput{Bucket: listed.Name, Key: object.Key})
		if _, isDeleted := errors.AsType[*types.NoSuchKey](err); isDeleted {
			t.Logf("object %s was deleted after the listing", *object.Key)
			continue
		}
		harness.Check(t, err)
		readCount++
		if strings.Contains(string(harness.Must(io.ReadAll(stored.Body))(t)), server.Secret) {
			t.Errorf("object %s contains the secret key", *object.Key)
		}
		harness.Check(t, stored.Body.Close())
	}
	if readCount == 0 {
		t.Errorf("no object has the prefix %s", p.Name)
	}
}

func TestLifecycleWithStateOnS3(t *testing.T) {
	p := newProject(t)
	useS3(t, p, "s3")
	supported := getS3JavaRange(p, dist.S3Hadoop)
	if _, err := dist.SelectJava(supported); err != nil {
		useNewestJava(p, supported)
	}
	orders := harness.With(p.NewCounterJob("orders"), "keep", 1)
	p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{"orders": orders})
	p.Start("doctor").ExpectExit(0, "S3 plugin")
	p.Run("up")
	p.WriteJobs(harness.NewLocalCluster(cluster.Session), jobs{"orders": harness.With(orders, "parallelism", 2)})
	p.Run("up")
	upgraded := p.GetStatus("orders")
	p.WaitForCheckpoints("orders", 2)
	assertNoSecretInDirectory(t, p.ListClusters()[0].Dir, getS3Server(t).Secret)

	p.KillClusters()
	newest := p.GetStatus("orders").LatestSnapshot
	p.Run("up")
	assertEqual(t, "restoredFrom", p.GetStatus("orders").RestoredFrom, newest)
	p.WaitForOutputGrowth("orders")
	p.Run("stop", "orders")
	assertNotInBucket(t, p)
	p.Run("gc", "--yes")
	p.Start("verify", upgraded.RestoredFrom).ExpectExit(exitFailed)
	p.Run("verify", "orders")
	p.AssertExactlyOnce("orders")
}

// Covers the Presto plugin, and HTTPS to a cluster whose address comes only from YARN.
func TestS3ThroughPrestoAndTLSOnYARN(t *testing.T) {
	p := newYARNProject(t)
	useS3(t, p.Project, "s3p")
	harness.Check(t, p.Hadoop.Mkdir(t.Context(), "/user/"+hadooptest.Owner, hadooptest.Owner, hadooptest.Team, 0o700))
	config, client := newMutualTLS(t)
	clusterSpec := harness.NewYARNCluster(cluster.Session)
	maps.Copy(clusterSpec["config"].(keys), config)
	clusterSpec["tls"] = formatTLSSection(client)
	clusterSpec["env"] = keys{
		"AWS_ACCESS_KEY_ID": s3test.Owner, "AWS_SECRET_ACCESS_KEY": "${AWS_SECRET_ACCESS_KEY}", "AWS_EC2_METADATA_DISABLED": "true",
		"JAVA_HOME": harness.Must(fixture.ProvideJava(t.Context(), getS3JavaRange(p.Project, dist.S3Presto)))(t).Home,
	}
	p.WriteJobs(clusterSpec, jobs{"orders": p.NewCounterJob("orders")})
	p.Run("up")
	p.Run("restart", "orders")
	assertEqual(t, "the job's address", p.GetStatus("orders").URL[:len("https:")], "https:")
	p.WaitForOutputGrowth("orders")
	p.Run("down")
	assertNotInBucket(t, p.Project)
}
