package cpu

import (
	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

func runRotary(j *job) error {
	x := &j.In[0]
	if x.Len() == 0 {
		return nil
	}
	last := x.Rank - 1
	j.walk.over(allAxes&^(1<<last), &x.Layout, &j.In[1].Layout, &j.In[2].Layout)
	p := plan{units: j.walk.len, cost: x.Shape[last] + 64, body: rotateLines[float32]}
	if x.DType == op.Float64 {
		p.body = rotateLines[float64]
	}
	return j.run(p)
}

func rotateLines[T float](j *job, _ thread, from, to int) error {
	last, across, adjacent := j.In[0].Rank-1, &j.walk.axes[0].steps, j.Args.Rotary().Interleaved
	width, pairs := j.In[0].Shape[last], j.In[1].Shape[last]
	xStep, cosStep, sinStep := j.In[0].Strides[last], j.In[1].Strides[last], j.In[2].Strides[last]
	xs, cosines, sines, out := operandOf(&j.In[0]), operandOf(&j.In[1]), operandOf(&j.In[2]), operandOf(&j.Out[0])
	var c cursor
	for c.start(&j.walk, from, to); c.nextRun(to); {
		for i := range c.cols {
			x := slice[T](xs.at(c.offsets[0]+i*across[0]).data, (width-1)*xStep+1)
			y := slice[T](out.at((c.pos+i)*width).data, width)
			if xStep != 1 || 2*pairs < width {
				for k := range y {
					y[k] = x[k*xStep]
				}
				x = y
			}
			if pairs == 0 {
				continue
			}
			cos := slice[T](cosines.at(c.offsets[1]+i*across[1]).data, (pairs-1)*cosStep+1)
			sin := slice[T](sines.at(c.offsets[2]+i*across[2]).data, (pairs-1)*sinStep+1)
			if cosStep == 1 && sinStep == 1 && 2*pairs <= pieceLen {
				vec.Rotate(y, x, cos, sin, adjacent)
				continue
			}
			for k := range pairs {
				if k > 0 && 2*k%pieceLen == 0 {
					if err := j.Host.Err(); err != nil {
						return err
					}
				}
				a, b := k, k+pairs
				if adjacent {
					a, b = 2*k, 2*k+1
				}
				y[a], y[b] = vec.RotatePair(x[a], x[b], cos[k*cosStep], sin[k*sinStep])
			}
		}
	}
	return nil
}
