package cpu

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ebbml/ebb/internal/op"
)

// These tests compare kernels with naive indexing on seeded random layouts.

func TestFillAndCopy(t *testing.T) {
	forRandomCases(t, 60, []op.Code{op.Fill, op.Copy}, func(t *testing.T, r *rand.Rand, code op.Code, d op.DType) {
		shape := randomShape(r, 0)
		out := scattered(r, d, false, shape...)
		if code == op.Fill {
			c := prepare(t, code, op.Scalar(float64(r.IntN(3))*1.25), &out)
			expect(t, c, c.run(t), slices.Repeat([]float64{c.Args.Scalar()}, out.Len()), 0)
			return
		}
		from := d
		if r.IntN(2) == 0 {
			from = typesOf(code)[r.IntN(len(typesOf(code)))]
		}
		in := scattered(r, from, true, shape...).randomize(r)
		c := prepare(t, code, op.Args{}, &out, in)
		expect(t, c, c.run(t), in.values(), 0)
	})
}

func elementwiseInputs(code op.Code, d op.DType, input func(op.DType) tensor) []tensor {
	switch {
	case code == op.Where:
		return []tensor{input(op.Bool), input(d), input(d)}
	case code >= op.Add:
		return []tensor{input(d), input(d)}
	}
	return []tensor{input(d)}
}

// An element's result must be that of its values alone, in a call of their own.
func TestElementwiseIgnoresLayout(t *testing.T) {
	forRandomCases(t, 4, codesFrom(op.Neg, op.Where), func(t *testing.T, r *rand.Rand, code op.Code, d op.DType) {
		shape, args := randomShape(r, 0), numbers{first: float64(r.IntN(6) - 2), second: 3}.of(code)
		in := elementwiseInputs(code, d, func(d op.DType) tensor { return scattered(r, d, true, shape...).randomize(r) })
		c := prepare(t, code, args, nil, in...)
		got := c.run(t)
		single := prepare(t, code, args, nil, elementwiseInputs(code, d, func(d op.DType) tensor { return dense(d) })...)
		want := make([]float64, got.Len())
		for i := range want {
			for k := range in {
				single.In[k].Data = in[k].address(i)
			}
			single.host.clean = true
			if err := single.try(); err != nil {
				t.Fatal(err)
			}
			want[i] = read(got.DType, single.Out[0].Data)
		}
		expect(t, c, got, want, 0)
	})
}

func sumOf(x []float64, f func(float64) float64) (sum float64) {
	for _, v := range x {
		sum += f(v)
	}
	return sum
}

func naiveReduce(code op.Code, x []float64, correction float64) float64 {
	n, sum := float64(len(x)), sumOf(x, func(v float64) float64 { return v })
	switch code {
	case op.Sum:
		return sum
	case op.Mean:
		return sum / n
	case op.Prod:
		result := 1.0
		for _, v := range x {
			result *= v
		}
		return result
	case op.Max, op.PeakLogit:
		return slices.Max(x)
	case op.Min:
		return slices.Min(x)
	case op.Var:
		return sumOf(x, func(v float64) float64 { return (v - sum/n) * (v - sum/n) }) / max(n-correction, 0)
	case op.Std:
		return math.Sqrt(naiveReduce(op.Var, x, correction))
	case op.Norm:
		return math.Sqrt(sumOf(x, func(v float64) float64 { return v * v }))
	case op.LogSumExp:
		return math.Log(sumOf(x, math.Exp))
	case op.Any:
		return float64(bit(sum > 0))
	case op.All:
		return float64(bit(sum == n))
	case op.ArgMax:
		return float64(slices.Index(x, slices.Max(x)))
	}
	return float64(slices.Index(x, slices.Min(x)))
}

// lineUp returns the row-major positions that differ only in the given axes.
func lineUp(shape []int, axes op.AxisSet) [][]int {
	kept := slices.Clone(shape)
	for axis := range kept {
		if axes.Has(axis) {
			kept[axis] = 1
		}
	}
	whole, outer := describe(op.Bool, shape...), describe(op.Bool, kept...)
	lines := make([][]int, outer.Len())
	for i := range whole.Len() {
		at := unravel(i, shape)
		for axis := range shape {
			at[axis] %= kept[axis]
		}
		lines[ravel(at, kept)] = append(lines[ravel(at, kept)], i)
	}
	return lines
}

func valuesAt(values []float64, positions []int) (picked []float64) {
	for _, i := range positions {
		picked = append(picked, values[i])
	}
	return picked
}

func TestReductions(t *testing.T) {
	forRandomCases(t, 24, codesFrom(op.Sum, op.ArgMin), func(t *testing.T, r *rand.Rand, code op.Code, d op.DType) {
		shape := randomShape(r, 0)
		args := op.ReduceArgs{Axes: op.AxisSet(r.IntN(1 << len(shape))), Correction: float64(r.IntN(2))}
		if slices.Contains(shape, 0) && (code == op.Max || code == op.Min || code == op.PeakLogit || code.Spec().PositionBound != nil) {
			return
		}
		in := scattered(r, d, true, shape...).randomize(r)
		if code == op.Prod {
			in.fill(func(int) float64 { return float64(r.IntN(2)*2 - 1) })
			in.fill(func(i int) float64 { return read(d, in.address(i)) * float64(1+bit(i < 3)) })
			if d == op.Uint8 || in.Repeats() {
				in.fill(func(int) float64 { return 1 })
			}
		}
		var want []float64
		values := in.values()
		for _, line := range lineUp(shape, args.Axes) {
			want = append(want, naiveReduce(code, valuesAt(values, line), args.Correction))
		}
		c := prepare(t, code, op.Pack(args), nil, in)
		expect(t, c, c.run(t), want, 8)
	})
}

func naiveLine(c *trial, x []float64) []float64 {
	y, total := make([]float64, len(x)), 0.0
	normalizer, mean, variance := naiveReduce(op.LogSumExp, x, 0), naiveReduce(op.Mean, x, 0), naiveReduce(op.Var, x, 0)
	for i, v := range x {
		switch total += v; c.Op {
		case op.CumSum:
			y[i] = total
		case op.Softmax:
			y[i] = math.Exp(v - normalizer)
		case op.LogSoftmax:
			y[i] = v - normalizer
		case op.Flip:
			y[i] = x[len(x)-1-i]
		case op.LayerNorm:
			if y[i] = (v - mean) / math.Sqrt(variance+c.Args.Norm().Epsilon); len(c.In) > 1 {
				y[i] *= read(c.In[1].DType, c.inputs[1].address(i))
			}
			if len(c.In) > 2 {
				y[i] += read(c.In[2].DType, c.inputs[2].address(i))
			}
		}
	}
	return y
}

func TestAlongAnAxis(t *testing.T) {
	codes := []op.Code{op.CumSum, op.Softmax, op.LogSoftmax, op.Flip, op.LayerNorm}
	forRandomCases(t, 24, codes, func(t *testing.T, r *rand.Rand, code op.Code, d op.DType) {
		shape := randomShape(r, int(bit(code == op.LayerNorm)))
		axis := r.IntN(max(len(shape), 1))
		in := []tensor{scattered(r, d, true, shape...).randomize(r)}
		if code == op.LayerNorm {
			axis = len(shape) - 1
			for range r.IntN(3) {
				in = append(in, scattered(r, d, true, shape[axis]).randomize(r))
			}
		}
		c := prepare(t, code, numbers{axis: axis, first: 0.01}.of(code), nil, in...)
		values, want := in[0].values(), make([]float64, in[0].Len())
		for _, line := range lineUp(shape, 1<<axis) {
			for i, v := range naiveLine(c, valuesAt(values, line)) {
				want[line[i]] = v
			}
		}
		expect(t, c, c.run(t), want, 8)
	})
}

func TestSortAndTopK(t *testing.T) {
	forRandomCases(t, 30, []op.Code{op.Sort, op.TopK}, func(t *testing.T, r *rand.Rand, code op.Code, d op.DType) {
		shape := randomShape(r, 0)
		in := scattered(r, d, true, shape...).randomize(r)
		if specials := []float64{nan, -nan, inf, -inf, 0, math.Copysign(0, -1)}; op.Floats.Has(d) && in.Len() > 0 {
			for range r.IntN(20) {
				write(d, in.address(r.IntN(in.Len())), specials[r.IntN(len(specials))])
			}
		}
		args := op.SortArgs{Axis: r.IntN(max(len(shape), 1)), Descending: r.IntN(2) == 0, Count: 1}
		if len(shape) > 0 {
			args.Count = min(1+r.IntN(1+shape[args.Axis]>>r.IntN(8)), shape[args.Axis])
		}
		c := prepare(t, code, op.Pack(args), nil, in)
		got := c.run(t)
		values, want, wantAt := in.values(), make([]float64, got.Len()), make([]float64, got.Len())
		outLines := lineUp(got.Dims(), 1<<args.Axis)
		for n, line := range lineUp(shape, 1<<args.Axis) {
			x, order := valuesAt(values, line), r.Perm(len(line))
			slices.SortFunc(order, func(a, b int) int {
				descending := cmp.Compare(-x[a], -x[b]) // puts NaN first
				if !args.Descending {
					descending = -descending
				}
				return cmp.Or(descending, a-b)
			})
			for i, at := range outLines[n] {
				want[at], wantAt[at] = x[order[i]], float64(order[i])
			}
		}
		expect(t, c, got, want, 0)
		expect(t, c, c.outputs[1], wantAt, 0)
	})
}

func TestTriangles(t *testing.T) {
	forRandomCases(t, 16, []op.Code{op.Triu, op.Tril}, func(t *testing.T, r *rand.Rand, code op.Code, d op.DType) {
		shape, k := randomShape(r, 2), (r.IntN(9)-4)<<r.IntN(8)
		in := scattered(r, d, true, shape...).randomize(r)
		want := in.values()
		for i := range want {
			at := unravel(i, shape)
			if diagonal := at[len(shape)-1] - at[len(shape)-2]; code == op.Triu && diagonal < k || code == op.Tril && diagonal > k {
				want[i] = 0
			}
		}
		c := prepare(t, code, op.Pack(op.TriangleArgs{Diagonal: k}), nil, in)
		expect(t, c, c.run(t), want, 0)
	})
}

func TestIndexing(t *testing.T) {
	forRandomCases(t, 24, codesFrom(op.Take, op.ScatterAdd), func(t *testing.T, r *rand.Rand, code op.Code, d op.DType) {
		shape := randomShape(r, 1)
		axis := r.IntN(len(shape))
		count := r.IntN(min(shape[axis]*3, shape[axis]+20) + 1)
		picked := slices.Replace(slices.Clone(shape), axis, axis+1, count)
		indexShape := picked
		if code == op.Take {
			indexShape = [][]int{{count}, {}, {count / 2, 2}}[r.IntN(3)]
			if shape[axis] == 0 || len(shape) == op.MaxRank {
				indexShape = []int{count}
			}
		}
		in := []tensor{
			scattered(r, d, true, shape...).randomize(r),
			scattered(r, op.Int32+op.DType(r.IntN(2)), true, indexShape...).fill(func(int) float64 { return float64(r.IntN(shape[axis])) }),
		}
		if code >= op.Scatter {
			in = append(in, scattered(r, d, true, picked...).randomize(r))
		}
		c := prepare(t, code, op.Along(axis), nil, in...)
		table, positions := in[0].values(), in[1].values()
		if code == op.Take {
			picked[axis] = len(positions)
		}
		place := func(i int) int {
			at := unravel(i, picked)
			if code == op.Take {
				i = at[axis]
			}
			at[axis] = int(positions[i])
			return ravel(at, shape)
		}
		if code < op.Scatter {
			want := make([]float64, c.Out[0].Len())
			for i := range want {
				want[i] = table[place(i)]
			}
			expect(t, c, c.run(t), want, 0)
			return
		}
		for i, v := range in[2].values() {
			if code == op.ScatterAdd {
				v = rounded(computeType(d), v+table[place(i)])
			}
			table[place(i)] = v
		}
		expect(t, c, c.run(t), table, 0)
	})
}
