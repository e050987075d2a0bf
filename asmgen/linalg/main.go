// Command linalg writes the assembly kernels of internal/cpu/linalg. What each
// kernel computes is told there, beside its Go twin.
package main

import (
	"github.com/mmcloughlin/avo/build"
)

//go:generate go run . -out ../../internal/cpu/linalg/kernels_amd64.s -stubs ../../internal/cpu/linalg/stubs_amd64.go -pkg linalg

func main() {
	build.ConstraintExpr("!noasm")
	laneMasks = declareLaneMasks()
	laneNumbers = declareLaneNumbers()
	for _, width := range []int{avx2, avx512} {
		for _, size := range []int{4, 8} {
			t := target{width: width, size: size}
			t.tile()
			t.dots()
		}
		t := target{width: width, size: 4}
		t.copyPanels()
		t.boxes()
		t.sumTaps()
		t.depthwise()
		t.softmaxColumns()
		t.scaleColumns()
		t.pageKernels()
		transforms(t)
	}
	transpose()
	routeToMax()
	prefetch()
	gemvKernels()
	build.Generate()
}
