package storage_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"drey/internal/storage"
)

func TestPathForms(t *testing.T) {
	for _, testCase := range []struct{ path, clean, uri, dir, base string }{
		{"/a//b/", "/a/b", "file:///a/b", "/a", "b"},
		{"file:/a/b", "/a/b", "file:///a/b", "/a", "b"},
		{"FILE:///a/./b", "/a/b", "file:///a/b", "/a", "b"},
		{"/a/x:/b", "/a/x:/b", "file:///a/x:/b", "/a/x:", "b"},
		{"hdfs:/a", "hdfs:///a", "hdfs:///a", "hdfs:///", "a"},
		{"hdfs://nn:8020", "hdfs://nn:8020/", "hdfs://nn:8020/", "hdfs://nn:8020/", "/"},
		{"hdfs://nn/../a", "hdfs://nn/a", "hdfs://nn/a", "hdfs://nn/", "a"},
		{"s3://b/a %20#?/é", "s3://b/a %20#?/é", "s3://b/a %20#?/é", "s3://b/a %20#?", "é"},
	} {
		actual := []string{storage.Clean(testCase.path), storage.URI(testCase.path), storage.Dir(testCase.path), storage.Base(testCase.path)}
		if expected := []string{testCase.clean, testCase.uri, testCase.dir, testCase.base}; !slices.Equal(actual, expected) {
			t.Errorf("%s: actual %q, expected %q", testCase.path, actual, expected)
		}
	}
}

func TestSplitRelativeRejectsOutsidePaths(t *testing.T) {
	for _, testCase := range [][2]string{
		{"/a", "/a"}, {"/", "/"}, {"/a", "/ab"}, {"/a", "/a/../b"}, {"/a", "hdfs:///a/b"}, {"hdfs://x/", "hdfs://xy/a"},
	} {
		if names, ok := storage.SplitRelative(testCase[0], testCase[1]); ok {
			t.Errorf("SplitRelative(%s, %s) = %q", testCase[0], testCase[1], names)
		}
	}
}

func TestSplitRelativeInvertsJoin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		dir := rapid.SampledFrom([]string{"/", "/a", "file:/a/", "hdfs:///", "hdfs://nn:1", "s3://b/x"}).Draw(t, "dir")
		names := rapid.SliceOfN(rapid.StringMatching(`[a-z %#:é][a-z %#:.]{0,5}`), 1, 4).Draw(t, "names")
		path := storage.Join(dir, names...)
		if actual, _ := storage.SplitRelative(dir, path); !slices.Equal(actual, names) {
			t.Fatalf("SplitRelative(%s, %s) = %q", dir, path, actual)
		}
		if storage.Clean(path) != path || storage.Clean(storage.URI(path)) != path {
			t.Fatalf("%s is not canonical", path)
		}
	})
}
