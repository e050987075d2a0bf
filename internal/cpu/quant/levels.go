package quant

import (
	"encoding/binary"
	"math"

	"github.com/ebbml/ebb/internal/cpu/vec"
)

// This file makes the rows that an integer TileKernel multiplies. A value x has the level
// round(x / scale) + zero, within 0 to 255.

const topBits, evenBytes, evenShorts = 0x8080808080808080, 0x00ff00ff00ff00ff, 0x0000ffff0000ffff

// Bounds returns the least and the greatest of x and 0. If x has a NaN, so has one of them.
func (k *TileKernel) Bounds(x []float32) (least, most float32) {
	if runs := len(x) / SpanLen; k.bounds != nil && runs > 0 {
		least, most = k.bounds(&x[0], runs)
		x = x[runs*SpanLen:]
	}
	if len(x) > 0 {
		least, most = min(least, vec.Min(x)), max(most, vec.Max(x))
	}
	return least, most
}

// Grid returns the scale and the zero level that span two bounds, as ONNX's DynamicQuantizeLinear does.
func Grid(least, most float32) (scale float32, zero int32) {
	if scale = (most - least) / math.MaxUint8; scale == 0 {
		return 1, 0
	}
	return scale, int32(level(-least, scale, 0))
}

func level(x, scale float32, zero int32) byte {
	v := math.RoundToEven(float64(x/scale)) + float64(zero)
	if !(v > 0) {
		return 0
	}
	return byte(min(v, math.MaxUint8))
}

// RowBytes returns the size of a row of n levels, which is a whole number of cache lines.
func (k *TileKernel) RowBytes(n int) int {
	if k.spread != nil {
		n *= 2
	}
	return (n + StepBytes - 1) / StepBytes * StepBytes
}

// Quantize writes the levels of x to the start of row.
func (k *TileKernel) Quantize(row []byte, x []float32, scale float32, zero int32) {
	done := 0
	if runs := len(x) / SpanLen; k.levels != nil && runs > 0 {
		k.levels(&row[0], &x[0], runs, scale, float32(zero))
		done = runs * SpanLen
	}
	for i := done; i < len(x); i++ {
		if row[i] = level(x[i], scale, zero); k.signed {
			row[i] ^= 0x80
		}
	}
}

// Copy is Quantize for bytes. A signed one has the level that is 128 above it.
func (k *TileKernel) Copy(row, x []byte, signed bool) {
	if signed == k.signed {
		copy(row, x)
	} else {
		k.flipped(row, x, topBits)
	}
}

// Finish completes a row that has n levels, and returns its term. That has a Total only if asked.
func (k *TileKernel) Finish(row []byte, n int, scale float32, zero int32, total bool) RowTerm {
	term := RowTerm{Zero: zero, Scale: scale}
	if k.signed {
		term.Zero -= 128
	}
	if total && k.signed {
		term.Total = k.flipped(row, row[:n], topBits) - int32(n)*zero
		k.flipped(row, row[:n], topBits)
	} else if total {
		term.Total = k.flipped(row, row[:n], 0) - int32(n)*zero
	}
	if k.spread != nil {
		k.spread(&row[0], len(row)/2)
	}
	return term
}

// flipped runs the kernel flip, and is its twin.
func (k *TileKernel) flipped(dst, x []byte, bits uint64) (sum int32) {
	if runs := len(x) / SpanLen; k.flip != nil && runs > 0 {
		sum, dst, x = int32(k.flip(&dst[0], &x[0], runs, bits)), dst[runs*SpanLen:], x[runs*SpanLen:]
	}
	for ; len(x) >= 8; dst, x = dst[8:], x[8:] {
		word := binary.LittleEndian.Uint64(x) ^ bits
		binary.LittleEndian.PutUint64(dst, word)
		sum += int32((word&evenBytes + word>>8&evenBytes) * 0x0001000100010001 >> 48)
	}
	for i, v := range x {
		dst[i] = v ^ byte(bits)
		sum += int32(dst[i])
	}
	return sum
}
