package kernel

import (
	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

func runCumSum(j *job) {
	if j.In[0].DType == op.Float64 {
		j.refuse()
		return
	}
	l := j.axisLines(j.Args.Axis())
	j.scan(&j.Out[0], &j.In[0], &l)
}

// scan writes the running sums of some lines. Each segment starts from a scan of the segments' totals.
func (j *job) scan(dst, src *op.Array, l *lines) {
	t := l.tile()
	p := shader.Scan{
		Threads: threads, Floats: op.Floats.Has(j.In[0].DType), Tiling: t.params(),
		Src: shader.Read(src), SrcType: int(l.src.DType), Starts: l.starts(), SrcStep: l.srcStep(),
		DstType: int(l.dst.DType), DstStarts: l.dstStarts(), DstStep: l.dstStep(),
	}
	if t.segments > 1 {
		totals, totalLines := j.segmentRecords(&t, 1)
		p.Dst, p.OnlyTotals = shader.Write(&totals), true
		j.dispatch(&p, t.groups())
		j.scan(&totals, &totals, &totalLines)
		p.Carries = shader.Read(&totals)
	}
	p.Dst, p.OnlyTotals = shader.Write(dst), false
	j.dispatch(&p, t.groups())
}
