package mxnet_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/mxnet"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/enginetest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

func TestModel(t *testing.T) {
	open(t)
	enginetest.Model(t, enginetest.ModelCase{
		Load:      func(s ebb.Scope) (*engine.Model, error) { return mxnet.Load(s, "testdata/gluon-symbol.json") },
		Inputs:    []ebb.Port{{Name: "data0", DType: ebb.Float32}, {Name: "data1", DType: ebb.Float32}},
		Outputs:   []ebb.Port{{Name: "conv_fwd_output", DType: ebb.Float32}, {Name: "y_output", DType: ebb.Float32}},
		Reference: "testdata/gluon.npz",
		Binds:     true,
	})
}

func load(t *testing.T, s ebb.Scope, name string) *engine.Model {
	t.Helper()
	m, err := mxnet.Load(s, filepath.Join("testdata", name))
	must(t, err)
	return m
}

func TestOtherWriters(t *testing.T) {
	s := scope(t)
	for name, reference := range map[string]string{"module-symbol.json": "module10.npz", "module-0002.params": "module2.npz", "numpy-symbol.json": "numpy.npz"} {
		m := load(t, s, name)
		x := enginetest.WantReference(t, s, m, "testdata/"+reference)
		if err := m.Forward(s, s.Slice(x, 0, 0, 2)).Err(); err != nil {
			t.Errorf("%s on a smaller batch: %v", name, err)
		}
	}
}

func TestShapesThatDependOnValues(t *testing.T) {
	s := scope(t)
	m := load(t, s, "positives-symbol.json")
	testkit.WantValues[float32](t, m.Forward(s, ebb.FromSlice(s, []float32{1, -2, 3, -4}, 4)), 1, 3)
	testkit.WantValues[float32](t, m.Forward(s, ebb.FromSlice(s, []float32{1, 2, 3, -4}, 4)), 1, 2, 3)
}

func TestErrorsInARun(t *testing.T) {
	s := scope(t)
	m := load(t, s, "lookup-symbol.json")
	if want := []ebb.Port{{Name: "ids", DType: ebb.Int32, Shape: []int{-1, 2}}}; !reflect.DeepEqual(m.Inputs(), want) {
		t.Errorf("it takes %v", m.Inputs())
	}
	err := m.Forward(s, ebb.FromSlice(s, []int32{1, 9}, 1, 2)).Err()
	if !errors.Is(err, op.ErrInputs) || !strings.Contains(err.Error(), "out of bound") || strings.Contains(err.Error(), "[bt]") {
		t.Errorf("a bad index gave %v", err)
	}
	testkit.WantValues[float32](t, m.Forward(s, ebb.FromSlice(s, []int32{1, 3}, 1, 2)), 10, 30)

	m = load(t, s, "module-symbol.json")
	for _, shape := range [][]int{{5, 3}, {0, 4}, {}} {
		if err := m.Forward(s, s.Zeros(ebb.Float32, shape...)).Err(); !errors.Is(err, ebb.ErrShape) || !strings.Contains(err.Error(), "data") {
			t.Errorf("the shape %v gave %v", shape, err)
		}
	}
}

func TestCorruptFiles(t *testing.T) {
	open(t)
	for _, pair := range [][2]string{{"gluon-symbol.json", "gluon-0000.params"}, {"gluon-0000.params", "gluon-symbol.json"}} {
		t.Run(pair[0], func(t *testing.T) {
			enginetest.Corrupt(t, filepath.Join("testdata", pair[0]), func(s ebb.Scope, path string) (*engine.Model, error) {
				if folder := filepath.Dir(path); folder != "testdata" {
					rewrite(t, pair[1], filepath.Join(folder, pair[1]), "", "")
				}
				return mxnet.Load(s, path)
			})
		})
	}
}

func TestHugeSizesInParameters(t *testing.T) {
	s, prefix := scope(t), filepath.Join(t.TempDir(), "m")
	rewrite(t, "lookup-symbol.json", prefix+"-symbol.json", "", "")
	for field, at := range map[string]int{"arrays": 16, "rank": 32, "size": 36, "names": 72, "name's length": 80} {
		data, err := os.ReadFile("testdata/lookup-0000.params")
		if err == nil {
			data[at+3] = 0x7f
			err = os.WriteFile(prefix+"-0000.params", data, 0o600)
		}
		if err == nil {
			_, err = mxnet.Load(s, prefix+"-0000.params")
		}
		if err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("a huge %s gave %v", field, err)
		}
	}
}

// rewrite copies a fixture with its spaces removed, if it is a symbol, and one change.
func rewrite(t *testing.T, name, path, from, to string) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if strings.HasSuffix(name, ".json") {
		data = bytes.Replace(bytes.Join(bytes.Fields(data), nil), []byte(from), []byte(to), 1)
	}
	if err := errors.Join(err, os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
}

func TestRefusedModels(t *testing.T) {
	s := scope(t)
	for _, c := range []struct{ from, to, parameters, want string }{
		{"", "", "", "has no parameters"},
		{"", "", "module-0002.params", "no place for its array"},
		{`"take"`, `"taken"`, "lookup-0000.params", "taken"},
		{"[1,0,0]", "[7,0,0]", "lookup-0000.params", "no earlier node"},
		{"[1,0,0]", "[1,3,0]", "lookup-0000.params", "no earlier node"},
		{",[1,0,0]", "", "lookup-0000.params", "has 1 inputs, and take takes 2"},
		{"[[2,0,0]]", "[[3,0,0]]", "lookup-0000.params", "no node gives"},
		{"[[2,0,0]]", "[[0,0,0]]", "lookup-0000.params", "is a variable"},
	} {
		prefix := filepath.Join(t.TempDir(), "m")
		rewrite(t, "lookup-symbol.json", prefix+"-symbol.json", c.from, c.to)
		if c.parameters != "" {
			rewrite(t, c.parameters, prefix+"-0000.params", "", "")
		}
		if _, err := mxnet.Load(s, prefix+"-symbol.json"); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
	if _, err := mxnet.Load(s, "testdata/gluon.npz"); err == nil || !strings.Contains(err.Error(), "NAME-symbol.json") {
		t.Errorf("another file gave %v", err)
	}
}

func TestFilesThatChange(t *testing.T) {
	open(t)
	load := func(s ebb.Scope, path string) (*engine.Model, error) { return mxnet.Load(s, path) }
	enginetest.Changes(t, load, "testdata/gluon.npz", "testdata", "gluon-symbol.json", "gluon-0000.params")
}
