package nn

import (
	"errors"
	"fmt"
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
)

// Quantized is a weight held in fewer bits than Float32. It stands for Values·Scale + Offset,
// and takes the place of Weight in a [Linear], an [Embedding] or a [Conv2D]. Training or saving such a block fails with [errors.ErrUnsupported].
type Quantized struct {
	Values ebb.Tensor // Float16, BFloat16 or Int8, in the shape of the weight
	// Format, unless it is 0, says that Values is a Uint8 matrix whose rows are packed in such
	// blocks. A Linear then uses [ebb.Scope.BlockMatMul]. Other arithmetic stays in Float32.
	Format ebb.BlockFormat
	// Scale has a value for each index of the first axis or of the last, and broadcasts to
	// Values. Offset has one for each index of the last. Either may be the zero Tensor.
	Scale, Offset ebb.Tensor
	// Packed, unless it is zero, takes the place of Values in a Linear, which then uses
	// [ebb.Scope.IntegerMatMul]. It is [in, out], and Scale is a vector. See [QuantizePacked].
	// It may also hold exact Float32 values, with no Scale, for [ebb.Scope.PackedMatMul].
	Packed ebb.PackedMatrix
}

var errQuantized = fmt.Errorf("%w: quantized or packed weights cannot be trained or saved; add an adapter with package lora and train that in the model's place, or load the model without WithWeights, or with Float32 weights, and without Frozen", errors.ErrUnsupported)

// A Precision is what a weight is held as: an [ebb.DType] or an [ebb.BlockFormat].
type Precision interface {
	Size() int
	String() string
}

// Quantize rounds the weight of a [Linear] or a [Conv2D] to Float16, to Int8 with a scale for
// each output, or to blocks of Q8_0 or Q4_0. Only a matrix whose rows divide into blocks can
// be packed, so any other weight gets Int8 instead. The result's tensors belong to s.
func Quantize(s ebb.Scope, weight ebb.Tensor, to Precision) *Quantized {
	if to == ebb.Q8_0 || to == ebb.Q4_0 {
		if f := to.(ebb.BlockFormat); weight.Rank() == 2 && weight.Dim(1)%f.Len() == 0 {
			return &Quantized{Values: s.EncodeBlocks(weight, f), Format: f}
		}
		to = ebb.Int8
	}
	if to != ebb.Int8 {
		return halve(s, weight, to)
	}
	q := new(Quantized)
	q.Scale = s.Tidy(func(s ebb.Scope) ebb.Tensor {
		largest := weight
		for axis := weight.Rank() - 1; axis > 0; axis-- {
			largest = s.Unsqueeze(s.Maximum(s.Max(largest, axis), s.Neg(s.Min(largest, axis))), axis)
		}
		return s.Scale(largest, 1.0/math.MaxInt8)
	})
	q.Values = s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Contiguous(s.Cast(s.Round(s.Div(weight, q.Scale)), ebb.Int8)) })
	return q
}

// QuantizePacked is [Quantize] to Int8 for a [Linear] that also rounds each row of its input to
// 8 bits, and multiplies integers. That is several times as fast for many rows, and less exact.
// A weight whose rows are too long for [ebb.Scope.IntegerMatMul] is only rounded.
func QuantizePacked(s ebb.Scope, weight ebb.Tensor) *Quantized {
	q := Quantize(s, weight, ebb.Int8)
	if weight.Rank() != 2 || weight.Dim(1) > op.MaxScaledDepth {
		return q
	}
	defer q.Values.Release()
	defer q.Scale.Release()
	columns := s.Transpose(q.Values)
	defer columns.Release()
	return &Quantized{Packed: s.PackMatrix(columns), Scale: s.Squeeze(q.Scale, 1)}
}

func (q *Quantized) isPacked() bool { return q.Packed.Panels != none }

func (q *Quantized) isBareBlocks() bool { return q.Format != 0 && q.Scale == none && q.Offset == none }

// QuantizeTable is [Quantize] for the table of an [Embedding], which a [Linear] may share.
//
// Int8 has a scale and an offset for each feature, not for each row. A few features of a
// language model are hundreds of times the rest and hardly vary. On the same grid as the
// others, their rounding alone would add several percent to GPT-2's perplexity.
//
// Q4_0 gives Q8_0, since the errors of a table that is also a head go straight into the logits.
func QuantizeTable(s ebb.Scope, table ebb.Tensor, to Precision) *Quantized {
	if to == ebb.Q8_0 || to == ebb.Q4_0 {
		if table.Rank() == 2 && table.Dim(1)%ebb.Q8_0.Len() == 0 {
			return Quantize(s, table, ebb.Q8_0)
		}
		to = ebb.Int8
	}
	if to != ebb.Int8 {
		return halve(s, table, to)
	}
	q := new(Quantized)
	q.Offset = s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Scale(s.Add(s.Min(table, 0), s.Max(table, 0)), 0.5) })
	q.Scale = s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Scale(s.Sub(q.Offset, s.Min(table, 0)), 1.0/math.MaxInt8) })
	if table.Rank() != 2 {
		q.Values = s.Fail("QuantizeTable", fmt.Errorf("%w: a table is [count, width]", ebb.ErrShape), table)
		return q
	}
	// A table can be most of a model, so it is rounded a few rows at a time.
	const elements = 1 << 17
	q.Values = s.Zeros(ebb.Int8, table.Shape()...)
	for from, step := 0, 1+elements/max(table.Dim(1), 1); from < table.Dim(0); from += step {
		end := min(from+step, table.Dim(0))
		if err := s.Do(func(s ebb.Scope) error {
			s.Into(s.Slice(q.Values, 0, from, end), func(s ebb.Scope) ebb.Tensor {
				levels := s.Div(s.Sub(s.Slice(table, 0, from, end), q.Offset), q.Scale)
				// A feature that varies only in its last bits has an inexact offset, and Cast wraps.
				return s.Cast(s.Round(s.Clamp(levels, -math.MaxInt8, math.MaxInt8)), ebb.Int8)
			})
			return nil
		}); err != nil {
			q.Values.Release()
			q.Values = s.Fail("QuantizeTable", err)
			break
		}
	}
	return q
}

func halve(s ebb.Scope, weight ebb.Tensor, to Precision) *Quantized {
	if to != ebb.Float16 {
		return &Quantized{Values: s.Fail("Quantize", fmt.Errorf("%w: weights can be rounded to float16, int8, Q8_0 or Q4_0, not %v", ebb.ErrDType, to), weight)}
	}
	return &Quantized{Values: s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Contiguous(s.Cast(weight, ebb.Float16)) })}
}

// Dense returns the Float32 weight that q stands for.
func (q *Quantized) Dense(s ebb.Scope) ebb.Tensor {
	if q == nil {
		return s.Fail("Quantized", errNilBlock)
	}
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		if q.isPacked() {
			return s.Transpose(q.expand(s, s.UnpackMatrix(q.Packed), q.Scale))
		}
		return q.expand(s, q.Values, q.Scale)
	})
}

func (q *Quantized) expand(s ebb.Scope, values, scale ebb.Tensor) ebb.Tensor {
	var w ebb.Tensor
	if q.Format != 0 {
		w = s.DecodeBlocks(values, q.Format)
	} else {
		w = s.Cast(values, ebb.Float32)
	}
	if scale != none {
		w = s.Mul(w, scale)
	}
	if q.Offset != none {
		w = s.Add(w, q.Offset)
	}
	return w
}

func (q *Quantized) scalesRows() bool { return q.Scale.Rank() > 1 }

// rows returns the rows of the weight that ids name.
func (q *Quantized) rows(s ebb.Scope, ids ebb.Tensor) ebb.Tensor {
	if q.isPacked() {
		return s.Fail("Embedding", fmt.Errorf("%w: a packed weight serves only a Linear; use QuantizeTable", errors.ErrUnsupported), ids)
	}
	scale := q.Scale
	if q.scalesRows() {
		scale = s.Take(scale, 0, ids)
	}
	return q.expand(s, s.Take(q.Values, 0, ids), scale)
}

// multiply returns x·weightᵀ + bias, and never builds the weight. The bias may be the zero Tensor.
func (q *Quantized) multiply(s ebb.Scope, x, bias ebb.Tensor) ebb.Tensor {
	if q.isPacked() && q.Scale == none {
		return s.PackedMatMul(x, q.Packed, bias)
	} else if q.isPacked() {
		return s.IntegerMatMul(x, q.Packed, ebb.IntegerOptions{WScale: q.Scale, Bias: bias})
	}
	var shift ebb.Tensor
	if q.Offset != none {
		shift = s.MatMul(x, s.Unsqueeze(q.Offset, -1))
	}
	if q.Scale != none && !q.scalesRows() {
		x = s.Mul(x, q.Scale)
	}
	var y ebb.Tensor
	if q.Format != 0 {
		y = s.BlockMatMul(x, q.Values, q.Format)
	} else {
		y = s.MixedMatMul(x, s.Transpose(q.Values))
	}
	if q.scalesRows() {
		y = s.Mul(y, s.Squeeze(q.Scale, 1))
	}
	if shift != none {
		y = s.Add(y, shift)
	}
	if bias != none {
		y = s.Add(y, bias)
	}
	return y
}
