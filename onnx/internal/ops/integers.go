package ops

import (
	"math"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// This file makes arithmetic exact for the integer types that ride in another.

// wrapAround discards the bits that the carrier of an integer type has and the type lacks.
func wrapAround(c *graph.Call, t ebb.Tensor, as graph.Type) ebb.Tensor {
	if as.Bits() == 8*t.DType().Size() || !graph.IsInteger(as) {
		return t
	}
	low, high := graph.Range(as)
	mask := c.Full(t.DType(), high-low)
	if low == 0 {
		return c.And(t, mask)
	}
	return c.AddScalar(c.And(c.AddScalar(t, -low), mask), low)
}

// returnWrapped is [graph.Call.Return] for a result that may have outgrown its type, or its carrier.
func returnWrapped(c *graph.Call, t ebb.Tensor) {
	if dt := graph.Carrier(c.Type(0)); t.DType() != dt {
		t = c.Cast(t, dt)
	}
	c.Return(wrapAround(c, t, c.Type(0)))
}

// exactInt64 returns a scalar that a float64 could not hold.
func exactInt64(c *graph.Call, v int64) ebb.Tensor { return ebb.FromSlice(c.Scope, []int64{v}) }

// signedOrder maps uint64 values to int64 ones in the same order, and back. It leaves other types alone.
func signedOrder(c *graph.Call, t ebb.Tensor, as graph.Type) ebb.Tensor {
	if as != onnxfile.Uint64 {
		return t
	}
	return c.Xor(t, exactInt64(c, math.MinInt64))
}

// inOrder applies an operation that picks one of two values, such as Maximum, in the order of a type.
func inOrder(c *graph.Call, pick binaryOp, a, b ebb.Tensor, as graph.Type) ebb.Tensor {
	return signedOrder(c, pick(c.Scope, signedOrder(c, a, as), signedOrder(c, b, as)), as)
}

func isNegative(c *graph.Call, t ebb.Tensor) ebb.Tensor { return c.Less(t, c.Zeros(t.DType())) }

// halveUnsigned shifts uint64 values right by one bit.
func halveUnsigned(c *graph.Call, t ebb.Tensor) ebb.Tensor {
	return c.And(c.FloorDiv(t, exactInt64(c, 2)), exactInt64(c, math.MaxInt64))
}

// floorQuotient divides integers, and rounds down.
func floorQuotient(c *graph.Call, a, b ebb.Tensor, as graph.Type) ebb.Tensor {
	if as != onnxfile.Uint64 {
		return c.FloorDiv(a, b)
	}
	// Half of a fits an int64, and twice its quotient is at most 1 too small.
	q := c.Scale(c.Relu(c.FloorDiv(halveUnsigned(c, a), b)), 2)
	isShort := c.GreaterEqual(signedOrder(c, c.Sub(a, c.Mul(q, b)), as), signedOrder(c, b, as))
	return c.Add(q, c.Cast(isShort, ebb.Int64))
}

// truncatedQuotient divides integers, and rounds towards zero.
func truncatedQuotient(c *graph.Call, a, b ebb.Tensor, as graph.Type) ebb.Tensor {
	q := floorQuotient(c, a, b, as)
	if !graph.IsSigned(as) {
		return q
	}
	wentDown := c.And(isNegative(c, c.Xor(a, b)), c.NotEqual(c.Mul(q, b), a))
	return c.Add(q, c.Cast(wentDown, q.DType()))
}

func buildBitShift(n *graph.Node) graph.Kernel {
	n.Require("direction")
	isLeft := n.Choice("direction", "LEFT", "RIGHT") == "LEFT"
	return func(c *graph.Call) {
		as := commonType(c, 0, 1)
		if !graph.IsInteger(as) {
			c.Stop(ebb.ErrDType, "it takes integers, not %v", as)
		}
		x, by := c.Cast(c.Tensor(0), ebb.Int64), c.Cast(c.Tensor(1), ebb.Int64)
		// A negative shift is as good as one by every bit.
		by = c.Clamp(c.MaskedFill(by, isNegative(c, by), 64), 0, 64)
		two := exactInt64(c, 2)
		if isLeft {
			returnWrapped(c, c.Mul(x, c.Pow(two, by)))
			return
		}
		// The first bit goes alone, which clears a uint64's top bit. No divisor may pass 2⁶².
		half := floorQuotient(c, x, two, as)
		rest := c.FloorDiv(half, c.Pow(two, c.Clamp(c.AddScalar(by, -1), 0, 62)))
		rest = c.FloorDiv(rest, c.Clamp(c.AddScalar(by, -62), 1, 2))
		returnWrapped(c, c.Where(c.Equal(by, c.Zeros(ebb.Int64)), x, rest))
	}
}
