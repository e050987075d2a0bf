package core_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testalloc"
)

// A windowCase is a line that reference/window_cases.py wrote.
type windowCase struct {
	Op                              string
	X, Weight, Shape                []int
	Size, Stride, Padding, Dilation [2]int
	Groups                          int
	Bias, Special                   bool
	Sums                            []uint32 // of the result and of each gradient
}

func windowCases(t *testing.T) (cases []windowCase) {
	t.Helper()
	data, err := os.ReadFile("testdata/windows.jsonl")
	must(t, err)
	for line := range bytes.Lines(data) {
		var c windowCase
		must(t, json.Unmarshal(line, &c))
		if !testing.Short() || c.X[0]*c.X[1]*c.X[2]*c.X[3] < 600 {
			cases = append(cases, c)
		}
	}
	return cases
}

// wholeNumbers repeats the script's formula.
func wholeNumbers(s ebb.Scope, seed uint32, special bool, shape ...int) ebb.Tensor {
	n := 1
	for _, size := range shape {
		n *= size
	}
	values := make([]float32, n)
	for i := range values {
		h := (uint32(i) + seed<<24) * 2654435761
		switch h = (h ^ h>>15) * 2246822519 >> 16; {
		case special && h%11 == 0:
			values[i] = float32(math.NaN())
		case special && h%3 == 0:
			values[i] = float32(math.Inf(-1))
		default:
			values[i] = float32(h%7) - 3
		}
	}
	return ebb.FromSlice(s, values, shape...)
}

func checksum(t *testing.T, s ebb.Scope, x ebb.Tensor) uint32 {
	t.Helper()
	values, err := ebb.ToSlice[float32](s.Cast(x, ebb.Float32))
	must(t, err)
	var data []byte
	for _, v := range values {
		if math.IsNaN(float64(v)) {
			v = 12345.5
		} else if v == 0 {
			v = 0
		}
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(v))
	}
	return crc32.ChecksumIEEE(data)
}

// A windowVariant is a way to run a case that must not change its results.
type windowVariant struct {
	dtype      ebb.DType
	layout     func(ebb.Scope, ebb.Tensor) ebb.Tensor
	checkpoint bool
}

func (c *windowCase) forward(s ebb.Scope, ins []ebb.Tensor) ebb.Tensor {
	pool := ebb.PoolOptions{Size: c.Size, Stride: c.Stride, Padding: c.Padding}
	switch c.Op {
	case "max":
		return s.MaxPool2D(ins[0], pool)
	case "avg":
		return s.AvgPool2D(ins[0], pool)
	}
	var bias ebb.Tensor
	if c.Bias {
		bias = ins[2]
	}
	return s.Conv2D(ins[0], ins[1], bias, ebb.ConvOptions{Stride: c.Stride, Padding: c.Padding, Dilation: c.Dilation, Groups: c.Groups})
}

// run returns the result and the gradients.
func (c *windowCase) run(s ebb.Scope, v windowVariant) []ebb.Tensor {
	ins := []ebb.Tensor{wholeNumbers(s, 1, c.Special, c.X...)}
	if c.Op == "conv" {
		ins = append(ins, wholeNumbers(s, 2, false, c.Weight...))
	}
	if c.Bias {
		ins = append(ins, wholeNumbers(s, 3, false, c.Weight[0]))
	}
	for i, x := range ins {
		ins[i] = v.layout(s, s.Cast(x, v.dtype)).RequireGrad()
	}
	g := s.Cast(wholeNumbers(s, 4, false, c.Shape...), v.dtype)
	if c.Op == "avg" {
		g = s.Scale(g, float64(c.Size[0]*c.Size[1]))
	}
	results := []ebb.Tensor{c.forward(s, ins)}
	s.Backward(func(s ebb.Scope) ebb.Tensor {
		// The transposes hand the rule a strided gradient.
		loss := func(s ebb.Scope) ebb.Tensor { return s.Mul(s.Transpose(c.forward(s, ins)), s.Transpose(g)) }
		if v.checkpoint {
			// The gradient of one needs the result, which is therefore made again.
			one := s.Ones(v.dtype).RequireGrad()
			return s.Sum(s.Checkpoint(func(s ebb.Scope) ebb.Tensor { return s.Mul(loss(s), one) }))
		}
		return s.Sum(loss(s))
	})
	for _, x := range ins {
		results = append(results, x.Grad())
	}
	return results
}

func columnMajor(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Transpose(s.Contiguous(s.Transpose(x)))
}

func withGaps(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Select(s.Stack(-1, x, s.FullLike(x, math.NaN())), -1, 0)
}

func cropped(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Slice(s.Pad(x, -1, 1, 2, math.NaN()), -1, 1, 1+x.Dim(-1))
}

func TestWindowsMatchPyTorch(t *testing.T) {
	root, cases := newScope(t), windowCases(t)
	for name, v := range map[string]windowVariant{
		"float32":      {ebb.Float32, ebb.Scope.Share, false},
		"float64":      {ebb.Float64, ebb.Scope.Share, false},
		"column-major": {ebb.Float32, columnMajor, false},
		"gaps":         {ebb.Float32, withGaps, false},
		"cropped":      {ebb.Float32, cropped, false},
		"checkpoint":   {ebb.Float32, ebb.Scope.Share, true},
	} {
		for _, c := range cases {
			s := root.Child()
			results := c.run(s, v)
			must(t, s.Err())
			equal(t, "shape", fmt.Sprint(results[0].Shape()), fmt.Sprint(c.Shape))
			for i, got := range results {
				if checksum(t, s, got) != c.Sums[i] {
					t.Errorf("%s: result %d differs in %+v", name, i, c)
				}
			}
			must(t, s.Close())
		}
	}
}

func TestWindowsRoundOnceTo16Bits(t *testing.T) {
	root := newScope(t)
	for _, c := range windowCases(t) {
		s := root.Child()
		exact := c.run(s, windowVariant{ebb.Float32, ebb.Scope.Share, false})
		for _, v := range []windowVariant{{ebb.Float16, ebb.Scope.Share, false}, {ebb.BFloat16, columnMajor, false}} {
			for i, got := range c.run(s, v) {
				if got.DType() != v.dtype || checksum(t, s, got) != checksum(t, s, s.Cast(exact[i], v.dtype)) {
					t.Errorf("%v: result %d differs in %+v", v.dtype, i, c)
				}
			}
		}
		must(t, s.Close())
	}
}

func TestWarmWindowsDoNotAllocate(t *testing.T) {
	skipUnderRace(t, "pools drop what they hold")
	s := newScope(t)
	parameter := func(shape ...int) ebb.Tensor { return wholeNumbers(s, 1, false, shape...).RequireGrad() }
	x, weight, bias := parameter(4, 16, 12, 12), parameter(24, 16, 3, 3), parameter(24)
	step := func() {
		s.Backward(func(s ebb.Scope) ebb.Tensor {
			y := s.Conv2D(x, weight, bias, ebb.ConvOptions{Padding: [2]int{1, 1}})
			y = s.MaxPool2D(y, ebb.PoolOptions{Size: [2]int{3, 3}, Stride: [2]int{1, 1}})
			return s.Sum(s.AvgPool2D(y, ebb.PoolOptions{Size: [2]int{2, 2}}))
		}).Release()
	}
	for range 10 {
		step()
	}
	equal(t, "allocations", testalloc.PerRun(20, step), 0)
	must(t, s.Err())
}

// The windows of a 5 by 5 convolution are 25 times the size of its images.
func TestConvolutionNeverHoldsAllWindows(t *testing.T) {
	const images = 8 * 4 * 64 * 64 * 4
	s := newScope(t, ebb.WithBudget(6*images))
	x, weight := s.Ones(ebb.Float32, 8, 4, 64, 64).RequireGrad(), s.Ones(ebb.Float32, 4, 4, 5, 5).RequireGrad()
	s.Backward(func(s ebb.Scope) ebb.Tensor { return s.Sum(s.Conv2D(x, weight, ebb.Tensor{}, ebb.ConvOptions{})) })
	wantAll(t, weight.Grad(), 8*60*60)
}

func TestWindowsStopWhenCancelled(t *testing.T) {
	// Each of these would take many minutes.
	for name, run := range map[string]func(ebb.Scope, ebb.Tensor){
		"Conv2D": func(s ebb.Scope, x ebb.Tensor) {
			s.Conv2D(s.BroadcastTo(x, 1, 1<<14, 1000, 1000), s.Ones(ebb.Float32, 1, 1<<14, 9, 9), ebb.Tensor{}, ebb.ConvOptions{})
		},
		"MaxPool2D": func(s ebb.Scope, x ebb.Tensor) {
			s.MaxPool2D(s.BroadcastTo(x, 1, 1, 5000, 5000), ebb.PoolOptions{Size: [2]int{4000, 4000}, Stride: [2]int{1, 1}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			s := newScope(t, ebb.WithContext(ctx))
			run(s, s.Ones(ebb.Float32))
			wantError(t, s.Err(), context.DeadlineExceeded)
		})
	}
}

func TestWindowErrors(t *testing.T) {
	s := newScope(t)
	zeros := func(shape ...int) ebb.Tensor { return s.Zeros(ebb.Float32, shape...) }
	x, w, none, two := zeros(1, 4, 5, 5), zeros(6, 4, 3, 3), ebb.Tensor{}, [2]int{2, 2}
	conv := func(opts ebb.ConvOptions) ebb.Tensor { return s.Conv2D(x, w, none, opts) }
	for mention, failed := range map[string]ebb.Tensor{
		"images need 4 axes":          s.Conv2D(zeros(4, 5, 5), w, none, ebb.ConvOptions{}),
		"weight needs 4 axes":         s.Conv2D(x, zeros(6, 4, 0, 3), none, ebb.ConvOptions{}),
		"only the batch may be empty": s.Conv2D(zeros(1, 4, 0, 5), w, none, ebb.ConvOptions{Padding: two}),
		"bias must have shape [6]":    s.Conv2D(x, w, zeros(4), ebb.ConvOptions{}),
		"the weight takes 8":          conv(ebb.ConvOptions{Groups: 2}),
		"3 groups do not divide":      conv(ebb.ConvOptions{Groups: 3}),
		"Groups is -1":                conv(ebb.ConvOptions{Groups: -1}),
		"Stride is [1 -1]":            conv(ebb.ConvOptions{Stride: [2]int{1, -1}}),
		"Padding is [65536 0]":        conv(ebb.ConvOptions{Padding: [2]int{1 << 16}}),
		"spans 7 by 3":                conv(ebb.ConvOptions{Dilation: [2]int{3}}),
		"Size is [2 0]":               s.MaxPool2D(x, ebb.PoolOptions{Size: [2]int{2}}),
		"more than half":              s.AvgPool2D(x, ebb.PoolOptions{Size: two, Padding: two}),
		"spans 6 by 6":                s.MaxPool2D(x, ebb.PoolOptions{Size: [2]int{6, 6}}),
	} {
		wantError(t, failed.Err(), ebb.ErrShape, mention)
	}
	wantError(t, s.Conv2D(x, s.Cast(w, ebb.Float64), none, ebb.ConvOptions{}).Err(), ebb.ErrDType, "Conv2D", "float64")
	wantError(t, s.MaxPool2D(s.Cast(x, ebb.Int32), ebb.PoolOptions{Size: two}).Err(), ebb.ErrDType, "MaxPool2D", "int32")
}
