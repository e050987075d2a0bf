package onnx_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gofrs/flock"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/onnx"
)

// A testCase is as reference/onnx_fixture.py writes it.
type testCase struct {
	Name, File string
	Model      []byte
	Rtol, Atol float64
	Share      float64 // of an output's largest value, which is allowed too
	Runs       []struct{ Inputs, Outputs map[string]*stored }
}

type stored struct {
	Type         string
	Shape        []int
	Data         []byte
	Strings      []string
	Sequence     []*stored
	Keys, Values *stored
}

func readCases(t testing.TB, path string) (cases []testCase) {
	t.Helper()
	f, err := os.Open(path)
	testkit.Must(t, err)
	defer f.Close()
	r, err := gzip.NewReader(f)
	testkit.Must(t, err)
	for lines := json.NewDecoder(r); ; {
		var c testCase
		if err := lines.Decode(&c); errors.Is(err, io.EOF) && len(cases) > 0 {
			return cases
		} else if err != nil {
			t.Fatal(err)
		}
		if c.File != "" {
			c.File = filepath.Join(filepath.Dir(path), c.File)
		}
		cases = append(cases, c)
	}
}

// generated returns the cases that a script in reference writes, which it keeps in the user's cache.
func generated(t *testing.T, script string) []testCase {
	t.Helper()
	python := os.Getenv("EBB_PYTHON")
	if python == "" {
		const need = "set EBB_PYTHON to a Python with the packages of reference/requirements-current.txt"
		if os.Getenv("EBB_REQUIRE_ENGINES") != "" {
			t.Fatal(need)
		}
		t.Skip(need)
	}
	sum := sha256.New()
	for _, name := range []string{script, "onnx_fixture.py"} {
		text, err := os.ReadFile(filepath.Join("../reference", name))
		testkit.Must(t, err)
		sum.Write(text)
	}
	cache, err := os.UserCacheDir()
	testkit.Must(t, err)
	folder := filepath.Join(cache, "ebb", fmt.Sprintf("%s-%.6x", script, sum.Sum([]byte(nil))))
	testkit.Must(t, os.MkdirAll(folder, 0o755))
	lock := flock.New(filepath.Join(folder, "lock"))
	testkit.Must(t, lock.Lock())
	defer lock.Close()
	path := filepath.Join(folder, "cases.jsonl.gz")
	if _, err := os.Stat(path); err != nil {
		if out, err := exec.CommandContext(t.Context(), python, filepath.Join("../reference", script), path+".part").CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		testkit.Must(t, os.Rename(path+".part", path))
	}
	return readCases(t, path)
}

func (c *testCase) load(s ebb.Scope, opts ...onnx.Option) (*onnx.Model, error) {
	if c.File != "" {
		return onnx.Load(s, c.File, opts...)
	}
	return onnx.LoadBytes(s, c.Model, opts...)
}

// check runs a model on each set of inputs, and makes sure that a run leaves only its outputs.
func (c *testCase) check(s ebb.Scope, model *onnx.Model) error {
	for i, run := range c.Runs {
		before := testkit.Holdings(ebb.ReadStats())
		if err := c.checkRun(s, model, run.Inputs, run.Outputs); err != nil {
			return fmt.Errorf("run %d: %w", i, err)
		}
		if after := testkit.Holdings(ebb.ReadStats()); after != before {
			return fmt.Errorf("run %d leaks: %+v became %+v", i, before, after)
		}
	}
	return nil
}

func (c *testCase) checkRun(s ebb.Scope, model *onnx.Model, inputs, outputs map[string]*stored) error {
	s = s.Child()
	defer s.Close()
	given := map[string]any{}
	for name, v := range inputs {
		given[name] = v.value(s)
	}
	got, err := model.Run(s, given)
	if err != nil {
		return err
	}
	for name, want := range outputs {
		if err := c.compare(s, got[name], want); err != nil {
			return fmt.Errorf("output %s: %w", name, err)
		}
	}
	for name, v := range inputs {
		if err := new(testCase).compare(s, given[name], v); v != nil && v.Keys == nil && err != nil {
			return fmt.Errorf("the run changed the input %s: %w", name, err)
		}
	}
	return nil
}

func (v *stored) dtype() ebb.DType {
	all := []ebb.DType{ebb.Float32, ebb.Float64, ebb.Float16, ebb.BFloat16, ebb.Int8, ebb.Uint8, ebb.Int32, ebb.Int64, ebb.Bool}
	return all[slices.IndexFunc(all, func(dt ebb.DType) bool { return dt.String() == v.Type })]
}

func (v *stored) tensor(s ebb.Scope) ebb.Tensor {
	t, _ := ebb.FromReader(s, bytes.NewReader(v.Data), v.dtype(), v.Shape...) // t has the error too
	return t
}

func (v *stored) value(s ebb.Scope) any {
	switch {
	case v == nil:
		return nil
	case v.Keys != nil && v.Keys.Type == "string":
		return mapOf(s, v.Keys.Strings, v.Values)
	case v.Keys != nil:
		return mapOf(s, elements[int64](s, v.Keys.tensor(s), ebb.Int64), v.Values)
	case v.Type == "":
		list := []any{}
		for _, item := range v.Sequence {
			list = append(list, item.value(s))
		}
		return list
	case v.Type == "string":
		return onnx.Strings{Values: v.Strings, Shape: v.Shape}
	}
	return v.tensor(s)
}

func mapOf[K comparable](s ebb.Scope, keys []K, values *stored) map[K]float32 {
	m := map[K]float32{}
	for i, v := range elements[float32](s, values.tensor(s), ebb.Float32) {
		m[keys[i]] = v
	}
	return m
}

func elements[T ebb.Element](s ebb.Scope, t ebb.Tensor, dt ebb.DType) []T {
	list, _ := ebb.ToSlice[T](s.Cast(t, dt)) // a failure shows as a wrong length
	return list
}

func (c *testCase) compare(s ebb.Scope, got any, want *stored) error {
	switch got := got.(type) {
	case nil:
		if want == nil {
			return nil
		}
	case []any:
		return compareItems(c, s, got, want)
	case []map[string]float32:
		return compareItems(c, s, got, want)
	case []map[int64]float32:
		return compareItems(c, s, got, want)
	case map[string]float32:
		return compareMaps(c, got, want.value(s))
	case map[int64]float32:
		return compareMaps(c, got, want.value(s))
	case onnx.Strings:
		if want != nil && want.Type == "string" && slices.Equal(got.Shape, want.Shape) && slices.Equal(got.Values, want.Strings) {
			return nil
		}
	case ebb.Tensor:
		if want != nil && got.DType().String() == want.Type && slices.Equal(got.Shape(), want.Shape) {
			return c.compareElements(s, got, want.tensor(s))
		}
	}
	return fmt.Errorf("got %.300s, want %.300s", fmt.Sprint(got), fmt.Sprint(want.value(s)))
}

func compareItems[T any](c *testCase, s ebb.Scope, got []T, want *stored) error {
	if want == nil || want.Type != "" || len(got) != len(want.Sequence) {
		return fmt.Errorf("got a sequence of %d, want %v", len(got), want.value(s))
	}
	for i, item := range got {
		if err := c.compare(s, item, want.Sequence[i]); err != nil {
			return fmt.Errorf("item %d: %w", i, err)
		}
	}
	return nil
}

func compareMaps[K comparable](c *testCase, got map[K]float32, want any) error {
	wanted, _ := want.(map[K]float32)
	for key, v := range got {
		if w, known := wanted[key]; !known || len(got) != len(wanted) || !c.isClose(float64(v), float64(w), 0) {
			return fmt.Errorf("got %v, want %v", got, want)
		}
	}
	return nil
}

func (c *testCase) isClose(got, want, rtol float64) bool {
	return got == want || math.IsNaN(got) && math.IsNaN(want) || !math.IsInf(want, 0) && math.Abs(got-want) <= c.Atol+max(c.Rtol, rtol)*math.Abs(want)
}

func (c *testCase) compareElements(s ebb.Scope, got, want ebb.Tensor) error {
	if !got.DType().IsFloat() {
		if a, b := elements[int64](s, got, ebb.Int64), elements[int64](s, want, ebb.Int64); !slices.Equal(a, b) {
			return fmt.Errorf("got %.300s, want %.300s", fmt.Sprint(a), fmt.Sprint(b))
		}
		return nil
	}
	rtol := 0.0
	if got.DType() == ebb.BFloat16 && c.Rtol > 0 {
		rtol = 1.0 / 64 // as in ONNX's own runner
	}
	a, b := elements[float64](s, got, ebb.Float64), elements[float64](s, want, ebb.Float64)
	if len(a) != len(b) {
		return fmt.Errorf("got %d elements, want %d: %w", len(a), len(b), got.Err())
	}
	largest := 0.0
	for i := 0; c.Share > 0 && i < len(b); i++ {
		largest = max(largest, math.Abs(b[i]))
	}
	for i := range b {
		if !c.isClose(a[i], b[i], rtol) && !(math.Abs(a[i]-b[i]) <= c.Share*largest) {
			return fmt.Errorf("element %d of %v is %v, want %v", i, got.Shape(), a[i], b[i])
		}
	}
	return nil
}

// runCases checks each case, both as it is loaded by default and with weights that are not constants.
func runCases(t *testing.T, cases []testCase) {
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			for _, opts := range [][]onnx.Option{nil, {onnx.Trainable()}} {
				s := testkit.Scope(t)
				model, err := c.load(s, opts...)
				testkit.Must(t, err)
				if err := c.check(s, model); err != nil {
					t.Fatalf("with %d options: %v", len(opts), err)
				}
				testkit.Must(t, s.Close())
			}
		})
	}
}

func TestCases(t *testing.T) {
	files, err := filepath.Glob("testdata/*.jsonl.gz")
	if err != nil || len(files) == 0 {
		t.Fatal("there are no cases", err)
	}
	for _, file := range files {
		name, _, _ := bytes.Cut([]byte(filepath.Base(file)), []byte("."))
		t.Run(string(name), func(t *testing.T) { runCases(t, readCases(t, file)) })
	}
}
