package weights

import (
	"cmp"
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
)

// partRows is how many rows of a matrix are converted at once, so that a load needs little more
// memory than its result. They make whole panels.
func (c *checkpoint) partRows(columns int) int {
	values := 1 << 16
	if c.onGPU {
		values = 1 << 22 // enough work for a submission
	}
	return op.PanelCols * max(values/op.PanelCols/max(columns, 1), 1)
}

// eachPart calls f for each part of a matrix, in a region of its own.
func (c *checkpoint) eachPart(s ebb.Scope, rows, columns int, f func(s ebb.Scope, start, end int)) (err error) {
	for start, step := 0, c.partRows(columns); start < rows && err == nil; start += step {
		err = s.Do(func(s ebb.Scope) error { f(s, start, min(start+step, rows)); return nil })
	}
	return err
}

// pack turns a layer's Float32 weight into panels if the checkpoint asks for that. Each panel takes the
// place of its rows, so the weight needs no more memory or budget.
func (w Source) pack(l *nn.Linear) {
	c, rows, columns := w.checkpoint, l.Weight.Dim(0), l.Weight.Dim(1)
	if !c.packed || c.err != nil || l.Quantized != nil || rows%op.PanelCols != 0 {
		return
	}
	// Packing only saves time, so it must not make a load fail under a budget that has no room for one part.
	if c.region.Room() < int64(min(rows, c.partRows(columns))*columns*ebb.Float32.Size()) {
		return
	}
	panels := w.Derive(func(s ebb.Scope) ebb.Tensor {
		panels := s.Reshape(l.Weight, rows/op.PanelCols, columns, op.PanelCols)
		c.err = c.eachPart(s, rows, columns, func(s ebb.Scope, start, end int) {
			s.Into(s.Slice(panels, 0, start/op.PanelCols, end/op.PanelCols), func(s ebb.Scope) ebb.Tensor {
				return s.PackMatrix(s.Transpose(s.Slice(l.Weight, 0, start, end))).Panels
			})
		})
		return panels
	})
	l.Weight.Release()
	l.Weight, l.Quantized = ebb.Tensor{}, &nn.Quantized{Packed: ebb.PackedMatrix{Panels: panels, Rows: columns, Cols: rows}}
}

// A rowReader returns some rows of a weight, as Float32.
type rowReader func(s ebb.Scope, start, end int) ebb.Tensor

// rowReader returns nil if the weight can be read only whole.
func (w Source) rowReader(name string, rows, columns int) rowReader {
	f, ok := w.checkpoint.file.(*safetensors.File)
	e := w.entry(name)
	if !ok || e.adapted || !w.take(name, []int{rows, columns}) {
		return nil
	}
	return func(s ebb.Scope, start, end int) ebb.Tensor { return e.decode(s, f.ReadRows(s, e.name, start, end)) }
}

// A rounding is a matrix that has yet to be read and rounded.
type rounding struct {
	read          rowReader
	rows, columns int
	to            nn.Precision
}

// roundInParts gives what rounding the whole matrix would, and never holds that in Float32.
func (w Source) roundInParts(r rounding) *nn.Quantized {
	c, q := w.checkpoint, new(nn.Quantized)
	c.keep(func(s ebb.Scope) []ebb.Tensor {
		// Two rows show the form of the result. A table's grid spans each column, so there they are the
		// extremes of all the rows, and are rounded along with each part.
		sample := s.Zeros(ebb.Float32, 2, r.columns)
		if w.isTable {
			sample, c.err = c.extremes(s, r)
		}
		*q = *w.quantize(s, sample, r.to)
		if q.Values = withRows(s, q.Values, r.rows); !w.isTable {
			q.Scale = withRows(s, q.Scale, r.rows)
		}
		if q.Packed.Panels = withRows(s, q.Packed.Panels, (r.rows+op.PanelCols-1)/op.PanelCols); q.Packed.Cols != 0 {
			q.Packed.Cols = r.rows
		}
		c.err = cmp.Or(c.err, c.eachPart(s, r.rows, r.columns, func(s ebb.Scope, start, end int) {
			if w.isTable {
				part := w.quantize(s, s.Concat(0, sample, r.read(s, start, end)), r.to)
				setRows(s, q.Values, start, s.Slice(part.Values, 0, 2, 2+end-start))
				return
			}
			part := w.quantize(s, r.read(s, start, end), r.to)
			setRows(s, q.Values, start, part.Values)
			setRows(s, q.Scale, start, part.Scale)
			setRows(s, q.Packed.Panels, start/op.PanelCols, part.Packed.Panels)
		}))
		return []ebb.Tensor{q.Values, q.Scale, q.Offset, q.Packed.Panels}
	})
	return q
}

// extremes returns the least value of each column, and then the greatest.
func (c *checkpoint) extremes(s ebb.Scope, r rounding) (ebb.Tensor, error) {
	least, most := s.Full(ebb.Float32, math.Inf(1), r.columns), s.Full(ebb.Float32, math.Inf(-1), r.columns)
	err := c.eachPart(s, r.rows, r.columns, func(s ebb.Scope, start, end int) {
		part := r.read(s, start, end)
		s.Into(least, func(s ebb.Scope) ebb.Tensor { return s.Minimum(least, s.Min(part, 0)) })
		s.Into(most, func(s ebb.Scope) ebb.Tensor { return s.Maximum(most, s.Max(part, 0)) })
	})
	return s.Stack(0, least, most), err
}

// withRows returns zeros like t, with another number of rows. The zero Tensor stays as it is.
func withRows(s ebb.Scope, t ebb.Tensor, rows int) ebb.Tensor {
	if t.Rank() < 1 {
		return t
	}
	return s.Zeros(t.DType(), append([]int{rows}, t.Shape()[1:]...)...)
}

func setRows(s ebb.Scope, whole ebb.Tensor, start int, part ebb.Tensor) {
	if whole != (ebb.Tensor{}) {
		s.Into(s.Slice(whole, 0, start, start+part.Dim(0)), func(s ebb.Scope) ebb.Tensor { return s.Share(part) })
	}
}
