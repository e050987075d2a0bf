package ebb

import "github.com/ebbml/ebb/internal/op"

// A BlockFormat is one of the ways in which GGUF files pack weights. A block holds a run of
// values as small integers, with the scales that they share. A packed tensor is Uint8, and
// its last axis holds whole blocks, laid out as in the file. The zero BlockFormat is none of them.
type BlockFormat uint8

// The block formats, by their names in GGUF. The digit is the number of bits in each integer.
const (
	Q8_0 = BlockFormat(op.Q8_0)
	Q4_0 = BlockFormat(op.Q4_0)
	Q5_0 = BlockFormat(op.Q5_0)
	Q4_K = BlockFormat(op.Q4_K)
	Q5_K = BlockFormat(op.Q5_K)
	Q6_K = BlockFormat(op.Q6_K)
)

// Len returns the number of values in one block, which is 32 or 256.
func (f BlockFormat) Len() int { return op.BlockFormat(f).Len() }

// Size returns the bytes in one block.
func (f BlockFormat) Size() int { return op.BlockFormat(f).Size() }

// String returns the format's name, such as "Q4_K".
func (f BlockFormat) String() string { return op.BlockFormat(f).String() }

func (f BlockFormat) args() op.Args { return op.Pack(op.BlockFormat(f)) }

// BlockMatMul returns x·Wᵀ for a Float32 x [..., in] and a matrix W [out, in] that is packed
// in blocks. It never builds W.
//
// It rounds each run of 32 values of x to 8 bits, and multiplies integers. A row of the result
// does not depend on the other rows of x. The gradient of x ignores that rounding.
func (s Scope) BlockMatMul(x, blocks Tensor, format BlockFormat) Tensor {
	return s.apply(op.BlockMatMul, format.args(), x, blocks)
}

// DecodeBlocks returns the Float32 values that the blocks along the last axis stand for.
func (s Scope) DecodeBlocks(blocks Tensor, format BlockFormat) Tensor {
	return s.apply(op.DecodeBlocks, format.args(), blocks)
}

// EncodeBlocks rounds a Float32 tensor to Q8_0 or Q4_0. Its last axis must divide into blocks.
// A block that has a NaN, or whose scale is too large for a Float16, decodes to NaN or infinities.
func (s Scope) EncodeBlocks(t Tensor, format BlockFormat) Tensor {
	return s.apply(op.EncodeBlocks, format.args(), t)
}
