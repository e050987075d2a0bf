//go:build !noasm

package quant

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
)

// tables lists each table before the one that it builds on.
var tables = []*kernelTable{{
	needs: isa.VNNI, lanes: 16, round: roundAVX2, flush: flushVNNI,
	multiply: [...]multiplier{
		op.Q8_0: multiplyQ8_0VNNI, op.Q4_0: multiplyQ4_0VNNI, op.Q5_0: multiplyQ5_0VNNI,
		op.Q4_K: multiplyQ4_KVNNI, op.Q5_K: multiplyQ5_KVNNI, op.Q6_K: multiplyQ6_KVNNI,
	},
	multiplyRow: [...]rowMultiplier{
		op.Q8_0: multiplyRowQ8_0VNNI, op.Q4_0: multiplyRowQ4_0VNNI, op.Q5_0: multiplyRowQ5_0VNNI,
		op.Q4_K: multiplyRowQ4_KVNNI, op.Q5_K: multiplyRowQ5_KVNNI, op.Q6_K: multiplyRowQ6_KVNNI,
	},
}, {
	needs: isa.AVX2, lanes: 8, signedBytes: true, round: roundAVX2, flush: flushAVX2,
	multiply: [...]multiplier{
		op.Q8_0: multiplyQ8_0AVX2, op.Q4_0: multiplyQ4_0AVX2, op.Q5_0: multiplyQ5_0AVX2,
		op.Q4_K: multiplyQ4_KAVX2, op.Q5_K: multiplyQ5_KAVX2, op.Q6_K: multiplyQ6_KAVX2,
	},
}}

var floatTiles = []*TileKernel{
	{needs: isa.AVX512, Rows: 6, Panels: 4, run: func(t *Tile) {
		// With one wide vector for each value of A, loads set the speed. Both kernels give the same bits.
		if t.Panels == 1 {
			floatTileAVX2(t.words())
		} else {
			floatTileAVX512(t.words())
		}
	}},
	{needs: isa.AVX2, Rows: 6, Panels: 1, run: func(t *Tile) { floatTileAVX2(t.words()) }},
}

var integerTiles = []*TileKernel{
	integerTile(isa.VNNI, 4, func(t *Tile) { integerTileVNNI(t.words()) }, nil),
	// It multiplies in 16 bits, because the instruction for bytes saturates.
	integerTile(isa.AVX2, 1, func(t *Tile) { integerTileAVX2(t.words()) }, spreadAVX2),
}

func integerTile(needs isa.Features, panels int, run func(*Tile), spread func(*byte, int)) *TileKernel {
	return &TileKernel{
		needs: needs, Rows: 6, Panels: panels, run: run,
		bounds: boundsAVX2, levels: levelsAVX2, flip: flipAVX2, interleave: interleaveAVX2, spread: spread,
	}
}

// The callers of words stop compiling if Tile and the generator disagree on its size.
func (t *Tile) words() *[unsafe.Sizeof(Tile{}) / 8]uintptr {
	return (*[unsafe.Sizeof(Tile{}) / 8]uintptr)(unsafe.Pointer(t))
}
