package enginetest

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/ebbml/ebb"
)

// Layouts checks that an engine with no strides still runs natively, and with no
// copy, on the views that programs commonly make, and falls back on the rest.
func Layouts(t *testing.T, e ebb.Engine) {
	Check(t)
	s, g := newScope(t), ebb.NewGenerator(1)
	x := func(shape ...int) ebb.Tensor { return s.Uniform(g, ebb.Float32, -1, 1, shape...) }
	flipped := func(shape ...int) ebb.Tensor { return s.SwapAxes(x(shape...), -1, -2) }
	sum := func(axes ...int) formula {
		return func(s ebb.Scope, a, _ ebb.Tensor) ebb.Tensor { return s.Sum(a, axes...) }
	}
	softmax := func(axis int) formula {
		return func(s ebb.Scope, a, _ ebb.Tensor) ebb.Tensor { return s.Softmax(a, axis) }
	}
	matMul, sub, none := ebb.Scope.MatMul, ebb.Scope.Sub, ebb.Tensor{}
	for _, c := range []struct {
		name      string
		f         formula
		a, b      ebb.Tensor
		fallbacks int64
	}{
		{"a transposed left factor", matMul, flipped(5, 3), x(5, 4), 0},
		{"a transposed right factor", matMul, x(3, 5), flipped(4, 5), 0},
		{"a batch of transposed factors", matMul, flipped(2, 3, 5, 3), flipped(2, 3, 4, 5), 0},
		{"a batch by one matrix", matMul, x(2, 3, 5), flipped(4, 5), 0},
		{"one matrix by a batch", matMul, x(3, 5), x(2, 5, 4), 0},
		{"batches that broadcast", matMul, x(2, 1, 6, 3, 5), flipped(3, 6, 4, 5), 0},
		{"a matrix by a vector", matMul, x(3, 5), x(5), 0},
		{"two vectors", matMul, x(5), x(5), 0},
		{"a factor with gaps", matMul, s.Slice(x(3, 9), 1, 0, 5), x(5, 4), 1},
		{"a bias", sub, x(2, 3, 4), x(4), 0},
		{"a column and a row", sub, x(3, 1), x(4), 0},
		{"scalars", sub, x(), x(), 0},
		{"eight axes", sub, x(2, 2, 2, 2, 2, 2, 2, 2), x(2, 2, 1, 1, 2), 0},
		{"six axes that broadcast in turn", sub, x(2, 1, 2, 1, 2, 1), x(2, 1, 2, 1, 2), 1},
		{"one transposed term", sub, x(3, 4), flipped(4, 3), 1},
		{"a sum of outer axes", sum(0, 2), x(3, 4, 5), none, 0},
		{"a sum of a transpose", sum(0), flipped(3, 4), none, 0},
		{"a sum of nothing but one", sum(1), x(3, 1), none, 0},
		{"a sum that keeps transposed axes", sum(0), flipped(2, 3, 4), none, 1},
		{"a softmax of rows", softmax(-1), x(2, 3, 4), none, 0},
		{"a softmax of a middle axis", softmax(1), x(2, 3, 4), none, 0},
	} {
		native := s.Child(ebb.WithEngine(e))
		if err := compare(c.f(native, c.a, c.b), c.f(s, c.a, c.b)); err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
		// An engine may answer a call that changes nothing with its input, which is then copied.
		stats := native.Stats()
		if stats.NativeOps != 1-c.fallbacks || stats.FallbackOps != c.fallbacks || stats.CopiedBytes != 0 && c.a.Dim(-1) != 1 {
			t.Errorf("%s gave %+v", c.name, stats)
		}
	}
	t.Run("mapped", func(t *testing.T) { multipliesMappedWeights(t, e) })
}

// Files of weights put tensors at any offset, as GPT-2's does.
func multipliesMappedWeights(t *testing.T, e ebb.Engine) {
	const aligned, unaligned = 64, 131
	contents := make([]byte, 256)
	for _, offset := range []int{aligned, unaligned} {
		binary.LittleEndian.PutUint32(contents[offset:], math.Float32bits(3))
	}
	path := filepath.Join(t.TempDir(), "weights")
	must(t, os.WriteFile(path, contents, 0o600))
	f, err := os.Open(path)
	must(t, err)
	defer f.Close()
	s, shape := newScope(t, ebb.WithEngine(e)), []int{1, 1}
	weights, err := ebb.MapFile(s, f, ebb.FileTensor{Offset: aligned, DType: ebb.Float32, Shape: shape}, ebb.FileTensor{Offset: unaligned, DType: ebb.Float32, Shape: shape})
	must(t, err)
	product, err := ebb.Item[float32](s.MatMul(weights[0], weights[1]))
	if stats := s.Stats(); err != nil || product != 9 || stats.NativeOps != 1 || stats.MappedBytes != 8 {
		t.Errorf("got %v, %v, with %+v", product, err, stats)
	}
	// The engine still has a handle on the weight where it lay in the file.
	s.Into(weights[0], func(s ebb.Scope) ebb.Tensor { return s.Mul(weights[0], weights[1]) })
	must(t, os.Truncate(path, 0))
	if product, err := ebb.Item[float32](s.MatMul(weights[0], weights[1])); err != nil || product != 27 {
		t.Errorf("after a write, got %v, %v", product, err)
	}
}
