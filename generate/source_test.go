package generate_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// fileHelpers are the internal packages that only read and write a model's files, or count changes to it.
var fileHelpers = []string{"edits", "gguf", "jsonfile", "modelconfig", "peft", "pretrained"}

// shortcuts lists a file's ways around regions and the public API. If source is
// nil, the file is read.
func shortcuts(t *testing.T, path string, source any) (found []string) {
	file, err := parser.ParseFile(token.NewFileSet(), path, source, 0)
	must(t, err)
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.SelectorExpr:
			if slices.Contains([]string{"Release", "Detach", "Replace", "Keep", "Adopt"}, node.Sel.Name) {
				found = append(found, node.Sel.Name)
			}
		case *ast.ImportSpec:
			name := strings.Trim(node.Path.Value, `"`)
			if name == "unsafe" || strings.Contains(name, "/internal/") && !slices.Contains(fileHelpers, filepath.Base(name)) {
				found = append(found, name)
			}
		}
		return true
	})
	return found
}

func TestModelAndSearchesLeaveLifetimesToRegions(t *testing.T) {
	const offender = `package p; import "x/internal/mem"; func f() { defer t.Release(); g(ebb.Tensor.Detach) }`
	if got := shortcuts(t, "p.go", offender); !slices.Equal(got, []string{"x/internal/mem", "Release", "Detach"}) {
		t.Fatalf("the check found %v in a file with three faults", got)
	}
	for _, dir := range []string{".", "../models/gpt2", "../models/llama", "../models/internal/modelconfig", "../models/internal/encoder"} {
		paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
		paths = slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") })
		if must(t, err); len(paths) == 0 {
			t.Errorf("%s has no source", dir)
		}
		for _, path := range paths {
			if found := shortcuts(t, path, nil); len(found) > 0 {
				t.Errorf("%s uses %v", path, found)
			}
		}
	}
}
