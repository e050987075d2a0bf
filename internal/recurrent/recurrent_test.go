package recurrent

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// Package nn compares both ways of running a layer with PyTorch, on small layers. These tests compare
// the kernel with the formula on sizes that it cuts into blocks.

type trial struct {
	cell                 op.Cell
	dt                   ebb.DType
	steps, batch, hidden int
	lengths              []int
}

// results returns the outputs and the gradients of everything.
func (c trial) results(t *testing.T, formula bool, opts ...ebb.Option) (all [][]float64) {
	s, g := ebb.NewScope(opts...), ebb.NewGenerator(1)
	defer s.Close()
	var leaves []ebb.Tensor
	draw := func(std float64, shape ...int) ebb.Tensor {
		leaves = append(leaves, s.Normal(g, c.dt, 0, std, shape...).RequireGrad())
		return leaves[len(leaves)-1]
	}
	const in = 3
	rows := c.cell.Gates() * c.hidden
	l := Layer{
		RecurrentArgs: op.RecurrentArgs{Cell: c.cell, Blocks: [4]uint8{0, 1, 2, 3}}, Reverse: c.batch%2 == 1,
		InputWeight: draw(0.5, rows, in), HiddenWeight: draw(1/math.Sqrt(float64(c.hidden)), rows, c.hidden),
		InputBias: draw(0.5, rows), HiddenBias: draw(0.5, rows),
	}
	if formula {
		l.Activations[0] = ebb.Scope.Sigmoid
	}
	x, h, cell := draw(1, c.steps, c.batch, in), draw(1, c.batch, c.hidden), none
	if c.cell == op.LSTMCell {
		cell = draw(1, c.batch, c.hidden)
	}
	read := func(s ebb.Scope, x ebb.Tensor) {
		values, err := ebb.ToSlice[float64](s.Cast(x, ebb.Float64))
		testkit.Must(t, err)
		all = append(all, values)
	}
	var outputs []ebb.Tensor
	s.Backward(func(s ebb.Scope) ebb.Tensor {
		y, h, cell := l.Run(s, x, h, cell, c.lengths)
		loss := s.Zeros(c.dt)
		for _, out := range []ebb.Tensor{y, h, cell} {
			if out != none {
				outputs, loss = append(outputs, s.Keep(out)), s.Add(loss, s.Sum(s.Mul(out, s.Normal(g, c.dt, 0, 1, out.Shape()...))))
			}
		}
		return loss
	})
	for _, out := range outputs {
		read(s, out)
	}
	for _, leaf := range leaves {
		read(s, leaf.Grad())
	}
	return all
}

func TestKernelMatchesFormula(t *testing.T) {
	testkit.CheckHoldings(t)
	defer ebb.SetThreads(0)
	for cell := op.TanhCell; cell <= op.LSTMCell; cell++ {
		for _, c := range []trial{
			{cell, ebb.Float64, 3, 1, 1, nil},
			{cell, ebb.Float64, 2, 2, 2, []int{0, 1}},
			{cell, ebb.Float32, 5, 3, 301, []int{2, 5, 0}},
			{cell, ebb.Float64, 3, 4, 259, nil},
			{cell, ebb.Float32, 4, 200, 37, slices.Repeat([]int{4, 1, 3, 2}, 50)},
		} {
			t.Run(fmt.Sprint(c.cell, c.dt, c.steps, c.batch, c.hidden), func(t *testing.T) {
				want, tolerance := c.results(t, true), map[ebb.DType]float64{ebb.Float32: 2e-4, ebb.Float64: 1e-11}[c.dt]
				for _, level := range isa.Available() {
					restore := isa.Use(level)
					ebb.SetThreads(1)
					got := c.results(t, false)
					ebb.SetThreads(3)
					if !slices.EqualFunc(got, c.results(t, false, ebb.Eager()), slices.Equal) {
						t.Errorf("%v: the results depend on the threads, or on running in place", level)
					}
					restore()
					for i := range want {
						if !slices.EqualFunc(got[i], want[i], func(a, b float64) bool { return math.Abs(a-b) <= tolerance*(1+math.Abs(b)) }) {
							t.Errorf("%v: result %d differs from the formula's", level, i)
						}
					}
				}
			})
		}
	}
}

func wideLSTM(s ebb.Scope, hidden int) Layer {
	return Layer{
		Name: "LSTM", RecurrentArgs: op.RecurrentArgs{Cell: op.LSTMCell, Blocks: [4]uint8{0, 1, 2, 3}},
		InputWeight: s.Zeros(ebb.Float32, 4*hidden, 1).RequireGrad(), HiddenWeight: s.Zeros(ebb.Float32, 4*hidden, hidden).RequireGrad(),
	}
}

func TestTrainingKeepsTheGatesOnlyOnce(t *testing.T) {
	s := testkit.Scope(t)
	const steps, batch, hidden = 256, 32, 32 // so that the outputs take 1 MiB
	l, x := wideLSTM(s, hidden), s.Zeros(ebb.Float32, steps, batch, 1)
	testkit.Must(t, s.Backward(func(s ebb.Scope) ebb.Tensor {
		y, _, _ := l.Run(s, x, none, none, nil)
		return s.Sum(y)
	}).Err())
	// Four gates, two states and the gradient of the outputs.
	if peak := s.Stats().PeakBytes; peak > 7<<20+1<<19 {
		t.Errorf("the peak is %d bytes", peak)
	}
}

func TestLongSequenceCanBeCancelled(t *testing.T) {
	s := testkit.Scope(t)
	l, x := wideLSTM(s, 1024), s.Zeros(ebb.Float32, 4000, 1, 1)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	testkit.WantError(t, s.DoContext(ctx, func(s ebb.Scope) error {
		l.Run(s, x, none, none, nil)
		return nil
	}), context.DeadlineExceeded)
}
