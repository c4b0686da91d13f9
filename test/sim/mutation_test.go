package sim

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// All mutants share one binary, since a build takes longer than most searches for a violation. Each mutated function
// begins with a branch into a mutated copy of its body, and this environment variable selects the branch.
const mutantVariable = "DREY_SIM_MUTANT"

// patch is a text to insert at a byte offset.
type patch struct {
	offset int
	text   string
}

func parseSource(path string) (string, *ast.File) {
	content, err := os.ReadFile(path)
	panicOnError(err)
	file, err := parser.ParseFile(token.NewFileSet(), path, content, parser.SkipObjectResolution)
	panicOnError(err)
	return string(content), file
}

// findPatch returns the branch that activates m.
func (m mutant) findPatch(t *testing.T) patch {
	source, file := parseSource(m.file)
	if count := strings.Count(source, m.original); count != 1 {
		t.Fatalf("%s contains %q %d times, expected once", m.file, m.original, count)
	}
	getText := func(node ast.Node) string { return source[node.Pos()-file.FileStart : node.End()-file.FileStart] }
	for _, declaration := range file.Decls {
		function, isFunction := declaration.(*ast.FuncDecl)
		if !isFunction || !strings.Contains(getText(function.Body), m.original) {
			continue
		}
		body := strings.Replace(getText(function.Body), m.original, m.replacement, 1)
		statement := fmt.Sprintf("func() %s(); return", body)
		if results := function.Type.Results; results != nil {
			statement = fmt.Sprintf("return func() %s %s()", getText(results), body)
		}
		return patch{int(function.Body.Lbrace-file.FileStart) + 1, fmt.Sprintf("if activeMutant == %q { %s };", m.safeguard, statement)}
	}
	t.Fatalf("%q is not in a function body of %s", m.original, m.file)
	return patch{}
}

// buildMutants returns the path of this package's test binary, with every mutant in it.
func buildMutants(t *testing.T) string {
	directory, overlay := t.TempDir(), object{}
	replaceFile := func(path, content string) {
		absolutePath, err := filepath.Abs(path)
		panicOnError(err)
		replacementPath := filepath.Join(directory, strings.ReplaceAll(path, "/", "_"))
		panicOnError(os.WriteFile(replacementPath, []byte(content), 0o600))
		overlay[absolutePath] = replacementPath
	}
	patchesByFile := map[string][]patch{}
	for _, m := range mutants {
		patchesByFile[m.file] = append(patchesByFile[m.file], m.findPatch(t))
	}
	for path, patches := range patchesByFile {
		source, file := parseSource(path)
		slices.SortFunc(patches, func(a, b patch) int { return cmp.Compare(b.offset, a.offset) })
		for _, p := range patches {
			source = source[:p.offset] + p.text + source[p.offset:]
		}
		replaceFile(path, source)
		replaceFile(filepath.Join(filepath.Dir(path), "active_mutant.go"),
			fmt.Sprintf("package %s; import %q; var activeMutant = os.Getenv(%q)", file.Name, "os", mutantVariable))
	}
	binary, overlayPath := filepath.Join(directory, "sim.test"), filepath.Join(directory, "overlay.json")
	panicOnError(os.WriteFile(overlayPath, encodeJSON(object{"Replace": overlay}), 0o600))
	if output, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-overlay", overlayPath, "-vet=off", "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("the mutants do not compile: %v\n%s", err, output)
	}
	return binary
}
