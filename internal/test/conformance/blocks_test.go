package conformance

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
)

var blockFormats = []ebb.BlockFormat{ebb.Q8_0, ebb.Q4_0, ebb.Q5_0, ebb.Q4_K, ebb.Q5_K, ebb.Q6_K}

// blockCases returns what reference/block_cases.py wrote.
func blockCases(t *testing.T) (ebb.Scope, map[string]ebb.Tensor) {
	s := ebbtest.Scope(t)
	cases, err := safetensors.Load(s, "testdata/blocks.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	return s, cases
}

func expectWithin(t *testing.T, what string, got, want ebb.Tensor, bound float64) {
	t.Helper()
	a, errA := read(got)
	b, errB := read(want)
	if err := errors.Join(errA, errB); err != nil || !slices.Equal(got.Shape(), want.Shape()) {
		t.Fatalf("%s: shapes %v and %v, %v", what, got.Shape(), want.Shape(), err)
	}
	for i := range a {
		if !(math.Abs(a[i]-b[i]) <= bound) {
			t.Fatalf("%s: element %d is %v, want %v", what, i, a[i], b[i])
		}
	}
}

func columnMajor(s ebb.Scope, t ebb.Tensor) ebb.Tensor {
	return s.Transpose(s.Contiguous(s.Transpose(t)))
}

func TestBlocksDecodeAndEncodeAsInGGUF(t *testing.T) {
	s, cases := blockCases(t)
	for _, f := range blockFormats {
		blocks, want := cases[f.String()+".blocks"], cases[f.String()+".decoded"]
		expectWithin(t, f.String(), s.DecodeBlocks(blocks, f), want, 0)
		expectWithin(t, "strided "+f.String(), s.DecodeBlocks(columnMajor(s, blocks), f), want, 0)
		if f == ebb.Q8_0 || f == ebb.Q4_0 {
			want = cases[f.String()+".encoded"]
			expectWithin(t, "encoded "+f.String(), s.EncodeBlocks(cases["values"], f), want, 0)
			expectWithin(t, "strided, encoded "+f.String(), s.EncodeBlocks(columnMajor(s, cases["values"]), f), want, 0)
			spoiled := s.DecodeBlocks(s.EncodeBlocks(s.Log(s.Sub(s.Arange(ebb.Float32, 0, 32, 1), s.Ones(ebb.Float32))), f), f)
			expectWithin(t, "NaN in "+f.String(), s.All(s.IsNaN(spoiled)), s.Ones(ebb.Bool), 0)
		}
	}
}

func TestBlocksServeAsLayers(t *testing.T) {
	s, cases := blockCases(t)
	g := ebb.NewGenerator(1)
	for _, f := range blockFormats {
		q, weight := &nn.Quantized{Values: cases[f.String()+".blocks"], Format: f}, cases[f.String()+".decoded"]
		ids := s.RandInt(g, ebb.Int64, 0, 3, 2, 4)
		expectWithin(t, "rows of "+f.String(), (&nn.Embedding{Quantized: q}).Forward(s, ids), s.Take(weight, 0, ids), 0)

		x, bias := s.Uniform(g, ebb.Float32, -1, 1, 2, 5, 512), s.Uniform(g, ebb.Float32, -1, 1, 3)
		want := (&nn.Linear{Weight: weight, Bias: bias}).Forward(s, x)
		norm, err := ebb.Item[float32](s.Max(s.Norm(weight, 1)))
		if err != nil {
			t.Fatal(err)
		}
		// Rounding x adds noise with a deviation of at most norm / (127·√12).
		expectWithin(t, "product by "+f.String(), (&nn.Linear{Quantized: q, Bias: bias}).Forward(s, x), want, float64(norm)/100)
	}
}

func TestBlockMatMulHasTheGradientOfTheDecodedProduct(t *testing.T) {
	s, g := ebbtest.Scope(t), ebb.NewGenerator(1)
	for _, outputs := range []int{0, 5, 4000} { // the last is decoded in parts
		for _, batch := range [][]int{{}, {2, 3}} {
			blocks := s.EncodeBlocks(s.Uniform(g, ebb.Float32, -1, 1, outputs, 256), ebb.Q8_0)
			x := s.Uniform(g, ebb.Float32, -1, 1, append(batch, 256)...).RequireGrad()
			cotangent := s.Uniform(g, ebb.Float32, -1, 1, append(batch, outputs)...)
			s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Mul(s.BlockMatMul(x, blocks, ebb.Q8_0), cotangent)) })
			expectWithin(t, "gradient", x.Grad(), s.MatMul(cotangent, s.DecodeBlocks(blocks, ebb.Q8_0)), 1e-3)
		}
	}
}

func TestBadBlocksAreRefused(t *testing.T) {
	s := ebb.NewScope()
	defer s.Close()
	x, blocks := s.Zeros(ebb.Float32, 2, 64), s.Zeros(ebb.Uint8, 3, 36)
	for _, c := range []struct {
		got  ebb.Tensor
		kind error
		text string
	}{
		{s.BlockMatMul(x, blocks, 0), ebb.ErrDType, "not a block format"},
		{s.BlockMatMul(x, blocks, 200), ebb.ErrDType, "not a block format"},
		{s.BlockMatMul(x, blocks, ebb.Q8_0), ebb.ErrShape, "36 bytes does not divide into Q8_0 blocks of 34"},
		{s.BlockMatMul(s.Slice(x, 1, 0, 32), blocks, ebb.Q4_0), ebb.ErrShape, "32 and 64"},
		{s.BlockMatMul(x, s.Select(blocks, 0, 0), ebb.Q4_0), ebb.ErrShape, "matrix"},
		{s.BlockMatMul(s.Sum(x), blocks, ebb.Q4_0), ebb.ErrShape, "scalar"},
		{s.BlockMatMul(s.Cast(x, ebb.Float64), blocks, ebb.Q4_0), ebb.ErrDType, "float64"},
		{s.DecodeBlocks(x, ebb.Q4_0), ebb.ErrDType, "uint8"},
		{s.DecodeBlocks(s.Zeros(ebb.Uint8), ebb.Q4_0), ebb.ErrShape, "scalar"},
		{s.EncodeBlocks(x, ebb.Q5_0), ebb.ErrDType, "not Q5_0"},
		{s.EncodeBlocks(s.Sum(x), ebb.Q4_0), ebb.ErrShape, "scalar"},
		{s.EncodeBlocks(s.Slice(x, 1, 0, 33), ebb.Q4_0), ebb.ErrShape, "33 values"},
	} {
		if err := c.got.Err(); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("got %v, want %v and %q", err, c.kind, c.text)
		}
	}
}
