package ons3

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/flink/dist"
	"drey/internal/storage/s3"
)

func TestUserSettingsOverrideDefaultsUnderAnyPrefix(t *testing.T) {
	provider := Provider{Service: &s3.Service{Endpoint: "http://store:9000", Region: "home"}}
	for _, testCase := range []struct{ given, expected flink.Config }{
		{nil, flink.Config{"s3.endpoint": "http://store:9000", "s3.endpoint.region": "home", "s3.path.style.access": "true"}},
		{flink.Config{"s3.path-style-access": "false", "fs.s3a.endpoint.region": "x"}, flink.Config{"s3.endpoint": "http://store:9000"}},
		{flink.Config{"fs.s3a.endpoint": "inside"}, flink.Config{}},
		{flink.Config{"presto.s3.endpoint": "inside"}, flink.Config{}},
	} {
		testCase.expected["drey.plugin"] = string(dist.S3Hadoop)
		if diff := cmp.Diff(testCase.expected, provider.buildDefaultConfig(cluster.Request{Config: testCase.given}, dist.S3Hadoop)); diff != "" {
			t.Errorf("under %v: %s", testCase.given, diff)
		}
	}
}

func TestSchemeChoosesThePlugin(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	const hadoop, presto = "flink-s3-fs-hadoop-2.2.1.jar", "flink-s3-fs-presto-2.2.1.jar"
	for _, testCase := range []struct {
		scheme, installed string
		hadoop, presto    bool
	}{{"s3", "x.jar", true, false}, {"s3p", "x.jar", false, true}, {"s3", presto, false, true}, {"s3a", presto, true, true}} {
		home := t.TempDir()
		for _, name := range []string{"lib/flink-dist-2.2.1.jar", "opt/" + hadoop, "opt/" + presto, "plugins/mine/" + testCase.installed} {
			path := filepath.Join(home, name)
			if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, nil, 0o600) != nil {
				t.Fatal("cannot write", path)
			}
		}
		provider := Provider{Scheme: testCase.scheme, Service: &s3.Service{}}
		request, err := provider.addPlugin(t.Context(), cluster.Request{Runtime: flink.Runtime{Version: "2.2.1", Home: home}})
		if actual := (dist.Distribution{Home: request.Runtime.Home}); err != nil || actual.HasPlugin(dist.S3Hadoop) != testCase.hadoop || actual.HasPlugin(dist.S3Presto) != testCase.presto {
			t.Errorf("%+v: Hadoop's is on: %t, Presto's: %t (%v)", testCase, actual.HasPlugin(dist.S3Hadoop), actual.HasPlugin(dist.S3Presto), err)
		}
	}
}
