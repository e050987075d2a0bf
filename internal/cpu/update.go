package cpu

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

func runUpdate(j *job) error {
	if err := op.CheckUpdateOverlap(j.Call); err != nil {
		return err
	}
	j.walk.over(allAxes, &j.Out[0].Layout, &j.In[0].Layout)
	return j.run(plan{units: j.walk.len, cost: len(j.Out) + 1, together: 16, buffered: true, body: updateTiles})
}

func updateTiles(j *job, t thread, from, to int) error {
	var c cursor
	for c.start(&j.walk, from, to); c.next(blockLen); {
		parameter, gradient := c.tile(0, operandOf(&j.Out[0])), c.tile(1, operandOf(&j.In[0]))
		p, g := t.load(t.out.data(), &parameter), t.load(t.in[0].data(), &gradient)
		if parameter.dtype == op.Float64 {
			updateBlock[float64](j, p, g, c.pos, parameter.len())
		} else {
			updateBlock[float32](j, p, g, c.pos, parameter.len())
		}
		t.store(&parameter, p)
	}
	return nil
}

// updateBlock updates n elements, whose states start at a position.
func updateBlock[T float](j *job, parameter, gradient unsafe.Pointer, position, n int) {
	p, g := slice[T](parameter, n), slice[T](gradient, n)
	state := func(i int) []T { return slice[T](operandOf(&j.Out[i]).at(position).data, n) }
	if j.Op == op.AdamUpdate {
		a := j.Args.Adam()
		decay, keep := a.Decay, 1.0
		if a.Decoupled {
			decay, keep = 0, 1-a.Decay
		}
		vec.Adam(p, g, state(1), state(2), a.Rate, decay, keep, a.Beta1, a.Beta2, a.Epsilon)
	} else if a := j.Args.SGD(); len(j.Out) == 1 {
		vec.Descend(p, g, T(a.Rate), T(a.Decay))
	} else {
		vec.Momentum(p, g, state(1), T(a.Rate), T(a.Decay), T(a.Momentum), T(1-a.Dampening), a.Nesterov)
	}
}
