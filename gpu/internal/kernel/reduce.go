package kernel

import (
	"math"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

// A partialKind says what a reduction keeps of the elements that it has seen. See partial.glsl.
type partialKind int

const (
	floatSum partialKind = iota
	floatProduct
	extreme
	moments
	squares
	exponentials
	integerSum
	integerProduct
)

// reductions has the kind of partial of each reduction on floats, and its result for no elements.
var reductions = [op.NumCodes]struct {
	kind  partialKind
	empty float64
}{
	op.Sum: {floatSum, 0}, op.Mean: {floatSum, math.NaN()}, op.Prod: {floatProduct, 1},
	op.Var: {moments, math.NaN()}, op.Std: {moments, math.NaN()}, op.Norm: {squares, 0},
	op.LogSumExp: {exponentials, math.Inf(-1)},
	op.Max:       {kind: extreme}, op.Min: {kind: extreme}, op.PeakLogit: {kind: extreme},
	op.ArgMax: {kind: extreme}, op.ArgMin: {kind: extreme}, op.Any: {extreme, 0}, op.All: {extreme, 1},
}

func runReduction(j *job) {
	in, out, args, r := &j.In[0], &j.Out[0], j.Args.Reduce(), reductions[j.Op]
	switch isFloat := op.Floats.Has(in.DType); {
	case in.DType == op.Float64:
		j.refuse()
		return
	case in.Len() == 0:
		j.fill(out, r.empty)
		return
	case !isFloat && j.Op == op.Sum:
		r.kind = integerSum
	case !isFloat && j.Op == op.Prod:
		r.kind = integerProduct
	}
	dst := *out
	dst.Layout = in.Layout
	for axis := range dst.Rank {
		if args.Axes.Has(axis) {
			dst.Shape[axis] = 1
		}
	}
	dst.Pack()
	wantsPosition := j.Op.Spec().PositionBound != nil
	l := linesOf(in, &dst, args.Axes, wantsPosition)

	pass := shader.Reduce{
		Threads: threads, Kind: int(r.kind), Divisor: 1,
		TakesRoot: j.Op == op.Std || j.Op == op.Norm, WantsLeast: j.Op == op.Min || j.Op == op.ArgMin || j.Op == op.All, WantsPosition: wantsPosition,
	}
	if j.Op == op.Mean {
		pass.Divisor = float32(l.length)
	} else if r.kind == moments {
		pass.Divisor = float32(max(float64(l.length)-args.Correction, 0))
	}
	t := aim(&pass, in, &l)
	for t.segments > 1 {
		_, t = j.reduceSegments(&pass, &t)
	}
	pass.Dst, pass.DstStarts, pass.DstType = shader.Write(out), l.dstStarts(), int(out.DType)
	j.dispatch(&pass, t.groups())
}

// aim makes a pass read the lines of some memory, whose elements have no type if they are partials.
func aim(pass *shader.Reduce, memory *op.Array, l *lines) lineTiling {
	t, dt := l.tile(), l.src.DType
	pass.Src, pass.SrcType, pass.Starts, pass.Along, pass.Tiling = shader.Read(memory), int(dt), l.starts(), l.along(), t.params()
	pass.Type, pass.Vector = 0, false
	if op.Floats.Has(dt) && pass.Kind != int(floatProduct) {
		pass.Type, pass.Vector = dt, liesInQuads(&l.src, l.split)
	}
	return t
}

// reduceSegments runs a pass that leaves a partial for each segment, and aims it at those.
func (j *job) reduceSegments(pass *shader.Reduce, t *lineTiling) (partials op.Array, next lineTiling) {
	partials, l := j.segmentRecords(t, 2)
	pass.Dst = shader.Write(&partials)
	j.dispatch(pass, t.groups())
	return partials, aim(pass, &partials, &l)
}
