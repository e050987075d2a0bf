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
	totals, stretch := operand{t.in[2].data(), computeType(r.dtype)}, to-from
	switch {
	case r.dtype == op.Float64 && combiner == op.Add:
		stretch = rowsInOrder
	case combiner == op.Add || combiner == op.Mul:
		totals.dtype = widest(r.dtype)
	}
	pace := pacer{host: j.Host}
	for at := from; at < to; at += stretch {
		var c cursor
		for c.start(&r.reduced, at, min(at+stretch, to)); c.nextRun(4 * ceilDiv(chunkWork/4, len(partials))); {
			rows := tile{starts.at(c.offsets[0]), c.cols, len(partials), r.reduced.axes[0].steps[0], starts.step}
			if c.pos == at && combiner == op.Add {
				clear(slice[uint64](totals.data, len(partials)))
			} else if c.pos == at {
				j.combineRow(t, totals, &tile{rows.operand, 1, rows.cols, 0, rows.step}, true)
				if rows.rows--; rows.rows > 0 {
					rows.operand = rows.at(rows.rowStep)
				}
			}
			if rows.rows > 0 && !j.combineInPlace(totals, &rows) {
				for i := range rows.rows {
					j.combineRow(t, totals, &tile{rows.at(i * rows.rowStep), 1, rows.cols, 0, rows.step}, false)
				}
			}
			if err := pace.did(c.cols * len(partials)); err != nil {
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

// joins says how float32 rows join totals in float64.
var joins = [op.NumCodes]vec.Join{op.Sum: vec.AddTerms, op.Mean: vec.AddTerms, op.Norm: vec.AddSquares, op.Prod: vec.MultiplyTerms}

// combineInPlace joins rows that need no loading to the totals, and reports whether it could.
func (j *job) combineInPlace(totals operand, src *tile) bool {
	n, span := src.cols, (src.rows-1)*src.rowStep+src.cols
	switch {
	case src.step != 1:
		return false
	case src.dtype == op.Float32 && totals.dtype == op.Float64:
		vec.JoinRows(joins[j.Op], slice[float64](totals.data, n), slice[float32](src.data, span), src.rowStep, src.rows)
	case isHalf(src.dtype) && (j.Op == op.Sum || j.Op == op.Mean):
		formatOf(src.dtype).AddRows(slice[float64](totals.data, n), slice[uint16](src.data, span), src.rowStep, src.rows)
	case src.dtype == totals.dtype && j.Op != op.Norm:
		combine := loops[src.dtype][combiners[j.Op]]
		for i := range src.rows {
			combine(block{totals.data, totals.data, src.at(i * src.rowStep).data, n}, args{})
		}
	default:
		return false
	}
	return true
}

// combineRow joins a row to the totals, or starts them with it.
func (j *job) combineRow(t thread, totals operand, src *tile, isFirst bool) {
	n, row, dtype := src.cols, t.load(t.in[0].data(), src), computeType(src.dtype)
	combiner, widened := combiners[j.Op], dtype == op.Float32 && totals.dtype == op.Float64
	switch {
	case isFirst:
		casts[dtype][totals.dtype](totals.data, row, n)
	case widened:
		vec.JoinRows(joins[j.Op], slice[float64](totals.data, n), slice[float32](row, n), 0, 1)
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
