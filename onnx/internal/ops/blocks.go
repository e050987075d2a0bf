package ops

import (
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// A blockLayout is one of GGUF's block formats.
type blockLayout struct {
	values, bytes int
	decode        func(b blockReader) ebb.Tensor
}

func nativeLayout(f ebb.BlockFormat) blockLayout {
	return blockLayout{f.Len(), f.Size(), func(b blockReader) ebb.Tensor { return b.DecodeBlocks(b.blocks, f) }}
}

var (
	nonlinearNibbles = []float32{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
	floatNibbles     = []float32{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}
)

var blockLayouts = map[string]blockLayout{
	"gguf:q4_0": nativeLayout(ebb.Q4_0), "gguf:q5_0": nativeLayout(ebb.Q5_0), "gguf:q8_0": nativeLayout(ebb.Q8_0),
	"gguf:q4_k": nativeLayout(ebb.Q4_K), "gguf:q5_k": nativeLayout(ebb.Q5_K), "gguf:q6_k": nativeLayout(ebb.Q6_K),

	"gguf:q4_1": {32, 20, func(b blockReader) ebb.Tensor { return b.Add(b.Mul(b.half(0), b.codes(4, 20, 4, 16)), b.half(2)) }},
	"gguf:q5_1": {32, 24, func(b blockReader) ebb.Tensor {
		return b.Add(b.Mul(b.half(0), b.Add(b.codes(8, 24, 4, 16), b.Scale(b.codes(4, 8, 1, 1), 16))), b.half(2))
	}},
	"gguf:q8_1": {32, 36, func(b blockReader) ebb.Tensor { return b.Mul(b.half(0), b.numbers(4, 36, ebb.Int8)) }},
	"gguf:q8_k": {256, 292, func(b blockReader) ebb.Tensor {
		return b.Mul(b.numbers(0, 4, ebb.Float32), b.numbers(4, 260, ebb.Int8))
	}},
	"gguf:q2_k": {256, 84, func(b blockReader) ebb.Tensor {
		both := b.Chunk(b.codes(0, 16, 4, 16), 1, 2)
		return b.Sub(b.Mul(b.Scope.Repeat(b.Mul(b.half(80), both[0]), 1, 16), b.codes(16, 80, 2, 32)), b.Scope.Repeat(b.Mul(b.half(82), both[1]), 1, 16))
	}},
	"gguf:q3_k": {256, 110, func(b blockReader) ebb.Tensor {
		scales := b.AddScalar(b.Add(b.codes(96, 104, 4, 8), b.Scale(b.codes(104, 108, 2, 4), 16)), -32)
		return b.Mul(b.Scope.Repeat(b.Mul(b.half(108), scales), 1, 16), b.AddScalar(b.Add(b.codes(32, 96, 2, 32), b.Scale(b.codes(0, 32, 1, 32), 4)), -4))
	}},
	"gguf:iq4_nl": {32, 18, func(b blockReader) ebb.Tensor {
		return b.Mul(b.half(0), b.lookUp(nonlinearNibbles, b.codes(2, 18, 4, 16)))
	}},
	"gguf:iq4_xs": {256, 136, func(b blockReader) ebb.Tensor {
		scales := b.AddScalar(b.Add(b.codes(4, 8, 4, 1), b.Scale(b.codes(2, 4, 2, 1), 16)), -32)
		return b.Mul(b.Scope.Repeat(b.Mul(b.half(0), scales), 1, 32), b.lookUp(nonlinearNibbles, b.codes(8, 136, 4, 16)))
	}},
	"gguf:mxfp4": {32, 17, func(b blockReader) ebb.Tensor {
		// Half of the scale fits a float32 even where the scale does not.
		halves := make([]float32, 256)
		for e := range halves {
			halves[e] = float32(math.Ldexp(1, e-128))
		}
		return b.Mul(b.lookUp(halves, b.numbers(0, 1, ebb.Uint8)), b.Scale(b.lookUp(floatNibbles, b.codes(1, 17, 4, 16)), 2))
	}},
	"gguf:tq2_0": {256, 66, func(b blockReader) ebb.Tensor { return b.Mul(b.half(64), b.AddScalar(b.codes(0, 64, 2, 32), -1)) }},
	"gguf:q2_0":  {64, 18, func(b blockReader) ebb.Tensor { return b.Mul(b.half(0), b.AddScalar(b.codes(2, 18, 2, 1), -1)) }},
	"gguf:q1_0": {128, 18, func(b blockReader) ebb.Tensor {
		return b.Mul(b.half(0), b.lookUp([]float32{-1, 1}, b.codes(2, 18, 1, 1)))
	}},
}

// A blockReader reads a field, which lies between two bytes of each block, as a row of float32 for each block.
type blockReader struct {
	*graph.Call
	blocks ebb.Tensor
}

func (b blockReader) numbers(from, to int, dt ebb.DType) ebb.Tensor {
	return b.Cast(b.Reshape(reinterpret(b.Call, b.Slice(b.blocks, 1, from, to), dt), b.blocks.Dim(0), -1), ebb.Float32)
}

func (b blockReader) half(at int) ebb.Tensor { return b.numbers(at, at+2, ebb.Float16) }

// codes reads the lowest bits of each of a run of bytes, then their next bits, and so on, and then the next run.
func (b blockReader) codes(from, to, bits, run int) ebb.Tensor {
	count, radix := b.blocks.Dim(0), math.Ldexp(1, bits)
	runs := b.Reshape(b.Slice(b.blocks, 1, from, to), count, -1, 1, run)
	digits := b.Mod(b.FloorDiv(runs, b.Unsqueeze(powersOf(b.Call, ebb.Uint8, radix, 8/bits), 1)), b.Full(ebb.Uint8, radix))
	return b.Cast(b.Reshape(digits, count, -1), ebb.Float32)
}

func (b blockReader) lookUp(values []float32, codes ebb.Tensor) ebb.Tensor {
	return b.Take(ebb.FromSlice(b.Scope, values, -1), 0, b.Cast(codes, ebb.Int32))
}

func buildDequantizePacked(n *graph.Node) graph.Kernel {
	n.Require("format", "shape")
	name, shape, as := n.Text("format", ""), n.Ints("shape"), n.Type("output_dtype", onnxfile.Float32)
	layout, known := blockLayouts[name]
	if !known {
		n.Refuse("with format %.100q", name)
	}
	n.Need(len(shape) > 0 && slices.Min(shape) >= 0 && shape[len(shape)-1]%layout.values == 0, "the rows of %v are not whole blocks", shape)
	n.Need(graph.Carrier(as).IsFloat() && !graph.IsMinifloat(as), "its output_dtype is %v", as)
	return func(c *graph.Call) {
		bytes := c.Tensor(0)
		c.Need(c.Type(0) == onnxfile.Uint8 && bytes.Rank() == 1 && bytes.Len()%layout.bytes == 0, "%v is not blocks of %d bytes", c.In[0], layout.bytes)
		if bytes.Len() > 0 {
			bytes = layout.decode(blockReader{c, c.Reshape(bytes, -1, layout.bytes)})
		}
		c.Set(0, c.Cast(c.Reshape(bytes, shape...), graph.Carrier(as)))
	}
}
