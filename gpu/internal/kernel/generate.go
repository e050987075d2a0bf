package kernel

import (
	"math"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/cpu"
	"github.com/ebbml/ebb/internal/op"
)

// refuseUnlessFinite is for a bound on what a shader computes in float64, where it knows no infinity or NaN.
func (j *job) refuseUnlessFinite(bound float64) {
	if !(bound <= math.MaxFloat64) {
		j.refuse()
	}
}

func runArange(j *job) {
	out, a := &j.Out[0], j.Args.Arange()
	p := &shader.Arange{Threads: threads, Type: out.DType, Dst: shader.Write(out), Count: out.Len()}
	isWhole := func(v float64) bool { return v == math.Trunc(v) && op.Int64.Holds(v) }
	if p.Whole = op.Integers.Has(out.DType) && isWhole(a.Start) && isWhole(a.Step); p.Whole {
		p.Start, p.Increment = bitsOf(op.Int64, a.Start), bitsOf(op.Int64, a.Step)
	} else {
		j.refuseUnlessFinite(max(math.Abs(a.Start), float64(p.Count-1)*math.Abs(a.Step)))
		p.Start, p.Increment = math.Float64bits(a.Start), math.Float64bits(a.Step)
	}
	j.dispatch(p, groupsOf(p.Count, threads))
}

func runUniform(j *job) { j.uniform(&j.Out[0], j.Args.Uniform()) }

// uniform fills a dense array of any float or integer type with what the CPU would draw.
func (j *job) uniform(out *op.Array, a *op.UniformArgs) {
	low, high, err := cpu.UniformBounds(out.DType, a)
	if j.err == nil {
		j.err = err
	}
	if j.err != nil {
		return
	}
	p := &shader.Uniform{Threads: threads, Type: out.DType, Dst: shader.Write(out), Seed: a.Key.Seed, Stream: a.Key.Stream, Count: out.Len()}
	if op.Floats.Has(out.DType) {
		p.Start, p.Width = math.Float64bits(a.Low), math.Float64bits(a.High-a.Low)
		p.Least, p.Greatest = math.Float64bits(low), math.Float64bits(high)
	} else {
		p.Start, p.Width = uint64(int64(low)), uint64(int64(high)-int64(low))
		p.Rejected = -p.Width % p.Width
	}
	j.dispatch(p, quadGroups(p.Count))
}

func runPermutation(j *job) {
	out := &j.Out[0]
	keys, sorted := j.temp(op.Float64, out.Len()), j.temp(op.Float64, out.Len())
	j.uniform(&keys, &op.UniformArgs{High: 1, Key: j.Args.Uniform().Key})
	l := linesOf(&keys, out, 1, true)
	j.sort(&l, l.length, &shader.Sort{Wide: true, Values: shader.Write(&sorted), Positions: shader.Write(out)})
}

var normalLayers = func() []shader.NormalLayer {
	widths, densities := cpu.Ziggurat()
	layers := make([]shader.NormalLayer, len(widths))
	for i, width := range widths[:len(widths)-1] {
		layers[i] = shader.NormalLayer{Width: math.Float64bits(width), Drop: uint64((densities[i+1] - densities[i]) / densities[i+1] * 0x1p64)}
	}
	return layers
}()

func runNormal(j *job) {
	const farthest = 16 // deviations; no draw gets there
	out, a := &j.Out[0], j.Args.Normal()
	if j.refuseUnlessFinite(max(math.Abs(a.Mean), farthest*a.Std)); out.DType == op.Float64 {
		j.refuse()
	}
	j.dispatch(&shader.Normal{
		Threads: threads, Type: out.DType,
		Dst: shader.Write(out), Seed: a.Key.Seed, Stream: a.Key.Stream,
		Mean: math.Float64bits(a.Mean), Deviation: math.Float64bits(a.Std), Count: out.Len(), Layers: normalLayers,
	}, quadGroups(out.Len()))
}
