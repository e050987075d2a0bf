package ebb

import (
	"errors"
	"fmt"

	"github.com/ebbml/ebb/internal/op"
)

// A PackedMatrix is a matrix in the order in which products read it, which is the same on every processor.
type PackedMatrix struct {
	Panels     Tensor // owned and released like any other tensor
	Rows, Cols int
}

// PackMatrix copies a matrix [in, out] of Float32, Int8 or Uint8 for [Scope.PackedMatMul] or
// [Scope.IntegerMatMul]. The copy has the size of w, with its columns rounded up to a multiple of 16.
func (s Scope) PackMatrix(w Tensor) PackedMatrix {
	return PackedMatrix{s.apply(op.PackMatrix, op.Args{}, w), w.Dim(0), w.Dim(1)}
}

// UnpackMatrix returns the matrix that was packed.
func (s Scope) UnpackMatrix(w PackedMatrix) Tensor {
	return s.Formula("UnpackMatrix", func(s Scope) Tensor {
		a, err := w.Panels.array()
		if err != nil {
			return s.Share(w.Panels)
		}
		if want, err := op.PackedLayout(a.DType, w.Rows, w.Cols); err != nil || !a.SameShape(&want) {
			return s.Fail("UnpackMatrix", op.Errorf(ErrShape, "the panels are not what PackMatrix makes of %d rows and %d columns", w.Rows, w.Cols), w.Panels)
		}
		padded := a.Shape[0] * op.PanelCols
		if a.DType == op.Float32 {
			return s.Slice(s.Reshape(s.SwapAxes(w.Panels, 0, 1), w.Rows, padded), 1, 0, w.Cols)
		}
		steps := a.Shape[1] - 1
		columns := s.Reshape(s.SwapAxes(s.Slice(w.Panels, 1, 0, steps), 1, 2), padded, 4*steps)
		if a.DType == op.Uint8 {
			columns = s.Xor(columns, s.Full(Uint8, 0x80))
		}
		return s.Transpose(s.Slice(s.Slice(columns, 0, 0, w.Cols), 1, 0, w.Rows))
	})
}

// PackedMatMul is [Scope.MatMul] of x [..., in] by a packed Float32 matrix, plus a bias [out] unless
// that is the zero Tensor. MatMul rearranges its right side at every call, so this is faster where one
// matrix serves many products, most of all for few rows. On the CPU, a row of the result does not
// depend on the other rows of x. On a GPU, its last bits can depend on how many there are.
func (s Scope) PackedMatMul(x Tensor, w PackedMatrix, bias Tensor) Tensor {
	args := op.PackedArgs{Rows: w.Rows, Cols: w.Cols}
	if bias == (Tensor{}) {
		return s.applyDense(op.PackedMatMul, args, x, w.Panels)
	}
	args.Input[op.Bias] = 2
	return s.applyDense(op.PackedMatMul, args, x, w.Panels, bias)
}

// IntegerOptions say what the bytes of [Scope.IntegerMatMul] stand for: (byte - zero)·scale. Each
// tensor may be the zero Tensor, a single value or a vector.
type IntegerOptions struct {
	// XScale is Float32, and XZero has the type of the bytes. A vector has a value for each row of x.
	XScale, XZero Tensor
	// WScale and Bias are Float32, and WZero has the type of the matrix. A vector has a value for each column.
	WScale, WZero, Bias Tensor
	// WholeTensor rounds a Float32 x by its own least and greatest values, as ONNX's
	// DynamicQuantizeLinear does. Otherwise each row has its own, and does not depend on the others.
	WholeTensor bool
}

// IntegerMatMul multiplies x [..., in] by a packed Int8 or Uint8 matrix, in exact integer arithmetic.
// The result is (x - XZero)·(w - WZero), as Int32. With WScale, it is scaled to Float32 and gains
// the Bias, and in may be at most 33,025.
//
// x is Int8, Uint8 or Float32. Floats are rounded to bytes first, by XScale and XZero, or without
// those to 256 levels that span their range and 0. Their gradient ignores that rounding.
func (s Scope) IntegerMatMul(x Tensor, w PackedMatrix, opts IntegerOptions) Tensor {
	args := op.PackedArgs{Rows: w.Rows, Cols: w.Cols, WholeTensor: opts.WholeTensor}
	ins := append(make([]Tensor, 0, 2+op.NumFactors), x, w.Panels)
	for f, t := range [op.NumFactors]Tensor{opts.XScale, opts.XZero, opts.WScale, opts.WZero, opts.Bias} {
		if t != (Tensor{}) {
			args.Input[f], ins = uint8(len(ins)), append(ins, t)
		}
	}
	return s.applyDense(op.IntegerMatMul, args, ins...)
}

// applyDense is apply for an operation that takes only dense operands. It may change ins.
func (s Scope) applyDense(code op.Code, args op.PackedArgs, ins ...Tensor) Tensor {
	for i, t := range ins {
		if !t.IsDense() && t.Err() == nil {
			return s.Formula(code.String(), func(s Scope) Tensor {
				for j := i; j < len(ins); j++ {
					ins[j] = s.Contiguous(ins[j])
				}
				return s.apply(code, op.Pack(args), ins...)
			})
		}
	}
	return s.apply(code, op.Pack(args), ins...)
}

func packMatrixGradient(x *step, _ int) Tensor {
	return x.UnpackMatrix(PackedMatrix{x.g, x.shape(0)[0], x.shape(0)[1]})
}

func packedMatMulGradient(x *step, i int) Tensor {
	args := x.args.Packed()
	switch {
	case i == 0:
		return x.throughPanels()
	case i == 1:
		rows := x.g.Len() / max(args.Cols, 1)
		if args.Cols == 0 {
			return x.Zeros(Float32, x.shape(1)...)
		}
		return x.PackMatrix(x.MatMul(x.Transpose(x.Reshape(x.in(0), rows, args.Rows)), x.Reshape(x.g, rows, args.Cols))).Panels
	case i != int(args.Input[op.Bias]):
		return x.Fail("IntegerMatMul", fmt.Errorf("%w: the scales have no gradient", errors.ErrUnsupported))
	case x.in(i).Len() == 1:
		return x.Reshape(x.Sum(x.g), x.shape(i)...)
	}
	return x.g
}

// throughPanels returns g·wᵀ. It unpacks a few columns at a time, since w can be most of a model.
func (x *step) throughPanels() Tensor {
	const values = 1 << 18
	args, panels := x.args.Packed(), x.value(&x.operands[1])
	var factors [op.NumFactors]Tensor
	for _, f := range [...]op.Factor{op.WScale, op.WZero} {
		if at := args.Input[f]; at != 0 {
			factors[f] = x.BroadcastTo(x.Reshape(x.Cast(x.in(int(at)), Float32), -1), args.Cols)
		}
	}
	return x.sumOfParts(args.Cols, op.PanelCols*(1+values/op.PanelCols/max(args.Rows, 1)), func(s Scope, from, end int) Tensor {
		part := s.Slice(panels, 0, from/op.PanelCols, (end+op.PanelCols-1)/op.PanelCols)
		w, g := s.Cast(s.UnpackMatrix(PackedMatrix{part, args.Rows, end - from}), Float32), s.Slice(x.g, -1, from, end)
		if zero := factors[op.WZero]; zero != (Tensor{}) {
			w = s.Sub(w, s.Slice(zero, 0, from, end))
		}
		if scale := factors[op.WScale]; scale != (Tensor{}) {
			g = s.Mul(g, s.Slice(scale, 0, from, end))
		}
		return s.MatMul(g, s.Transpose(w))
	})
}
