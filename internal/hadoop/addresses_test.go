package hadoop

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"drey/internal/storage"
)

func formatAddresses(service *Service, err error) string {
	if err != nil {
		return "error"
	}
	return fmt.Sprint(service.urls)
}

func TestNameNodeAddresses(t *testing.T) {
	single := []string{"fs.defaultFS", "hdfs://nn"}
	pair := []string{
		"fs.defaultFS", "hdfs://ns", "dfs.nameservices", "other, ns", "dfs.ha.namenodes.ns", "a,b",
		"dfs.namenode.rpc-address.ns.a", "a:8020", "dfs.namenode.http-address.ns.a", "0.0.0.0:50070",
		"dfs.namenode.rpc-address.ns.b", "b:8020", "dfs.namenode.rpc-address.other", "testCase:8020",
	}
	routers := []string{
		"dfs.nameservices", "fed,ns", "dfs.ha.namenodes.fed", "a,b", "dfs.federation.router.https-address", "0.0.0.0:2",
		"dfs.namenode.rpc-address.fed.a", "r1:8888", "dfs.namenode.rpc-address.fed.b", "r2:8888", "dfs.namenode.http-address.fed.b", "web:1",
		"dfs.namenode.rpc-address.ns", "r1:8020",
	}
	for _, testCase := range []struct {
		site                        []string
		scheme, authority, expected string
	}{
		{single, "hdfs", "", "[http://nn:9870]"},
		{single, "hdfs", "NN:8020", "[http://NN:9870]"},
		{single, "hdfs", "nn:9000", "error"},
		{append(single, "dfs.namenode.http-address", "web:1"), "hdfs", "", "[http://web:1]"},
		{append(single, "dfs.http.policy", "HTTPS_ONLY"), "hdfs", "", "[https://nn:9871]"},
		{pair, "hdfs", "", "[http://a:50070 http://b:9870]"},
		{pair, "webhdfs", "ns", "[http://a:50070 http://b:9870]"},
		{pair, "hdfs", "a", "[http://a:50070]"},
		{pair, "hdfs", "other", "[http://testCase:9870]"},
		{routers, "hdfs", "fed", "[http://r1:50071 http://web:1]"},
		{routers, "swebhdfs", "fed", "[https://r1:2 https://r2:2]"},
		{routers, "hdfs", "ns", "[http://r1:9870]"},
		{[]string{"fs.defaultFS", "hdfs://nn:8888"}, "hdfs", "", "[http://nn:9870]"},
		{nil, "hdfs", "", "error"},
		{nil, "webhdfs", "[::1]", "[http://[::1]:9870]"},
		{nil, "swebhdfs", "nn:1", "[https://nn:1]"},
	} {
		if actual := formatAddresses(loadSiteFiles(t, texts{"core-site.xml": formatSiteFile(testCase.site...)}).NameNode(testCase.scheme, testCase.authority)); actual != testCase.expected {
			t.Errorf("%s://%s with %q: got %s, expected %s", testCase.scheme, testCase.authority, testCase.site, actual, testCase.expected)
		}
	}
}

func TestResourceManagerAddresses(t *testing.T) {
	const rm = "yarn.resourcemanager."
	for expected, files := range map[string]texts{
		"error":                      {"core-site.xml": formatSiteFile()},
		"[http://localhost:8088]":    {"yarn-site.xml": formatSiteFile()},
		"[http://rm:8088]":           {"yarn-site.xml": formatSiteFile(rm+"hostname", "rm")},
		"[https://rm:8090]":          {"yarn-site.xml": formatSiteFile(rm+"address", "rm:8032", "yarn.http.policy", "HTTPS_ONLY")},
		"[http://a:8088 http://b:1]": {"yarn-site.xml": formatSiteFile(rm+"ha.enabled", "true", rm+"ha.rm-ids", "1,2", rm+"hostname.1", "a", rm+"webapp.address.2", "b:1")},
	} {
		if actual := formatAddresses(loadSiteFiles(t, files).ResourceManager()); actual != expected {
			t.Errorf("got %s, expected %s", actual, expected)
		}
	}
}

func TestQualify(t *testing.T) {
	conf := loadSiteFiles(t, texts{"core-site.xml": formatSiteFile("fs.defaultFS", "hdfs://nn:1/")})
	for path, expected := range (texts{
		"hdfs:///a/": "hdfs://nn:1/a", "hdfs:/a": "hdfs://nn:1/a", "hdfs://other/a": "hdfs://other/a", "/a": "/a", "s3://b/a": "s3://b/a",
	}) {
		if actual := conf.Qualify(path); actual != expected {
			t.Errorf("Qualify(%s) = %s, expected %s", path, actual, expected)
		}
	}
}

func TestRefusedConnectionToTheDefaultPortNamesTheSetting(t *testing.T) {
	conf := loadSiteFiles(t, texts{"core-site.xml": formatSiteFile("fs.defaultFS", "hdfs://nn")})
	conf.client.httpClient.Transport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	}}
	for path, expectsHint := range map[string]bool{"hdfs://nn/": true, "webhdfs://nn:1/": false} {
		scheme, authority, _ := storage.Split(path)
		service, err := conf.NameNode(scheme, authority)
		if err == nil {
			err = service.Call(t.Context(), Request{}, "", new(any))
		}
		hasHint := strings.Contains(fmt.Sprint(err), "50070 on Hadoop 2, 50071 on a federation router), set dfs.namenode.http-address")
		if !errors.Is(err, storage.ErrUnreachable) || hasHint != expectsHint {
			t.Errorf("%s: got %v", path, err)
		}
	}
}
