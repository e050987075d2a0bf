package gguf

import (
	"fmt"

	"github.com/ebbml/ebb"
)

// A Type is a way to store a tensor's values. Each row is cut into blocks, of one value or more.
type Type struct {
	Name string
	// DType is what a tensor holds such values as: Uint8 if they are packed in blocks, and
	// 0 if a model cannot have them.
	DType ebb.DType
	// Format is set if products can run on the blocks.
	Format ebb.BlockFormat

	// symmetric is set if the blocks are those of that format, with a minimum after the scale.
	symmetric ebb.BlockFormat

	values, bytes int64 // in a block; 0 if the type is unknown
}

func plain(name string, dt ebb.DType) Type {
	return Type{Name: name, DType: dt, values: 1, bytes: int64(dt.Size())}
}

func packed(f ebb.BlockFormat) Type {
	return Type{Name: f.String(), DType: ebb.Uint8, Format: f, values: int64(f.Len()), bytes: int64(f.Size())}
}

func withMinimum(name string, f ebb.BlockFormat) Type {
	return Type{Name: name, DType: ebb.Uint8, symmetric: f, values: int64(f.Len()), bytes: int64(f.Size()) + 2}
}

func other(name string, values, bytes int64) Type {
	return Type{Name: name, values: values, bytes: bytes}
}

// types has ggml's types by their numbers.
var types = map[uint32]Type{
	0: plain("F32", ebb.Float32), 1: plain("F16", ebb.Float16), 30: plain("BF16", ebb.BFloat16),
	2: packed(ebb.Q4_0), 6: packed(ebb.Q5_0), 8: packed(ebb.Q8_0),
	12: packed(ebb.Q4_K), 13: packed(ebb.Q5_K), 14: packed(ebb.Q6_K),
	3: withMinimum("Q4_1", ebb.Q4_0), 7: withMinimum("Q5_1", ebb.Q5_0),

	9: other("Q8_1", 32, 36), 10: other("Q2_K", 256, 84), 11: other("Q3_K", 256, 110), 15: other("Q8_K", 256, 292),
	16: other("IQ2_XXS", 256, 66), 17: other("IQ2_XS", 256, 74), 18: other("IQ3_XXS", 256, 98),
	19: other("IQ1_S", 256, 50), 20: other("IQ4_NL", 32, 18), 21: other("IQ3_S", 256, 110),
	22: other("IQ2_S", 256, 82), 23: other("IQ4_XS", 256, 136), 29: other("IQ1_M", 256, 56),
	24: other("I8", 1, 1), 25: other("I16", 1, 2), 26: other("I32", 1, 4), 27: other("I64", 1, 8), 28: other("F64", 1, 8),
	34: other("TQ1_0", 256, 54), 35: other("TQ2_0", 256, 66), 39: other("MXFP4", 32, 17), 40: other("NVFP4", 64, 36),
	41: other("Q1_0", 128, 18), 42: other("Q2_0", 64, 18), 43: other("F8_E4M3", 1, 1),
}

func typeNumbered(number uint32) Type {
	if t, ok := types[number]; ok {
		return t
	}
	return Type{Name: fmt.Sprintf("type %d", number)}
}

// Packed reports whether the values are in blocks that [Type.Decode] reads.
func (t Type) Packed() bool { return t.DType == ebb.Uint8 }

// Decode returns the Float32 values of a tensor that is packed.
func (t Type) Decode(s ebb.Scope, blocks ebb.Tensor) ebb.Tensor {
	if t.symmetric == 0 {
		return s.DecodeBlocks(blocks, t.Format)
	}
	shape := blocks.Shape()
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		fields := s.Split(s.Reshape(blocks, -1, int(t.bytes)), 1, 2, 2, int(t.bytes)-4)
		scale, minimum, levels := fields[0], fields[1], fields[2]
		decode := func(scale, levels ebb.Tensor, f ebb.BlockFormat) ebb.Tensor {
			return s.DecodeBlocks(s.Concat(1, scale, levels), f)
		}
		// The symmetric format counts levels from the middle, so take away its value for level 0.
		scaled := s.Sub(decode(scale, levels, t.symmetric), decode(scale, s.FullLike(levels, 0), t.symmetric))
		ones := s.Full(ebb.Uint8, 1, levels.Dim(0), ebb.Q8_0.Len())
		return s.Reshape(s.Add(scaled, decode(minimum, ones, ebb.Q8_0)), append(shape[:max(len(shape)-1, 0)], -1)...)
	})
}
