package cpu

import (
	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// combiners holds the elementwise operation that does each of the simple reductions.
var combiners = [op.NumCodes]op.Code{
	op.Sum: op.Add, op.Mean: op.Add, op.Norm: op.Add, op.Prod: op.Mul,
	op.Max: op.Maximum, op.Any: op.Maximum, op.Min: op.Minimum, op.All: op.Minimum,
}

func combines(code op.Code) bool { return combiners[code] != 0 }

// rowsInOrder is how many float64 rows are added before their sums join compensated ones.
const rowsInOrder = 32

// combineRows is foldLines for the simple reductions, a row of outputs at a time.
func (j *job) combineRows(t thread, partials []partial, starts *tile, segment int) error {
	r, combiner := &j.reduction, combiners[j.Op]
	from, to := r.segment(segment)
	totals, stretch := operand{t.in[2].data(), r.dtype}, to-from
	switch {
	case r.dtype == op.Float64 && combiner == op.Add:
		stretch = rowsInOrder
	case combiner == op.Add || combiner == op.Mul:
		totals.dtype = widest(r.dtype)
	}
	pace := pacer{host: j.Host}
	for at := from; at < to; at += stretch {
		var c cursor
		for c.start(&r.reduced, at, min(at+stretch, to)); c.nextRun(1); {
			j.combineRow(t, totals, &tile{starts.at(c.offsets[0]), 1, len(partials), 0, starts.step}, c.pos == at)
			if err := pace.did(len(partials)); err != nil {
				return err
			}
		}
		collectTotals(t, partials, totals, at == from)
	}
	return nil
}

func widest(d op.DType) op.DType {
	if op.Floats.Has(d) {
		return op.Float64
	}
	return op.Int64
}

// combineRow joins a row to the totals, or starts them with it.
func (j *job) combineRow(t thread, totals operand, src *tile, isFirst bool) {
	n, row, dtype := src.cols, t.load(t.in[0].data(), src), computeType(src.dtype)
	combiner, widened := combiners[j.Op], dtype == op.Float32 && totals.dtype == op.Float64
	if isFirst && combiner == op.Add {
		clear(slice[uint64](totals.data, n))
	}
	switch {
	case isFirst && combiner != op.Add:
		casts[dtype][totals.dtype](totals.data, row, n)
	case widened && j.Op == op.Prod:
		vec.MultiplyBy(slice[float64](totals.data, n), slice[float32](row, n))
	case widened && j.Op == op.Norm:
		vec.AccumulateSquares(slice[float64](totals.data, n), slice[float32](row, n))
	case widened:
		vec.Accumulate(slice[float64](totals.data, n), slice[float32](row, n))
	default:
		if terms := t.in[1].data(); j.Op == op.Norm {
			loops[dtype][op.Mul](block{terms, row, row, n}, args{})
			row = terms
		} else if dtype != totals.dtype {
			casts[dtype][totals.dtype](terms, row, n)
			row = terms
		}
		loops[totals.dtype][combiner](block{totals.data, totals.data, row, n}, args{})
	}
}

// collectTotals sets the partials to the totals, or adds those to them.
func collectTotals(t thread, partials []partial, totals operand, isFirst bool) {
	wide, dtype := totals.data, widest(totals.dtype)
	if dtype != totals.dtype {
		wide = t.in[1].data()
		casts[totals.dtype][dtype](wide, totals.data, len(partials))
	}
	switch {
	case dtype == op.Int64:
		for i, v := range slice[int64](wide, len(partials)) {
			partials[i] = partial{i: v}
		}
	case isFirst:
		for i, v := range slice[float64](wide, len(partials)) {
			partials[i] = partial{x: v}
		}
	default:
		for i, v := range slice[float64](wide, len(partials)) {
			partials[i] = mergeSums(partials[i], partial{x: v}, 0, 0)
		}
	}
}
