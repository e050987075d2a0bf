package apirecord

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"testing"
	"testing/fstest"
)

func describeSource(t *testing.T, source string) []string {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", "package ebb\n"+source, 0)
	if err != nil {
		t.Fatal(err)
	}
	p, err := new(types.Config).Check(module, files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return describePackage(p)
}

func TestOnlyABreakLosesALine(t *testing.T) {
	const breaks, harmless = true, false
	for _, c := range []struct {
		breaks        bool
		before, after string
	}{
		{breaks, "func F() {}", "func f() {}"},
		{breaks, "func F(int) {}", "func F(int64) {}"},
		{breaks, "func F(...int) {}", "func F([]int) {}"},
		{breaks, "func F() {}", "func F() error { return nil }"},
		{breaks, "func F(func(int)) {}", "func F(func(int, int)) {}"},
		{breaks, "func F[T any](T) {}", "func F[T comparable](T) {}"},
		{breaks, "const C = 1", "const C = 2"},
		{breaks, "var V error", "var V any"},
		{breaks, "type T int", "type T = int"},
		{breaks, "type T func(int)", "type T func(string)"},
		{breaks, "type T struct{ A int }", "type T struct{ a int }"},
		{breaks, "type U struct{}; type T struct{ U }", "type U struct{}; type T struct{ U U }"},
		{breaks, "type u struct{ A int }; type T struct{ *u }", "type u struct{}; type T struct{ *u }"},
		{breaks, "type u int; func (u) M() {}; type T struct{ u }", "type u int; type T struct{ u }"},
		{breaks, "type Tensor struct{}", "type Tensor struct{ shape []int }"},
		{breaks, "type T int; func (T) M() {}", "type T int"},
		{breaks, "type T int; func (T) M() {}", "type T int; func (*T) M() {}"},
		{breaks, "type I interface{ M() }", "type I interface{ M(); N() }"},
		{breaks, "type I interface{ M() }", "type I interface{ M(); seal() }"},
		{breaks, "type i interface{ M() }; type I interface{ i }", "type i interface{ M(); N() }; type I interface{ i }"},
		{breaks, "type I interface{ M(); seal() }", "type I interface{ seal() }"},
		{breaks, "type I interface{ int | bool }", "type I interface{ int }"},

		{harmless, "func F() {}", "func F() {}; func G() {}"},
		{harmless, "func F(a func(b int)) (c int) { return }", "func F(x func(int)) int { return 0 }"},
		{harmless, "type T struct{ A int }", "type T struct{ A int; B []int }"},
		{harmless, "type T int", "type T int; func (T) M() {}"},
		{harmless, "type I interface{ M(); seal() }", "type I interface{ M(); N(); run(int) }"},
		{harmless, "type I interface{ int | bool }", "type I interface{ int | int16 | bool }"},
		{harmless, "type a int; type Option func(*a)", "type b int; type Option func(*b)"},
	} {
		if lost := without(describeSource(t, c.before), describeSource(t, c.after)); (len(lost) > 0) != c.breaks {
			t.Errorf("from %q to %q, these lines went: %q", c.before, c.after, lost)
		}
	}
}

func TestOnlyWhatTheDocsShowIsRecorded(t *testing.T) {
	shown := shownNames(t, fstest.MapFS{
		"README.md":            {Data: []byte("Call `Tidy` or `nn.Save`, not Secret.\n```go\nm.Forward(s, nn.Config{Width: 2}) // Comment\n```\n")},
		"docs/architecture.md": {Data: []byte("`Inside`")},
		"nn/example_test.go":   {Data: []byte("nn.Eval(m)")},
		"nn/nn_test.go":        {Data: []byte("nn.Tested(m)")},
	})
	for line, want := range map[string]bool{
		"ebb: method Scope.Tidy()": true, "ebb/nn: func Save()": true, "ebb/nn: func Eval()": true,
		"ebb/nn: method (*Linear).Forward()": true, "ebb/nn: field Config.Width int": true, "ebb/nn: type Config struct": true,
		"ebb/npy: func Save()": false, "ebb: func Secret()": false, "ebb: func Comment()": false,
		"ebb: func Inside()": false, "ebb/nn: func Tested()": false, "ebb/nn: field Config.Depth int": false,
	} {
		if isShown(line, shown) != want {
			t.Errorf("%s: shown is %v", line, !want)
		}
	}
}

func TestOnlyTheUnreleasedChangesAnnounceABreak(t *testing.T) {
	const changelog = "# Changelog\n\n## Unreleased\n\n`nn.SaveAll` and `nn.Linear.Forward` changed.\n\n## 1.0\n\n`nn.Load` changed.\n"
	for line, want := range map[string]bool{
		"ebb/nn: func SaveAll()": true, "ebb/nn: method (*Linear).Forward()": true,
		"ebb/nn: func Save()": false, "ebb/nn: func Load()": false, "ebb/nn: method (*Conv).Forward()": false,
	} {
		if isAnnounced(line, changelog) != want {
			t.Errorf("%s: announced is %v", line, !want)
		}
	}
}
