package kernel

import (
	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

func runUpdate(j *job) {
	if j.err = op.CheckUpdateOverlap(j.Call); j.err != nil {
		return
	}
	parameter, gradient := &j.Out[0], &j.In[0]
	if parameter.DType == op.Float64 {
		j.refuse()
		return
	}
	p := &shader.Update{
		Threads: threads, Type: parameter.DType,
		Parameter: shader.Write(parameter), Gradient: shader.Read(gradient),
		ParameterLayout: shader.LayoutOf(parameter), GradientLayout: shader.LayoutOf(gradient), ParameterKeep: 1, Count: parameter.Len(),
	}
	if len(j.Out) > 1 {
		p.M = shader.Write(&j.Out[1])
	}
	if j.Op == op.SGDUpdate {
		a := j.Args.SGD()
		p.Rate, p.WeightDecay, p.Nesterov = float32(a.Rate), float32(a.Decay), a.Nesterov
		p.MKeep, p.MShare = float32(a.Momentum), float32(1-a.Dampening)
	} else {
		a := j.Args.Adam()
		p.V, p.Rate, p.WeightDecay, p.Epsilon = shader.Write(&j.Out[2]), float32(a.Rate), float32(a.Decay), float32(a.Epsilon)
		p.MShare, p.VKeep, p.VShare = float32(1-a.Beta1), float32(a.Beta2), float32(1-a.Beta2)
		if a.Decoupled {
			p.WeightDecay, p.ParameterKeep = 0, float32(1-a.Decay)
		}
	}
	j.dispatch(p, quadGroups(p.Count))
}
