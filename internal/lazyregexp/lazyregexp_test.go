package lazyregexp

import (
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// An invalid pattern would panic only in the command that first uses it.
func TestEveryLiteralPatternCompiles(t *testing.T) {
	files, patternCount := token.NewFileSet(), 0
	checkCall := func(call *ast.CallExpr) {
		info := types.Info{Types: map[ast.Expr]types.TypeAndValue{}}
		if types.ExprString(call.Fun) != "lazyregexp.New" || types.CheckExpr(files, nil, token.NoPos, call.Args[0], &info) != nil {
			return
		}
		patternCount++
		if _, err := regexp.Compile(constant.StringVal(info.Types[call.Args[0]].Value)); err != nil {
			t.Errorf("%s: %v", files.Position(call.Pos()), err)
		}
	}
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if call, isCall := node.(*ast.CallExpr); isCall {
				checkCall(call)
			}
		}
		return nil
	})
	if err != nil || patternCount == 0 {
		t.Fatalf("found %d patterns, error %v", patternCount, err)
	}
}
