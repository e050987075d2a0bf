package kernel

import (
	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

func runPool(j *job) { j.pool(&shader.Pool{Maximum: j.Op == op.MaxPool2D}, &j.Out[0], &j.In[0]) }

func runPoolGradient(j *job) {
	if j.Out[0].DType == op.Float64 {
		j.refuse() // before the winners are charged for
		return
	}
	g, gather := &j.In[0], &shader.Pool{Maximum: j.Op == op.MaxPool2DGradient, Gradient: true}
	if gather.Maximum {
		winners := j.temp(op.Int32, g.Dims()...)
		j.pool(&shader.Pool{Maximum: true, FindsWinners: true}, &winners, &j.In[1])
		gather.Winners = shader.Read(&winners)
	}
	j.pool(gather, &j.Out[0], g)
}

// pool completes the parameters of pool.comp, and runs it.
func (j *job) pool(p *shader.Pool, result, source *op.Array) {
	w, images := j.Args.Pool(), source
	if p.Gradient {
		images = result
	}
	gathered := 1 // by one element, at most
	for i := range 2 {
		p.Sizes[i], p.Strides[i], p.Paddings[i], p.Dilations[i] = int(w.Size[i]), int(w.Stride[i]), int(w.Padding[i]), int(w.Dilation[i])
		reach := p.Sizes[i]
		if p.Gradient {
			reach = (p.Sizes[i]-1)*p.Dilations[i]/p.Strides[i] + 1
		}
		gathered *= min(reach, source.Shape[2+i])
	}
	if source.DType == op.Float64 || !fitsPadded(images, w) || gathered > threads*loopRounds {
		j.refuse()
		return
	}
	for p.Lanes = 1; p.Lanes < threads && gathered > 16*p.Lanes; {
		p.Lanes *= 2
	}
	p.Threads, p.Type, p.Taps = threads, source.DType, float32(p.Sizes[0])*float32(p.Sizes[1])
	p.Source, p.Result, p.Planes = shader.Read(source), shader.Write(result), shader.Axes(source, 0, 2)
	p.SourceStrides, p.SourceExtents, p.ResultExtents = [2]int(source.Strides[2:]), [2]int(source.Shape[2:]), [2]int(result.Shape[2:])
	for atOnce := j.atOnce(result.Len(), loadWork*gathered); p.First < result.Len(); p.First = p.End {
		p.End = min(p.First+atOnce, result.Len())
		j.dispatchLong(p, groupsOf(p.End-p.First, threads/p.Lanes), (p.End-p.First)*loadWork*gathered)
	}
}
