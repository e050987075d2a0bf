package core_test

import (
	"math"
	"testing"

	"github.com/ebbml/ebb"
)

func TestErrorsOfWindowsOverAnyAxes(t *testing.T) {
	s := newScope(t)
	zeros := func(shape ...int) ebb.Tensor { return s.Zeros(ebb.Float32, shape...) }
	x, w, none, two := zeros(1, 4, 5, 5), zeros(4, 4, 3, 3), ebb.Tensor{}, []int{2}
	conv := func(opts ebb.ConvNDOptions) ebb.Tensor { return s.Conv(x, w, none, opts) }
	transposed := func(opts ebb.ConvTransposeOptions) ebb.Tensor { return s.ConvTranspose(x, w, none, opts) }
	for mention, failed := range map[string]ebb.Tensor{
		"needs 3 to 5 axes":              s.Conv(zeros(4, 5), w, none, ebb.ConvNDOptions{}),
		"weight needs 3 axes":            s.Conv(zeros(1, 4, 5), w, none, ebb.ConvNDOptions{}),
		"only the batch may be empty":    s.Conv(zeros(1, 4, 0, 5), w, none, ebb.ConvNDOptions{Padding: two}),
		"the weight takes 2":             s.Conv(zeros(1, 4, 3, 3, 3), zeros(1, 2, 2, 2, 2), none, ebb.ConvNDOptions{}),
		"Stride has 3 values":            conv(ebb.ConvNDOptions{Stride: []int{1, 1, 1}}),
		"Stride holds 0":                 conv(ebb.ConvNDOptions{Stride: []int{0}}),
		"PaddingAfter holds -1":          conv(ebb.ConvNDOptions{PaddingAfter: []int{0, -1}}),
		"Same chooses the padding":       conv(ebb.ConvNDOptions{Same: true, Padding: two}),
		"axis 3, the window spans 7":     conv(ebb.ConvNDOptions{Dilation: []int{1, 3}}),
		"3 groups do not divide 4":       transposed(ebb.ConvTransposeOptions{Groups: 3}),
		"leaves nothing of axis 2":       transposed(ebb.ConvTransposeOptions{Padding: []int{4}}),
		"OutputPadding holds 65536":      transposed(ebb.ConvTransposeOptions{OutputPadding: []int{1 << 16}}),
		"the weight takes 3":             s.ConvTranspose(x, zeros(3, 4, 2, 2), none, ebb.ConvTransposeOptions{}),
		"bias must have shape [8]":       s.ConvTranspose(x, w, zeros(4), ebb.ConvTransposeOptions{Groups: 2}),
		"Size must be given":             s.MaxPool(x, ebb.PoolNDOptions{}),
		"axis 2, the window spans 9":     s.AvgPool(x, ebb.PoolNDOptions{Size: []int{9}, Stride: two, CeilMode: true}),
		"0 groups do not divide":         s.GroupNorm(x, 0, none, none, 1e-5),
		"and the bias must have shape":   s.InstanceNorm(x, zeros(5), none, 1e-5),
		"cannot be negative":             s.PadWith(x, 2, -1, 0, ebb.Reflect),
		"no elements to pad with":        s.PadWith(zeros(0), 0, 1, 0, ebb.Circular),
		"one shape, [results, terms]":    s.TakeWeighted(x, 1, s.Zeros(ebb.Int64, 2, 3), zeros(3, 2)),
		"axes for the batch and the cha": s.InstanceNorm(zeros(5), none, none, 1e-5),
	} {
		wantError(t, failed.Err(), ebb.ErrShape, mention)
	}
	wantError(t, s.TakeWeighted(x, 1, s.Full(ebb.Int64, 4, 1, 1), zeros(1, 1)).Err(), ebb.ErrIndex, "index 4")
	wantError(t, s.PadWith(x, 2, 1, 1, 3).Err(), ebb.ErrIndex, "PadMode 3")
}

func TestUnevenPaddingTakesNoCopy(t *testing.T) {
	const side = 256
	s := newScope(t, ebb.WithBudget(4*side*side*3/2))
	x, before, after, two := s.Ones(ebb.Float32, 1, 1, side, side), []int{0}, []int{1}, []int{2}
	opts := ebb.ConvNDOptions{Stride: two, Padding: before, PaddingAfter: after}
	y := s.Conv(x, s.Ones(ebb.Float32, 1, 1, 3, 3), ebb.Tensor{}, opts)
	wantAll(t, s.Select(s.Select(y, 3, -1), 2, -1), 4)
	y.Release()
	wantAll(t, s.AvgPool(x, ebb.PoolNDOptions{Size: []int{3}, Stride: []int{4}, Padding: after, PaddingAfter: before, ExcludePadding: true}), 1)
}

func TestAWeightOfZeroHidesItsSlice(t *testing.T) {
	s := newScope(t)
	x := s.Tile(ebb.FromSlice(s, []float32{float32(math.NaN()), 3}, 2, 1), 1, 50)
	wantAll(t, s.TakeWeighted(x, 0, ebb.FromSlice(s, []int64{0, 1}, 1, 2), ebb.FromSlice(s, []float32{0, 2}, 1, 2)), 6)
}
