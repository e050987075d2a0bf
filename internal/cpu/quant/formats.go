// Package quant holds the arithmetic on GGUF's block formats: decoding, encoding, and the
// kernels of a product. Package linalg shares that work out among threads.
//
// In every format a value is scale·(level − zero) − minimum. A level is a small unsigned
// integer. A group of 16 or 32 values shares a scale and a minimum, and zero is a constant.
package quant

import (
	"encoding/binary"
	"math"

	"github.com/ebbml/ebb/internal/half"
	"github.com/ebbml/ebb/internal/op"
)

// MaxLen is the most values in a block.
const MaxLen = 256

// A format is what the arithmetic needs to know of an op.BlockFormat.
type format struct {
	group       int // values that share a scale
	zero        int32
	hasMinimums bool
	unpack      func(u *unpacked, block []byte)
	encode      func(block []byte, values *[32]float32)
}

var formats = [op.NumBlockFormats]format{
	op.Q8_0: {group: 32, zero: 128, unpack: unpackQ8_0, encode: encodeQ8_0},
	op.Q4_0: {group: 32, zero: 8, unpack: unpackQ4_0, encode: encodeQ4_0},
	op.Q5_0: {group: 32, zero: 16, unpack: unpackQ5_0},
	op.Q4_K: {group: 32, hasMinimums: true, unpack: unpackQ4_K},
	op.Q5_K: {group: 32, hasMinimums: true, unpack: unpackQ5_K},
	op.Q6_K: {group: 16, zero: 32, unpack: unpackQ6_K},
}

// An unpacked is a block with a byte for each level, and its groups' numbers as floats.
type unpacked struct {
	levels           [MaxLen]uint8
	scales, minimums [MaxLen / 16]float32
}

func float16(b []byte) float32 { return half.FromFloat16(binary.LittleEndian.Uint16(b)) }

// splitNibbles sets levels to the low halves of the bytes, followed by the high halves.
func splitNibbles(levels, bytes []byte) {
	low, high := levels[:len(bytes)], levels[len(bytes):][:len(bytes)]
	for i, b := range bytes {
		low[i], high[i] = b&15, b>>4
	}
}

// Q8_0 is a Float16 scale and 32 signed bytes.
func unpackQ8_0(u *unpacked, block []byte) {
	u.scales[0] = float16(block)
	for i, b := range block[2:34] {
		u.levels[i] = b ^ 128
	}
}

// Q4_0 is a Float16 scale and 16 bytes of nibbles.
func unpackQ4_0(u *unpacked, block []byte) {
	u.scales[0] = float16(block)
	splitNibbles(u.levels[:], block[2:18])
}

// Q5_0 is a Float16 scale, a word with the fifth bit of each level, and 16 bytes of nibbles.
func unpackQ5_0(u *unpacked, block []byte) {
	u.scales[0] = float16(block)
	splitNibbles(u.levels[:], block[6:22])
	fifths := binary.LittleEndian.Uint32(block[2:])
	for i := range 32 {
		u.levels[i] |= uint8(fifths>>i&1) << 4
	}
}

// unpackK reads what Q4_K and Q5_K share. Their header has a Float16 unit for the scales and
// one for the minimums, and then 6 bits for each of 8 scales and 8 minimums. Each 32 bytes
// of nibbles hold two groups.
func unpackK(u *unpacked, header, nibbles []byte) {
	scale, minimum := float16(header), float16(header[2:])
	for i := range 4 {
		s, m, rest := header[4+i], header[8+i], header[12+i]
		u.scales[i], u.scales[4+i] = scale*float32(s&63), scale*float32(s>>6<<4|rest&15)
		u.minimums[i], u.minimums[4+i] = minimum*float32(m&63), minimum*float32(m>>6<<4|rest>>4)
		splitNibbles(u.levels[64*i:], nibbles[32*i:][:32])
	}
}

func unpackQ4_K(u *unpacked, block []byte) { unpackK(u, block, block[16:]) }

// Q5_K has 32 more bytes after the header. Bit g of each is a fifth bit for group g.
func unpackQ5_K(u *unpacked, block []byte) {
	unpackK(u, block, block[48:])
	for i := range u.levels {
		u.levels[i] |= block[16+i%32] >> (i / 32) & 1 << 4
	}
}

// Q6_K is 128 bytes of nibbles, 64 bytes that hold the top two bits of each level, 16 signed
// scales, and their Float16 unit. The first half of the nibbles and of the top bits make
// the first 128 levels.
func unpackQ6_K(u *unpacked, block []byte) {
	splitNibbles(u.levels[:], block[:64])
	splitNibbles(u.levels[128:], block[64:128])
	for i := range u.levels {
		u.levels[i] |= block[128+i/128*32+i%32] >> (i % 128 / 32 * 2) & 3 << 4
	}
	unit := float16(block[208:])
	for i, s := range block[192:208] {
		u.scales[i] = unit * float32(int8(s))
	}
}

// Decode sets values to what one block stands for.
func Decode(f op.BlockFormat, values []float32, block []byte) {
	var u unpacked
	form := &formats[f]
	form.unpack(noescape(&u), block)
	for g := range f.Len() / form.group {
		scale, minimum, group := u.scales[g], u.minimums[g], values[g*form.group:][:form.group]
		for i, level := range u.levels[g*form.group:][:len(group)] {
			// The conversion stops the compiler from fusing the two steps into one rounding.
			group[i] = float32(scale*float32(int32(level)-form.zero)) - minimum
		}
	}
}

// Encode rounds the values of one block of Q8_0 or Q4_0, to the same bytes as llama.cpp does.
func Encode(f op.BlockFormat, block []byte, values []float32) {
	formats[f].encode(block, (*[32]float32)(values))
}

// magnitude orders floats by their absolute values, with NaN above all.
func magnitude(v float32) uint32 { return math.Float32bits(v) &^ (1 << 31) }

// extreme returns the first value of the largest magnitude.
func extreme(values *[32]float32) float32 {
	peak := values[0]
	for _, v := range values {
		if magnitude(v) > magnitude(peak) {
			peak = v
		}
	}
	return peak
}

// putScale stores a block's scale, and returns the factor that turns values into levels.
func putScale(block []byte, scale float32) float32 {
	binary.LittleEndian.PutUint16(block, half.ToFloat16(scale))
	if scale == 0 {
		return 0
	}
	return 1 / scale
}

func encodeQ8_0(block []byte, values *[32]float32) {
	factor := putScale(block, math.Float32frombits(magnitude(extreme(values)))/127)
	for i, v := range values {
		level := float64(v * factor)
		block[2+i] = byte(int32(level + math.Copysign(0.5, level)))
	}
}

// The extreme value gets level 0, which lies further from zero than level 15 does.
func encodeQ4_0(block []byte, values *[32]float32) {
	factor := putScale(block, extreme(values)/-8)
	level := func(v float32) byte { return min(byte(int32(float32(v*factor)+8.5)), 15) }
	for i := range 16 {
		block[2+i] = level(values[i]) | level(values[16+i])<<4
	}
}
