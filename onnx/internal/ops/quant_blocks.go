package ops

import (
	"bytes"
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// This file holds ONNX Runtime's operators on weights that pack several levels in a byte, from the low bits up.

// NBits is a MatMulNBits. Its inputs are x, the levels, the scales, the zero points, nothing, and the bias.
type NBits struct {
	K, N, Bits, Block int
	// RoundsInput says that x may be rounded to 8 bits.
	RoundsInput bool
}

// ReadNBits takes a MatMulNBits.
func ReadNBits(n *graph.Node) NBits {
	n.Require("K", "N", "block_size")
	m := NBits{n.Int("K", 0), n.Int("N", 0), readBits(n), n.Int("block_size", 0), n.Int("accuracy_level", 0) == 4}
	n.Need(m.K > 0 && m.N > 0 && max(m.K, m.N, m.Block) <= math.MaxInt32, "its K or N is out of range")
	n.Need(m.Block >= 16 && m.Block&(m.Block-1) == 0, "its block_size, %d, is not a power of two from 16 up", m.Block)
	if n.Int("weight_prepacked", 0) != 0 {
		n.Refuse("with weights that are packed for a GPU")
	} else if n.Input(4) != nil {
		n.Refuse("with g_idx")
	}
	return m
}

func readBits(n *graph.Node) int {
	bits := n.Int("bits", 4)
	if bits != 2 && bits != 4 && bits != 8 {
		n.Refuse("with %d bits", bits)
	}
	return bits
}

// fields returns each group of bits of some bytes, as floats.
func fields(s ebb.Scope, packed ebb.Tensor, bits int) (parts []ebb.Tensor) {
	rest, count := s.Cast(packed, ebb.Float32), float64(int(1)<<bits)
	for range 8/bits - 1 {
		above := s.Floor(s.Scale(rest, 1/count))
		parts, rest = append(parts, s.Sub(rest, s.Scale(above, count))), above
	}
	return append(parts, rest)
}

// unpackBits returns the first n levels along the last axis, as floats.
func unpackBits(c *graph.Call, packed ebb.Tensor, bits, n int) ebb.Tensor {
	c.Need(packed.Rank() > 0 && packed.Dim(-1) == (n*bits+7)/8, "it has bytes of %v for rows of %d values in %d bits", packed.Shape(), n, bits)
	shape := packed.Shape()
	shape[len(shape)-1] *= 8 / bits
	return c.Slice(c.Reshape(c.Stack(-1, fields(c.Scope, packed, bits)...), shape...), -1, 0, n)
}

func (m NBits) blocks() int { return (m.K + m.Block - 1) / m.Block }

// operands returns the levels as [N, blocks, bytes], and the Float32 scales and zero points as [N, blocks, 1].
func (m NBits) operands(c *graph.Call) levels {
	if c.Type(1) != onnxfile.Uint8 {
		c.Stop(ebb.ErrDType, "its weights are %v, not uint8", c.Type(1))
	}
	zero := c.BroadcastTo(c.Full(ebb.Float32, float64(int(1)<<(m.Bits-1))), m.N, m.blocks())
	if c.Has(3) && c.Type(3) == onnxfile.Uint8 {
		zero = unpackBits(c, c.Reshape(c.Tensor(3), m.N, -1), m.Bits, m.blocks())
	} else if c.Has(3) {
		zero = c.Reshape(inType(c, c.Tensor(3), ebb.Float32), m.N, m.blocks())
	}
	scale := c.Reshape(inType(c, c.Tensor(2), ebb.Float32), m.N, m.blocks(), 1)
	return levels{c.Reshape(c.Tensor(1), m.N, m.blocks(), m.Block*m.Bits/8), scale, c.Unsqueeze(zero, 2)}
}

func (m NBits) input(c *graph.Call) ebb.Tensor {
	c.Need(c.Rank(0) > 0 && c.Tensor(0).Dim(-1) == m.K, "its input is %v, and K is %d", c.In[0], m.K)
	return inType(c, c.Tensor(0), ebb.Float32)
}

func (m NBits) finish(c *graph.Call, y ebb.Tensor) {
	if c.Has(5) {
		y = c.Add(y, inType(c, c.Tensor(5), ebb.Float32))
	}
	c.Return(inType(c, y, c.Tensor(0).DType()))
}

// run expands a few rows of the weights at a time. Each group of bits meets its own features of x,
// which spares weaving the levels together.
func (m NBits) run(c *graph.Call) {
	x := m.input(c)
	if c.Tensor(1).Len() == 0 {
		m.finish(c, c.Zeros(ebb.Float32, append(x.Shape()[:x.Rank()-1], m.N)...))
		return
	}
	w, width, each := m.operands(c), m.blocks()*m.Block, 8/m.Bits
	x = c.Pad(x, -1, 0, width-m.K, 0)
	var features []ebb.Tensor
	for i := range each {
		features = append(features, c.Contiguous(c.SliceStep(x, -1, i, width, each)))
	}
	m.finish(c, m.inParts(c, w, -1, func(s ebb.Scope, w levels) (sum ebb.Tensor) {
		for i, field := range fields(s, w.values, m.Bits) {
			weights := s.Reshape(s.Mul(s.Sub(field, w.zero), w.scale), -1, width/each)
			if y := s.MatMul(features[i], s.Transpose(weights)); i == 0 {
				sum = y
			} else {
				sum = s.Add(y, sum)
			}
		}
		return sum
	}))
}

// inParts calls f on a few rows of the weights at a time, so that their floats take little memory.
// It joins the results along an axis.
func (m NBits) inParts(c *graph.Call, w levels, axis int, f func(ebb.Scope, levels) ebb.Tensor) ebb.Tensor {
	const values = 1 << 19
	var parts []ebb.Tensor
	for from, rows := 0, max(values/m.K, 16); from < m.N; from += rows {
		part := c.Tidy(func(s ebb.Scope) ebb.Tensor {
			some := func(t ebb.Tensor) ebb.Tensor { return s.Slice(t, 0, from, min(from+rows, m.N)) }
			return f(s, levels{some(w.values), some(w.scale), some(w.zero)})
		})
		if part.DType() == 0 {
			return part
		}
		parts = append(parts, part)
	}
	return c.Concat(axis, parts...)
}

// Format returns the blocks that hold the same levels, or 0 if there are none.
func (m NBits) Format() ebb.BlockFormat {
	if m.Block < 32 || m.K%m.Block != 0 {
		return 0
	}
	return map[int]ebb.BlockFormat{4: ebb.Q4_0, 8: ebb.Q8_0}[m.Bits]
}

// Peaks is a kernel that gives the largest scale of each row. Blocks hold their scales as fractions
// of that, since Float16 has too small a range.
func (m NBits) Peaks(c *graph.Call) { c.Set(0, m.peaks(c)) }

func (m NBits) peaks(c *graph.Call) ebb.Tensor {
	scales := c.Reshape(inType(c, c.Tensor(2), ebb.Float32), m.N, m.blocks())
	return c.Clamp(c.Max(c.Abs(scales), 1), 0x1p-100, math.Inf(1))
}

// Offsets is a kernel that gives what each block lacks, since its zero level is fixed, as [N, blocks].
func (m NBits) Offsets(c *graph.Call) {
	w := m.operands(c)
	c.Set(0, c.Squeeze(c.Mul(c.AddScalar(c.Neg(w.zero), float64(int(1)<<(m.Bits-1))), w.scale), 2))
}

// Blocks is a kernel that gives the weights in their Format.
func (m NBits) Blocks(c *graph.Call) {
	w, f := m.operands(c), m.Format()
	var halves bytes.Buffer
	_, err := c.Cast(c.Div(w.scale, c.Reshape(m.peaks(c), m.N, 1, 1)), ebb.Float16).WriteTo(&halves)
	c.Check(err)
	w.scale, err = ebb.FromReader(c.Scope, &halves, ebb.Uint8, m.N, m.blocks(), 2)
	c.Check(err)
	c.Set(0, m.inParts(c, w, 0, func(s ebb.Scope, w levels) ebb.Tensor {
		rows := w.values.Dim(0)
		values := s.Reshape(w.values, rows, m.K/f.Len(), f.Size()-2)
		if f == ebb.Q8_0 {
			values = s.Xor(values, s.Full(ebb.Uint8, 0x80))
		} else {
			// Q4_0 has the first 16 levels in the low bits, and the others in the high ones.
			first, second := fields(s, s.Slice(values, 2, 0, 8), 4), fields(s, s.Slice(values, 2, 8, 16), 4)
			join := func(i int) ebb.Tensor { return s.Cast(s.Add(s.Scale(second[i], 16), first[i]), ebb.Uint8) }
			values = s.Reshape(s.Stack(-1, join(0), join(1)), values.Shape()...)
		}
		return s.Reshape(s.Concat(2, s.Repeat(w.scale, 1, m.Block/f.Len()), values), rows, -1)
	}))
}

// RunBlocks is the kernel whose inputs 1 to 3 are the Blocks, the Peaks and any Offsets.
func (m NBits) RunBlocks(c *graph.Call) {
	x := m.input(c)
	y := c.Mul(c.BlockMatMul(x, c.Tensor(1), m.Format()), c.Tensor(2))
	if c.Has(3) {
		sums := c.Sum(c.Reshape(x, append(x.Shape()[:x.Rank()-1], m.blocks(), m.Block)...), -1)
		y = c.Add(c.MatMul(sums, c.Transpose(c.Tensor(3))), y)
	}
	m.finish(c, y)
}

func buildGatherBlockQuantized(n *graph.Node) graph.Kernel {
	along, bits := n.Int("gather_axis", 0), readBits(n)
	blocks := Granularity{n.Int("quantize_axis", 1), n.Int("block_size", 128)}
	n.Need(blocks.Block >= 0, "its block_size is negative")
	if blocks.Block == 0 {
		blocks.Block = math.MaxInt32
	}
	return func(c *graph.Call) {
		w, packed := levels{c.Tensor(0), c.Tensor(2), c.Optional(3)}, c.Type(0) == onnxfile.Uint8
		rank, ids := c.Rank(0), inType(c, c.Tensor(1), ebb.Int64)
		axis, g := c.Axis(along, rank), Granularity{c.Axis(blocks.Axis, rank), blocks.Block}
		c.Need(c.Rank(2) == rank && (!packed || axis < rank-1), "it cannot gather along axis %d of %v, with scales of %v", axis, c.In[0], c.In[2])
		// A position that is out of range gives zeros.
		size := float64(w.values.Dim(axis))
		ids = c.Where(c.LessScalar(ids, 0), c.AddScalar(ids, size), ids)
		at := c.Clamp(ids, 0, size-1)
		valid := c.Reshape(c.Equal(at, ids), append(ids.Shape(), slices.Repeat([]int{1}, rank-1-axis)...)...)

		shape, groups := w.values.Shape(), at
		if shape[g.Axis] = w.scale.Dim(g.Axis); packed {
			shape = w.scale.Shape()
		}
		if g.Axis == axis {
			groups = c.FloorDiv(at, c.Full(ebb.Int64, float64(min(g.Block, math.MaxInt32))))
		}
		w.values, w.scale = c.Take(w.values, axis, at), c.Take(c.BroadcastTo(w.scale, shape...), axis, groups)
		if c.Has(3) {
			w.zero = c.Take(w.zero, axis, groups)
		}
		if c.Check(w.scale.Err()); packed {
			if w.values = unpackBits(c, w.values, bits, w.values.Dim(-1)*8/bits); c.Has(3) {
				w.zero = unpackBits(c, w.zero, bits, w.scale.Dim(-1))
			} else {
				w.zero = c.Full(ebb.Float32, float64(int(1)<<(bits-1)))
			}
		}
		if g.Axis == axis {
			g = Granularity{0, 1}
		} else if g.Axis > axis {
			g.Axis += ids.Rank() - 1
		}
		y := g.dequantize(c, w.values, w.scale, w.zero)
		c.SetAs(0, c.Type(2), inType(c, c.Where(valid, y, c.Zeros(ebb.Float32)), c.Tensor(2).DType()))
	}
}
