//go:build !noasm

package quant

import (
	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
)

// tables lists each table before the one that it builds on.
var tables = []*kernelTable{{
	needs: isa.DotProduct, lanes: 8, signedBytes: true, round: roundNEON, flush: flushNEON,
	multiply: [...]multiplier{
		op.Q8_0: multiplyQ8_0SDOT, op.Q4_0: multiplyQ4_0SDOT, op.Q5_0: multiplyQ5_0SDOT,
		op.Q4_K: multiplyQ4_KSDOT, op.Q5_K: multiplyQ5_KSDOT, op.Q6_K: multiplyQ6_KSDOT,
	},
}, {
	needs: isa.NEON, lanes: 8, signedBytes: true, round: roundNEON, flush: flushNEON,
	multiply: [...]multiplier{
		op.Q8_0: multiplyQ8_0NEON, op.Q4_0: multiplyQ4_0NEON, op.Q5_0: multiplyQ5_0NEON,
		op.Q4_K: multiplyQ4_KNEON, op.Q5_K: multiplyQ5_KNEON, op.Q6_K: multiplyQ6_KNEON,
	},
}}

var floatTiles = []*TileKernel{{needs: isa.NEON, Rows: 6, Panels: 1, run: floatTileNEON}}

var integerTiles = []*TileKernel{
	{needs: isa.DotProduct, Rows: 6, Panels: 1, run: integerTileSDOT, levels: levelsNEON, signed: true},
	{needs: isa.NEON, Rows: 3, Panels: 1, run: integerTileNEON, levels: levelsNEON, signed: true},
}
