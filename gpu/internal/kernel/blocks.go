package kernel

import (
	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/cpu/quant"
	"github.com/ebbml/ebb/internal/op"
)

// spanThreads is the size of a workgroup whose threads take a span each. One row has few spans.
const spanThreads = 64

// loadable returns blocks, or a copy if they are not laid out as blocks.glsl needs.
func (j *job) loadable(blocks *op.Array, f op.BlockFormat) op.Array {
	start, row := 4, 2
	if f == op.Q4_K || f == op.Q5_K {
		start, row = 16, 16
	}
	last := blocks.Rank - 1
	ok := isAligned(blocks, start) && blocks.Strides[last] == 1
	for axis, size := range blocks.Shape[:last] {
		ok = ok && (size == 1 || blocks.Strides[axis]%row == 0)
	}
	if ok {
		return *blocks
	}
	return j.dense(blocks, start)
}

func runDecodeBlocks(j *job) {
	f, out := j.Args.BlockFormat(), &j.Out[0]
	blocks, spans := j.loadable(&j.In[0], f), out.Len()/quant.SpanLen
	if !isAligned(out, 16) {
		j.refuse()
	}
	j.dispatch(&shader.DecodeBlocks{
		Threads: spanThreads, Format: int(f), Blocks: shader.Read(&blocks), Dst: shader.Write(out),
		Rows: shader.Axes(&blocks, 0, blocks.Rank-1), RowSpans: out.Shape[out.Rank-1] / quant.SpanLen, Spans: spans,
	}, groupsOf(spans, spanThreads))
}

func runEncodeBlocks(j *job) {
	x := j.dense(&j.In[0], 16)
	spans := x.Len() / quant.SpanLen
	if !isAligned(&j.Out[0], 2) {
		j.refuse()
	}
	j.dispatch(&shader.EncodeBlocks{
		Threads: spanThreads, Nibbles: j.Args.BlockFormat() == op.Q4_0, Src: shader.Read(&x), Blocks: shader.Write(&j.Out[0]), Spans: spans,
	}, groupsOf(spans, spanThreads))
}

// runBlockMatMul rounds the rows to 8 bits, as the CPU does, and multiplies their levels by those of the blocks.
func runBlockMatMul(j *job) {
	f, out := j.Args.BlockFormat(), &j.Out[0]
	x, blocks := j.dense(&j.In[0], 16), j.loadable(&j.In[1], f)
	p := product{batches: 1, rows: out.Len() / blocks.Shape[0], cols: blocks.Shape[0], depth: x.Shape[x.Rank-1], isInSpans: true}
	spans := x.Len() / quant.SpanLen
	levels, terms := j.temp(op.Int8, spans, quant.SpanLen), j.temp(op.Float32, spans, 2)
	j.dispatch(&shader.RoundSpans{
		Threads: spanThreads, Src: shader.Read(&x), Levels: shader.Write(&levels), Terms: shader.Write(&terms), Spans: spans,
	}, groupsOf(spans, spanThreads))

	if j.wantsStrips(&p) {
		t := j.stripFor(&p, true)
		s := shader.BlockMatvec{
			Threads: t.threads, Rows: t.rows, Lanes: t.lanes, Format: int(f),
			Levels: shader.Read(&levels), Terms: shader.Read(&terms), Blocks: shader.Read(&blocks), RowSpans: p.depth / quant.SpanLen, RowBytes: blocks.Strides[0],
		}
		j.multiply(out, &p, t, &s.Pass, j.withDot((*shader.BlockMatvecDot)(&s), &s))
		return
	}
	const side = 16 // as in block_matmul.glsl
	t := tiling{8 * side, 4 * side, side * side, 1}
	if p.rows <= 2*side {
		t.rows = 2 * side
	} else if !p.suits(t) {
		t.rows = 4 * side
	}
	s := shader.BlockMatmul{
		Threads: t.threads, Rows: t.rows / side, Format: int(f),
		Levels: shader.Read(&levels), Terms: shader.Read(&terms), Blocks: shader.Read(&blocks), RowSpans: p.depth / quant.SpanLen, RowBytes: blocks.Strides[0],
	}
	j.multiply(out, &p, t, &s.Pass, j.withDot((*shader.BlockMatmulDot)(&s), &s))
}

// withDot chooses between the forms of a shader with and without integer dot products.
func (j *job) withDot(with, without shader.Program) shader.Program {
	if j.Features.IntegerDotProduct {
		return with
	}
	return without
}
