package kernel

import (
	"math"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

func runSoftmax(j *job) {
	j.normalize(j.Args.Axis(), &shader.Normalize{Kind: int(exponentials), Vector: true, TakesLog: j.Op == op.LogSoftmax})
}

func runNorm(j *job) {
	p := shader.Normalize{Kind: int(moments), Vector: true, RootEpsilon: float32(math.Sqrt(j.Args.Norm().Epsilon))}
	if j.Op == op.RMSNorm {
		p.Kind = int(squares)
	}
	if len(j.In) > 1 {
		p.Weight, p.WeightStep, p.Vector = shader.Read(&j.In[1]), j.In[1].Strides[0], liesInQuads(&j.In[1], 0)
	}
	if len(j.In) > 2 {
		p.Bias, p.BiasStep, p.Vector = shader.Read(&j.In[2]), j.In[2].Strides[0], p.Vector && liesInQuads(&j.In[2], 0)
	}
	j.normalize(j.In[0].Rank-1, &p)
}

// normalize completes p and runs it. Lines that several workgroups share are reduced first.
func (j *job) normalize(axis int, p *shader.Normalize) {
	in := &j.In[0]
	if in.DType == op.Float64 {
		j.refuse()
		return
	}
	l := j.axisLines(axis)
	t := l.tile()
	if t.segments > 1 {
		pass := shader.Reduce{Threads: threads, Kind: p.Kind}
		for left := aim(&pass, in, &l); left.length == l.length || left.length > fewRounds*t.lanes; {
			var partials op.Array
			partials, left = j.reduceSegments(&pass, &left)
			p.Partials, p.PartialCount = shader.Read(&partials), left.length
		}
	}
	p.Threads, p.Type, p.Vector = threads, in.DType, p.Vector && liesInQuads(&l.src, l.split) && liesInQuads(&l.dst, l.split)
	p.Src, p.Starts, p.Along, p.Tiling = shader.Read(in), l.starts(), l.along(), t.params()
	p.Dst, p.DstStarts, p.DstStep = shader.Write(&j.Out[0]), l.dstStarts(), l.dstStep()
	j.dispatch(p, t.groups())
}
