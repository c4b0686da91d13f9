package test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"drey/test/harness"
)

func TestReadmeListsOnlyExistingTests(t *testing.T) {
	read := func(path string) string { return string(harness.Must(os.ReadFile(path))(t)) }
	named := regexp.MustCompile("`(Test\\w+)`(?: in `([\\w/]+)`)?").FindAllStringSubmatch(read("README.md"), -1)
	if len(named) == 0 {
		t.Fatal("README.md names no test")
	}
	for _, match := range named {
		name, dir := match[1], cmp.Or(match[2], "test")
		files := harness.Must(filepath.Glob(filepath.Join("..", dir, "*_test.go")))(t)
		if !slices.ContainsFunc(files, func(file string) bool { return strings.Contains(read(file), "\nfunc "+name+"(") }) {
			t.Errorf("%s has no %s; correct test/README.md", dir, name)
		}
	}
}
