package onnx_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/onnx"
)

const f32, i64 = onnxfile.Float32, onnxfile.Int64

var floatInput = input("x", f32, -1)

// tableRows is enough that the table is not copied with the file's structure.
const tableRows = 300

func ramp(n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(i)
	}
	return values
}

// lookup gives -table[ids], where the table is given.
func lookup(table proto) proto {
	return modelOf(input("ids", i64, -1), table, node("Gather", "table ids", "rows"), node("Neg", "rows", "y"), outputs("y"))
}

func ownTable() proto { return initializer("table", f32, ramp(tableRows), tableRows) }

func wantLookups(t *testing.T, s ebb.Scope, m *onnx.Model) {
	t.Helper()
	s = s.Child()
	defer s.Close()
	testkit.WantValues(t, m.Forward(s, ebb.FromSlice(s, []int64{2, tableRows - 1}, 2)), float32(-2), 1-tableRows)
}

// wantRefused checks that a load fails with these words, and leaves nothing, not even an error on the scope.
func wantRefused(t *testing.T, load func(ebb.Scope) (*onnx.Model, error), kind error, mentions ...string) {
	t.Helper()
	s := ebb.NewScope()
	defer s.Close()
	m, err := load(s)
	if testkit.WantError(t, err, kind, mentions...); m != nil || s.Stats().LiveTensors != 0 || s.Err() != nil {
		t.Errorf("%v left %v, %+v and %v", err, m, s.Stats(), s.Err())
	}
}

func fromBytes(data []byte) func(ebb.Scope) (*onnx.Model, error) {
	return func(s ebb.Scope) (*onnx.Model, error) { return onnx.LoadBytes(s, data) }
}

func TestEveryPrefixIsRefused(t *testing.T) {
	testkit.CheckHoldings(t)
	whole := lookup(ownTable())
	for n := range whole {
		wantRefused(t, fromBytes(whole[:n]), nil, "not an ONNX model")
	}
}

func TestMalformedModels(t *testing.T) {
	nested, deepType := outputs("x"), message(1, integers(1, f32))
	for range 1000 {
		nested = slices.Concat(node("If", "x", "y", graphAttribute("then_branch", nested)), outputs("y"))
		deepType = message(4, message(1, deepType))
	}
	calls := func(name string) proto { return modelOf(floatInput, node(name, "x", "y"), outputs("y")) }
	doubling, chain := function("F0", node("Neg", "x", "y")), function("F0", node("Neg", "x", "y"))
	for i := 1; i <= 200; i++ {
		name, inner := fmt.Sprint("F", i), fmt.Sprint("F", i-1)
		doubling = append(doubling, function(name, node(inner, "x", "a"), node(inner, "a", "y"))...)
		chain = append(chain, function(name, node(inner, "x", "y"))...)
	}
	constant := func(fields ...proto) proto { return modelOf(slices.Concat(fields...), outputs("w")) }
	sparse := func(at int64, size int) proto {
		return constant(message(15, message(1, texts(8, "w"), integers(2, f32), integers(1, 1), message(9, littleEndian(float32(1)))),
			message(2, integers(2, i64), integers(1, 1), message(9, littleEndian(at))), integers(3, size)))
	}
	for want, data := range map[string]proto{
		"a Git LFS pointer":           []byte("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
		"an HTML or XML page":         []byte("<html>"),
		"no outputs":                  modelOf(floatInput),
		"has a cycle":                 modelOf(floatInput, node("Add", "x b", "a"), node("Neg", "a", "b"), outputs("b")),
		`"y" depends on itself`:       modelOf(floatInput, node("If", "x", "y", graphAttribute("then_branch", outputs("y"))), outputs("y")),
		`nothing gives the value "z"`: modelOf(floatInput, node("Neg", "z", "y"), outputs("y")),
		"two values are named":        modelOf(floatInput, node("Neg", "x", "y"), node("Abs", "x", "y"), outputs("y")),
		`"F" calls itself`:            slices.Concat(calls("F"), function("F", node("G", "x", "y")), function("G", node("F", "x", "y"))),
		"which are the limits":        slices.Concat(calls("F60"), doubling),
		"nested more than 100 deep":   slices.Concat(calls("F200"), chain),
		"parts are nested more than":  modelOf(floatInput, nested),
		"200 deep":                    modelOf(message(11, texts(1, "x"), message(2, deepType)), outputs("x")),
		"overflows":                   constant(initializer("w", f32, []float32{}, 1<<30, 1<<30, 1<<30, 0)),
		"an axis of size -1":          constant(initializer("w", f32, []float32{}, -1)),
		"and it has 4":                constant(initializer("w", f32, float32(1), 1<<20, 1<<20)),
		"9 axes":                      constant(initializer("w", f32, float32(1), 1, 1, 1, 1, 1, 1, 1, 1, 1)),
		"cannot hold complex64":       constant(initializer("w", onnxfile.Complex64, complex64(1))),
		"index":                       sparse(9, 3),
		"lacks the graph":             modelOf(floatInput, node("Loop", "_ _", "y"), outputs("y")),
		"with Load or LoadFS":         constant(external("w", []int{1}, "location", "w.bin")),
		"version 99":                  slices.Concat(message(8, integers(2, 99)), calls("Neg")),
	} {
		t.Run(want, func(t *testing.T) {
			testkit.CheckHoldings(t)
			wantRefused(t, fromBytes(data), nil, want)
		})
	}
}

func TestAllUnsupportedOperatorsAreListed(t *testing.T) {
	branch := func(name, op string) proto { return graphAttribute(name, node(op, "x", "z"), outputs("z")) }
	data := modelOf(floatInput, node("Ebb", "x", "a"), node("Ebb", "a", "b"), node("Unused", "x", "u"), node("Neg", "b", "c", intAttribute("twice", 1)),
		node("If", "c", "y", branch("then_branch", "Flow"), branch("else_branch", "Neg")), outputs("y"))
	wantRefused(t, fromBytes(data), onnx.ErrOperators, ": Ebb; Flow; Neg with the attribute twice")
	file := filepath.Join(t.TempDir(), "model.onnx")
	testkit.Must(t, os.WriteFile(file, data, 0o600))
	testkit.WantError(t, onnx.Check(file), errors.ErrUnsupported, "Ebb; Flow")
	testkit.Must(t, os.WriteFile(file, lookup(ownTable()), 0o600))
	testkit.Must(t, onnx.Check(file))
}

// folder writes files, and returns the path of the one called model.onnx.
func folder(t *testing.T, files map[string][]byte) string {
	dir, all := t.TempDir(), fstest.MapFS{}
	for name, data := range files {
		all[name] = &fstest.MapFile{Data: data}
	}
	testkit.Must(t, os.CopyFS(dir, all))
	return filepath.Join(dir, "in", "model.onnx")
}

func TestExternalData(t *testing.T) {
	table, shape := littleEndian(ramp(tableRows)), []int{tableRows}
	for _, c := range []struct{ want, location, link, key, value string }{
		{location: "data/table"}, {location: "./data//table"}, {location: "link", link: "data/table"}, {location: "padded", key: "offset", value: "3"},
		{want: "outside its folder", location: "../secret"},
		{want: "outside its folder", location: "data/../../secret"},
		{want: "outside its folder", location: "ROOT/secret"},
		{want: "outside its folder", location: "link", link: "../secret"},
		{want: "outside its folder", location: "link/secret", link: ".."},
		{want: "absent", location: "absent"},
		{want: "broken symbolic link", location: "link", link: "absent"},
		{want: "is a folder", location: "data"},
		{want: "no location"},
		{want: "cut short", location: "short"},
		{want: "Git LFS", location: "pointer"},
		{want: "cut short", location: "data/table", key: "offset", value: "9223372036854775807"},
		{want: `is "-1"`, location: "data/table", key: "offset", value: "-1"},
		{want: "and it has 8", location: "data/table", key: "length", value: "8"},
	} {
		t.Run(c.location+" "+c.want, func(t *testing.T) {
			file := folder(t, map[string][]byte{
				"secret": table, "in/data/table": table, "in/padded": append([]byte("abc"), table...), "in/short": table[1:],
				"in/pointer": []byte("version https://git-lfs.github.com/spec/v1\n"),
			})
			root := filepath.Dir(filepath.Dir(file))
			data := lookup(external("table", shape, "location", strings.Replace(c.location, "ROOT", root, 1), c.key, c.value))
			testkit.Must(t, os.WriteFile(file, data, 0o600))
			if c.link != "" && os.Symlink(c.link, filepath.Join(root, "in/link")) != nil {
				t.Skip("this system makes no links")
			}
			for _, load := range []func(ebb.Scope) (*onnx.Model, error){
				func(s ebb.Scope) (*onnx.Model, error) { return onnx.Load(s, file) },
				func(s ebb.Scope) (*onnx.Model, error) { return onnx.LoadFS(s, os.DirFS(root), "in/model.onnx") },
			} {
				s := testkit.Scope(t)
				if c.want != "" {
					wantRefused(t, load, nil, c.want)
					continue
				}
				m, err := load(s)
				testkit.Must(t, err)
				wantLookups(t, s, m)
			}
		})
	}
}

func TestFilesMayChangeAfterALoad(t *testing.T) {
	for _, table := range []proto{ownTable(), external("table", []int{tableRows}, "location", "table")} {
		s, data := testkit.Scope(t), lookup(table)
		file := folder(t, map[string][]byte{"in/model.onnx": data, "in/table": littleEndian(ramp(tableRows))})
		m, err := onnx.Load(s, file)
		testkit.Must(t, err)
		for _, size := range []int{len(data) + 4*tableRows, 0} {
			for _, name := range []string{file, filepath.Join(filepath.Dir(file), "table")} {
				testkit.Must(t, os.WriteFile(name, make([]byte, size), 0o600))
			}
			wantLookups(t, s, m)
		}
	}
	s, data := testkit.Scope(t), lookup(ownTable())
	m, err := onnx.LoadBytes(s, data)
	testkit.Must(t, err)
	clear(data)
	wantLookups(t, s, m)
}

// A hookedFS calls a function when the loader comes to the file called last.
type hookedFS struct {
	fs.FS
	hook func()
}

func (h hookedFS) Open(name string) (fs.File, error) {
	if name == "last" {
		h.hook()
	}
	return h.FS.Open(name)
}

func TestAFileThatChangesDuringALoadIsRefused(t *testing.T) {
	testkit.CheckHoldings(t)
	data := modelOf(external("a", []int{2}, "location", "first"), external("b", []int{2}, "location", "last"), node("Add", "a b", "y"), outputs("y"))
	for _, name := range []string{"model.onnx", "first"} {
		dir := filepath.Dir(folder(t, map[string][]byte{"in/model.onnx": data, "in/first": make([]byte, 8), "in/last": make([]byte, 8)}))
		files := hookedFS{os.DirFS(dir), func() { testkit.Must(t, os.WriteFile(filepath.Join(dir, name), make([]byte, 9), 0o600)) }}
		wantRefused(t, func(s ebb.Scope) (*onnx.Model, error) { return onnx.LoadFS(s, files, "model.onnx") }, tensorfile.ErrChanged, name)
	}
}

func TestALoadKeepsToItsScope(t *testing.T) {
	testkit.CheckHoldings(t)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for kind, option := range map[error]ebb.Option{ebb.ErrOutOfMemory: ebb.WithBudget(tableRows), context.Canceled: ebb.WithContext(ended)} {
		wantRefused(t, func(s ebb.Scope) (*onnx.Model, error) { return onnx.LoadBytes(s.Child(option), lookup(ownTable())) }, kind)
	}
	wantRefused(t, func(ebb.Scope) (*onnx.Model, error) { return onnx.LoadBytes(ebb.Scope{}, lookup(ownTable())) }, ebb.ErrClosed)
	wantRefused(t, func(s ebb.Scope) (*onnx.Model, error) { return onnx.Load(s, "absent.onnx") }, fs.ErrNotExist)
	wantRefused(t, func(s ebb.Scope) (*onnx.Model, error) { return onnx.LoadFS(s, nil, "model.onnx") }, nil, "nil")
}
