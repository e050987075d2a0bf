// Command quant writes the amd64 kernels of internal/cpu/quant. What each kernel computes
// is told there, beside its Go twin.
package main

import (
	"github.com/mmcloughlin/avo/build"

	"github.com/ebbml/ebb/asmgen/internal/blocks"
)

//go:generate go run . -out ../../internal/cpu/quant/kernels_amd64.s -stubs ../../internal/cpu/quant/stubs_amd64.go -pkg quant

func main() {
	build.ConstraintExpr("!noasm")
	round()
	for _, t := range []target{avx2, vnni} {
		for _, f := range blocks.Formats[vector]() {
			if t.multiply(f); t.wide() {
				t.multiplyRow(f)
			}
		}
		t.flush()
	}
	avx2.tiles("floatTileAVX2", false)
	vnni.tiles("floatTileAVX512", false) // which uses nothing of VNNI
	avx2.tiles("integerTileAVX2", true)
	vnni.tiles("integerTileVNNI", true)
	levelKernels()
	build.Generate()
}
