package resample_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/resample"
)

// internal/test/conformance compares the values and gradients with PyTorch's.

func ExampleAt() {
	s := ebb.NewScope()
	defer s.Close()
	x := ebb.FromSlice(s, []float32{10, 20, 40}, 3)
	y := resample.At(s, x, resample.Filter{Mode: resample.Linear}, resample.Axis{Positions: []float64{-1, 0.5, 1.75}})
	fmt.Println(ebb.ToSlice[float32](y))
	// Output: [10 15 35] <nil>
}

func TestBadArgumentsAreNamedAndLeakNothing(t *testing.T) {
	s := ebb.NewScope()
	defer s.Close()
	x, empty, theta := s.Zeros(ebb.Float32, 1, 2, 3, 4), s.Zeros(ebb.Float32, 1, 2, 0), s.Zeros(ebb.Float32, 1, 2, 3)
	before := s.Stats().LiveTensors
	resize := func(opts resample.Options) ebb.Tensor { return resample.Interpolate(s, x, opts) }
	at := func(axes ...resample.Axis) ebb.Tensor {
		return resample.At(s, x, resample.Filter{Mode: resample.Linear}, axes...)
	}
	for mention, failed := range map[string]ebb.Tensor{
		"either Size or Scale": resize(resample.Options{}),
		"has 3 values":         resize(resample.Options{Size: []int{1, 2, 3}}),
		"would have size 0":    resize(resample.Options{Scale: []float64{0.1}}),
		"would have size NaN":  resize(resample.Options{Scale: []float64{math.NaN()}}),
		"together are at most": resize(resample.Options{Size: []int{math.MaxInt}}),
		"need the mode Linear": resize(resample.Options{Size: []int{2}, AlignCorners: true}),
		"axis 2 is empty":      resample.Interpolate(s, empty, resample.Options{Size: []int{2}}),
		"given twice":          at(resample.Axis{Axis: 3}, resample.Axis{Axis: -1}),
		"needs more than":      at(resample.Axis{Positions: []float64{0}, Stretch: 1e18}),
		"from size 4 to 0":     resample.AdaptiveAvgPool(s, x, 2, 0),
		"must be [1, ..., 2]":  resample.GridSample(s, x, x, resample.GridOptions{}),
		"theta must be":        resample.AffineGrid(s, theta, []int{2, 2, 2}, false),
		"one to three":         resample.AffineGrid(s, theta, []int{1, 2, 3, 4}, false),
	} {
		testkit.WantError(t, failed.Err(), ebb.ErrShape, mention)
	}
	for mention, failed := range map[string]ebb.Tensor{
		"no axis 4":         at(resample.Axis{Axis: 4}),
		"a position is NaN": at(resample.Axis{Positions: []float64{math.NaN()}}),
		"no Mode 9":         resize(resample.Options{Size: []int{2}, Mode: 9}),
	} {
		testkit.WantError(t, failed.Err(), ebb.ErrIndex, mention)
	}
	if left := s.Stats().LiveTensors - before; left != 0 {
		t.Errorf("%d tensors were left", left)
	}
}

func TestPointsFarOutsideFindThePadding(t *testing.T) {
	s := ebb.NewScope()
	defer s.Close()
	inf := float32(math.Inf(1))
	x, grid := ebb.FromSlice(s, []float32{1, 2}, 1, 1, 2), ebb.FromSlice(s, []float32{-inf, -1e30, 1e30, inf}, 1, 4, 1)
	for padding, want := range map[resample.Padding]string{resample.Zeros: "[0 0 0 0]", resample.Border: "[1 1 2 2]"} {
		got, err := ebb.ToSlice[float32](resample.GridSample(s, x, grid, resample.GridOptions{Padding: padding}))
		if err != nil || fmt.Sprint(got) != want {
			t.Errorf("padding %d: got %v and %v, want %s", padding, got, err, want)
		}
	}
}

func BenchmarkInterpolate(b *testing.B) {
	s := ebb.NewScope()
	defer s.Close()
	x := s.Ones(ebb.Float32, 1, 128, 40, 40)
	for name, mode := range map[string]resample.Mode{"nearest": resample.Nearest, "linear": resample.Linear, "cubic": resample.Cubic} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				resample.Interpolate(s, x, resample.Options{Scale: []float64{2}, Mode: mode}).Release()
			}
			testkit.Must(b, s.Err())
		})
	}
}
