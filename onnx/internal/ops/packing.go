package ops

import (
	"math"
	"math/bits"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

var packingOps = table{
	"Pack":             buildPack,
	"Unpack":           buildUnpack,
	"DequantizePacked": buildDequantizePacked,
}

// A packing writes each group of codes as the digits of one number, and the bits of those numbers end to end.
type packing struct {
	axis, radix, group int
	width              int // of a group's number, in bits
}

func packingOf(n *graph.Node) packing {
	p := packing{axis: n.Int("axis", -1), radix: n.Int("radix", 0), group: n.Int("group_size", 0)}
	if n.Has("bits") {
		each := n.Int("bits", 0)
		n.Need(each >= 1 && each <= 8 && !n.Has("radix") && !n.Has("group_size"), "its bits are not from 1 to 8, or it has a radix too")
		p.radix, p.group = 1<<each, 1
	}
	n.Need(p.radix >= 2 && p.radix <= 256 && p.group > 0, "its radix is %d, and its group_size %d", p.radix, p.group)
	count := int64(1)
	for range p.group {
		n.Need(count <= math.MaxInt64/int64(p.radix), "a group of %d digits in base %d passes 63 bits", p.group, p.radix)
		count *= int64(p.radix)
	}
	p.width = bits.Len64(uint64(count - 1))
	return p
}

// onRows applies f to the first input as a matrix of integers, with the packed axis last.
func (p packing) onRows(c *graph.Call, words, result graph.Type, f func(rows ebb.Tensor) ebb.Tensor) {
	dt := ebb.Int64
	if max(p.width, words.Bits()) < 31 {
		dt = ebb.Int32
	}
	t := c.SwapAxes(c.Tensor(0), c.Axis(p.axis, c.Rank(0)), -1)
	shape := t.Shape()
	last := len(shape) - 1
	t = healthy(c, f(c.Cast(c.Reshape(t, op.Count(shape[:last]), shape[last]), dt)))
	shape[last] = t.Dim(1)
	c.SetAs(0, result, c.SwapAxes(c.Reshape(c.Cast(t, graph.Carrier(result)), shape...), p.axis, -1))
}

func powersOf(c *graph.Call, dt ebb.DType, radix float64, count int) ebb.Tensor {
	return c.Pow(c.Full(dt, radix), c.Arange(dt, 0, float64(count), 1))
}

// toDigits replaces each element of a matrix with its lowest digits, from the least up.
func toDigits(c *graph.Call, t ebb.Tensor, radix float64, count int) ebb.Tensor {
	if healthy(c, t); count == 1 {
		return t
	}
	digits := c.Mod(c.FloorDiv(c.Unsqueeze(t, 2), powersOf(c, t.DType(), radix, count)), c.Full(t.DType(), radix))
	return c.Reshape(digits, t.Dim(0), t.Dim(1)*count)
}

// fromDigits undoes toDigits. Missing digits are 0.
func fromDigits(c *graph.Call, t ebb.Tensor, radix float64, count int) ebb.Tensor {
	if healthy(c, t); count == 1 {
		return t
	}
	numbers := (t.Dim(1) + count - 1) / count
	t = c.Reshape(c.Pad(t, 1, 0, numbers*count-t.Dim(1), 0), t.Dim(0), numbers, count)
	return c.MatMul(t, powersOf(c, healthy(c, t).DType(), radix, count))
}

// recut reads the bits of each row as numbers of another width.
func recut(c *graph.Call, t ebb.Tensor, from, to int) ebb.Tensor {
	unit := min(from&-from, to&-to) // a common factor
	radix := math.Ldexp(1, unit)
	return healthy(c, fromDigits(c, toDigits(c, t, radix, from/unit), radix, to/unit))
}

func buildPack(n *graph.Node) graph.Kernel {
	p, words := packingOf(n), n.Type("output_type", onnxfile.Uint8)
	n.Need(words == onnxfile.Uint8 || words == onnxfile.Uint32, "its output_type is %v", words)
	return func(c *graph.Call) {
		needWithin(c, "code", c.Tensor(0), 0, p.radix-1)
		p.onRows(c, words, words, func(codes ebb.Tensor) ebb.Tensor {
			return recut(c, fromDigits(c, codes, float64(p.radix), p.group), p.width, words.Bits())
		})
	}
}

func buildUnpack(n *graph.Node) graph.Kernel {
	p := packingOf(n)
	return func(c *graph.Call) {
		words, count := c.Type(0), c.Int(1)
		if words != onnxfile.Uint8 && words != onnxfile.Uint32 {
			c.Stop(ebb.ErrDType, "its words are %v", words)
		}
		p.onRows(c, words, onnxfile.Uint8, func(rows ebb.Tensor) ebb.Tensor {
			groups := math.Ceil(float64(count) / float64(p.group))
			c.Need(count >= 0 && float64(rows.Dim(1)) == math.Ceil(groups*float64(p.width)/float64(words.Bits())),
				"%d words do not hold %d codes", rows.Dim(1), count)
			return c.Slice(toDigits(c, recut(c, rows, words.Bits(), p.width), float64(p.radix), p.group), 1, 0, count)
		})
	}
}
