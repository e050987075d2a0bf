package cpu

import "github.com/ebbml/ebb/internal/op"

func runRotary(j *job) error {
	x := &j.In[0]
	if x.Len() == 0 {
		return nil
	}
	last := x.Rank - 1
	j.walk.over(allAxes&^(1<<last), &x.Layout, &j.In[1].Layout, &j.In[2].Layout)
	p := plan{units: j.walk.len, cost: 4*x.Shape[last] + 32, body: rotateLines[float32]}
	if x.DType == op.Float64 {
		p.body = rotateLines[float64]
	}
	return j.run(p)
}

func rotateLines[T float](j *job, _ thread, from, to int) error {
	last, across := j.In[0].Rank-1, &j.walk.axes[0].steps
	width, pairs := j.In[0].Shape[last], j.In[1].Shape[last]
	xStep, cosStep, sinStep := j.In[0].Strides[last], j.In[1].Strides[last], j.In[2].Strides[last]
	// Pair k is the features k*spacing and k*spacing + gap.
	spacing, gap := 1, pairs
	if j.Args.Rotary().Interleaved {
		spacing, gap = 2, 1
	}
	var c cursor
	for c.start(&j.walk, from, to); c.nextRun(to); {
		for i := range c.cols {
			line := func(k, n, step int) []T {
				return slice[T](operandOf(&j.In[k]).at(c.offsets[k]+i*across[k]).data, (n-1)*step+1)
			}
			x, y := line(0, width, xStep), slice[T](operandOf(&j.Out[0]).at((c.pos+i)*width).data, width)
			if xStep != 1 || 2*pairs < width {
				for k := range y {
					y[k] = x[k*xStep]
				}
				x = y
			}
			if pairs > 0 {
				rotate(y, x, line(1, pairs, cosStep), line(2, pairs, sinStep), pairs, cosStep, sinStep, spacing, gap)
			}
		}
	}
	return nil
}

func rotate[T float](y, x, cos, sin []T, pairs, cosStep, sinStep, spacing, gap int) {
	y = y[:len(x)]
	for k := range pairs {
		i := k * spacing
		a, b, c, s := x[i], x[i+gap], cos[k*cosStep], sin[k*sinStep]
		// The conversions forbid fused multiply-adds, so that every processor gives the same bits.
		y[i], y[i+gap] = T(a*c)-T(b*s), T(b*c)+T(a*s)
	}
}
