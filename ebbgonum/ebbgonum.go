// Package ebbgonum shares memory between tensors and Gonum's matrices, with no copy. It is the only
// package of ebb that links Gonum, and it changes none of Gonum's settings.
package ebbgonum

import (
	"fmt"
	"io/fs"
	"slices"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
)

// Borrow returns a Float64 tensor on the memory of m, as [ebb.Borrow] does for a slice: writes to
// either show in the other. m may be a slice of a larger matrix. The tensor is on the CPU, whatever
// the device of s.
func Borrow(s ebb.Scope, m *mat.Dense) ebb.Tensor {
	const name = "ebbgonum.Borrow"
	if m == nil {
		return s.Fail(name, fmt.Errorf("%w: the matrix is nil", fs.ErrInvalid))
	}
	raw := m.RawMatrix()
	return s.Formula(name, func(s ebb.Scope) ebb.Tensor {
		if raw.Rows == 0 || raw.Cols == 0 {
			return ebb.Borrow(s, []float64{}, raw.Rows, raw.Cols)
		}
		memory := ebb.Borrow(s, raw.Data[:(raw.Rows-1)*raw.Stride+raw.Cols], -1)
		layout := op.Layout{Rank: 2, Shape: [op.MaxRank]int{raw.Rows, raw.Cols}, Strides: [op.MaxRank]int{raw.Stride, 1}}
		return ebb.Internal(op.Key{}).View(s, name, memory, layout)
	})
}

// With lends f a dense Float64 tensor as a matrix, to read or write, as [ebb.With] lends a slice. A
// vector is one column. f must not keep the matrix or a view of it. Once f returns, the matrix is empty.
func With(t ebb.Tensor, f func(*mat.Dense)) error {
	if f == nil {
		return fmt.Errorf("ebbgonum.With: %w: the function is nil", fs.ErrInvalid)
	}
	shape := append(t.Shape(), 1)
	if t.DType() != 0 && len(shape) != 2 && len(shape) != 3 {
		return fmt.Errorf("ebbgonum.With: %w: the tensor is %v, and must be a vector or a matrix", ebb.ErrShape, t.Shape())
	}
	return ebb.With(t, func(data []float64) {
		var m mat.Dense
		defer func() { m = mat.Dense{} }()
		if len(data) > 0 {
			m.SetRawMatrix(blas64.General{Rows: shape[0], Cols: shape[1], Stride: shape[1], Data: slices.Clip(data)})
		}
		f(&m)
	})
}
