package kernel

import (
	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

func runRotary(j *job) {
	x, cos, sin := &j.In[0], &j.In[1], &j.In[2]
	if x.DType != op.Float32 {
		j.refuse()
		return
	}
	last := x.Rank - 1
	lines, width, pairs := op.Count(x.Shape[:last]), x.Shape[last], cos.Shape[last]
	j.dispatch(&shader.Rotary{
		Threads: threads,
		Src:     shader.Read(x), Cosines: shader.Read(cos), Sines: shader.Read(sin), Dst: shader.Write(&j.Out[0]),
		SrcLines: shader.Axes(x, 0, last), CosineLines: shader.Axes(cos, 0, last), SineLines: shader.Axes(sin, 0, last),
		SrcStep: x.Strides[last], CosineStep: cos.Strides[last], SineStep: sin.Strides[last],
		Lines: lines, Width: width, Pairs: pairs, Interleaved: j.Args.Rotary().Interleaved,
	}, groupsOf(lines*(width-pairs), threads))
}
