package hadoop

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestResolveMount(t *testing.T) {
	const table = "fs.viewfs.mounttable."
	conf := loadSiteFiles(t, texts{"core-site.xml": formatSiteFile("fs.defaultFS", "viewfs://view",
		table+"view.link./tmp", "hdfs://a/scratch", table+"view.link./tmp/logs", "hdfs://b/", table+"view.linkFallback", "hdfs://c/rest",
		table+"strict.link./tmp", "hdfs://a/tmp", table+"merged.linkMergeSlash", "hdfs://d/root")})
	for path, expected := range (texts{
		"viewfs:///tmp/x": "hdfs://a/scratch/x", "viewfs://view/tmp/logs/x": "hdfs://b/x", "viewfs://view/tmpx": "hdfs://c/rest/tmpx",
		"viewfs://merged/x": "hdfs://d/root/x", "viewfs://strict/x": "viewfs://strict/x", "hdfs://a/tmp": "hdfs://a/tmp", "": ".",
	}) {
		if actual := conf.ResolveMount(path); actual != expected {
			t.Errorf("ResolveMount(%s) = %s, expected %s", path, actual, expected)
		}
	}
}

func TestViewFSGetsOneTokenForEachReachableMount(t *testing.T) {
	nameNode := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("service") == "ha-hdfs:broken" {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, `{"Token":{"urlString":"secret"}}`)
	}))
	defer nameNode.Close()
	site := []string{
		"dfs.nameservices", "a,b,broken", "yarn.resourcemanager.hostname", "rm", "yarn.resourcemanager.principal", "yarn",
		"fs.viewfs.mounttable.default.link./again", "hdfs://b/again", "fs.viewfs.mounttable.default.link./s3", "s3a://bucket/",
	}
	for _, name := range []string{"a", "b", "broken"} {
		site = append(site, "fs.viewfs.mounttable.default.link./"+name, "hdfs://"+name+"/data",
			"dfs.client.failover.proxy.provider."+name, "provider", "dfs.namenode.http-address."+name, nameNode.Listener.Addr().String())
	}
	conf := loadSiteFiles(t, texts{"core-site.xml": formatSiteFile(site...)})
	tokens, err := conf.FetchTokens(t.Context(), "viewfs:///", "hdfs://a/state")
	if fmt.Sprint(tokens) != "[{ha-hdfs:a secret} {ha-hdfs:b secret}]" || err != nil {
		t.Errorf("got %v, %v", tokens, err)
	}
	if _, err := conf.FetchTokens(t.Context(), "viewfs:///", "hdfs://broken/state"); err == nil {
		t.Error("a file system that is named directly may lack its token")
	}
}
