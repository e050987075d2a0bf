package kernel

import (
	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/cpu"
	"github.com/ebbml/ebb/internal/op"
)

func runCopy(j *job) { j.copy(&j.Out[0], &j.In[0]) }

// copy copies or converts src to dst, which has as many elements.
func (j *job) copy(dst, src *op.Array) {
	if dst.DType != src.DType {
		j.refuse()
		return
	}
	j.dispatch(&shader.Copy{
		Threads: threads, Size: dst.DType.Size(),
		Src: shader.Read(src), Dst: shader.Write(dst), SrcLayout: shader.LayoutOf(src), DstLayout: shader.LayoutOf(dst), Count: dst.Len(),
	}, groupsOf(dst.Len(), threads))
}

func runFill(j *job) { j.fill(&j.Out[0], j.Args.Scalar()) }

func (j *job) fill(dst *op.Array, value float64) {
	j.dispatch(&shader.Copy{
		Threads: threads, Size: dst.DType.Size(),
		Dst: shader.Write(dst), DstLayout: shader.LayoutOf(dst), Value: bitsOf(dst.DType, value), Count: dst.Len(),
	}, groupsOf(dst.Len(), threads))
}

// bitsOf returns a value as the CPU would store it in a type.
func bitsOf(dt op.DType, value float64) (bits uint64) {
	cpu.Store(&bits, dt, value)
	return bits
}
