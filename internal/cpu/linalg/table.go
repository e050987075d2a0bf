package linalg

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
)

// A kernelTable holds the kernels and tuning values for one instruction set. The rest of
// the package consults the table, and never asks which processor it runs on.
//
// The table of an extension starts as a copy of the table that it builds on, so it keeps
// every kernel and algorithm that it does not replace.
type kernelTable struct {
	needs isa.Features
	assembly
	tuning
	// thin, unless it is nil, is faster for a result whose rows are one vector, where tile
	// would load a vector for each multiply-add.
	thin *kernelTable
}

// assembly holds the assembly kernels. Where one is nil, its Go twin runs. Elements are
// float32 unless a comment says otherwise, and strides count bytes.
type assembly struct {
	// products holds tile and dots for each computed type.
	products [op.NumDTypes][2]func(*strip)
	// gemvColumns has a kernel for each type of B. See gemvArgs.
	gemvColumns [op.NumDTypes]func(*gemvArgs)
	// gemvWide is a gemvColumns that takes more rows of A. Where it is nil, that takes them in turn.
	gemvWide [op.NumDTypes]func(*gemvArgs)
	gemvRows func(*gemvArgs)
	// Where these are nil, gemvColumns and gemvRows stand in. See pageArgs.
	pageKeys, pageValues func(*pageArgs)

	// copyPanels packs count whole panels, of any type, from contiguous rows.
	copyPanels func(dst, src *byte, rows, count, srcRow, dstPanel int)
	// transpose copies src, whose columns are contiguous, to dst, whose rows are.
	// Elements have 4 bytes, and both sizes are multiples of 8.
	transpose func(dst, src *byte, rows, cols, dstRow, srcColumn int)
	// widenColumns converts 8 contiguous columns of each narrow type to rows of float32,
	// in blocks of 8 rows.
	widenColumns [op.NumDTypes]func(dst, src *byte, blocks, dstRow, srcColumn int)
	// widenInt8 converts a positive multiple of 8 elements.
	widenInt8 func(dst *float32, src *int8, n int)
	// copyBox and addBox do the work of moveBox. The first of each pair is for adjacent
	// pixels, and the second for every other pixel.
	copyBox, addBox [2]boxKernel

	// winograd is the kernel behind kernelSet.transform.
	winograd func(which transform, count int, bias *[laneCount]float32, dst, src *grid) bool
	// sumTaps takes rows of at least a vector. See tapSum.
	sumTaps func(*tapSum)
	// depthwise has a kernel for rows of up to 8 results, and one for longer rows.
	depthwise [2]func(*depthwiseRun)
	// routeToMax takes a positive multiple of 8 elements.
	routeToMax func(values, peaks, unrouted *float32, n int)
	// In attention's column kernels, cols is a multiple of 16.
	scaleColumns   func(x, factors *float32, rows, cols int)
	softmaxColumns func(x, peaks, sums, factors *float32, rows, cols int)
}

type boxKernel func(dst, src *byte, planes, rows, cols, dstPlane, dstRow, srcPlane, srcRow int)

// tuning holds the sizes that the kernels are written for, and the choices that depend on
// their speed and on the caches of the processors that run them.
type tuning struct {
	vectorBytes int // 0 if the kernels work on one element at a time
	panelBytes  int // in a row of a panel of B
	dotRows     int // the most rows that dots takes

	// threadCost is the least work that is worth giving to another thread.
	threadCost int

	// A packed block of B has packedDepth rows of packedRowBytes, and fills about half of
	// the level 2 cache.
	packedDepth, packedRowBytes int
	// narrowInner is the longest inner axis for which planNarrow sizes the blocks instead.
	narrowInner int
	// smallCache says that the level 2 cache may have only 512 KiB.
	smallCache bool
	// blockPrefetch has tile fetch the next block while it multiplies one. See prefetcher.
	blockPrefetch bool
	// maxPrefetch is the most bytes in a block that is prefetched.
	maxPrefetch int
	// cachedDepth is the most rows of a B in the level 1 cache that one call of tile takes.
	cachedDepth int
	// streamRows is the most rows of A for which packing B costs more than it gains.
	streamRows int
	// thinDepth is how many rows of B are streamed at once for up to 4 rows of A.
	thinDepth int
	// pairedRows allows the paired method.
	pairedRows bool
	// gemvMaxRows is the most rows of A for which gemvRows is faster than tile.
	gemvMaxRows int
	// swappedRows is the most rows of A for which packing B costs more than transposing A and C.
	swappedRows int

	// winogradLimit is the estimated work of Winograd's method, as a fraction of that of a
	// direct convolution, below which the method is faster.
	winogradLimit float64
	// winogradPatches is the fewest patches for which it is.
	winogradPatches int
	// staging says which convolutions unfold their windows with unfoldStaged.
	staging staging
	// shortBoxRows is the number of rows below which copyBox is faster with the planes in
	// its innermost loop.
	shortBoxRows int

	// columnKeys is the most keys whose scores exist at once when queries are columns.
	columnKeys int
	// transposeValues has attention copy each block of values before it multiplies them.
	transposeValues bool
	// thinBandKeys is the result of bandKeys for up to 4 queries of a time-major cache.
	thinBandKeys int
}

type staging uint8

const (
	stageNone       staging = iota // the extra copy would run in Go
	stageFragmented                // where filling a panel directly takes short or strided copies
	stageAll                       // panels are so narrow that filling one at a time is always slow
)

// goTable serves integers, and processors that have no other table.
var goTable = kernelTable{tuning: tuning{
	panelBytes: 64, dotRows: tileRows,
	threadCost:  1 << 14,
	packedDepth: 256, packedRowBytes: 512,
	cachedDepth: 512, streamRows: maxStreamRows / 2, thinDepth: 16,
	winogradLimit: 1,
	columnKeys:    96, thinBandKeys: 16,
}}

// currentTable returns the first of tables whose features the processor has.
func currentTable() *kernelTable {
	for _, t := range tables {
		if isa.Current().Has(t.needs) {
			return t
		}
	}
	return &goTable
}

// noescape hides p from escape analysis. The compiler cannot see which kernel a table
// holds, so it would move every argument to the heap, although no kernel keeps one.
func noescape[T any](p *T) *T {
	address := uintptr(unsafe.Pointer(p))
	return *(**T)(unsafe.Pointer(&address))
}

// float32s is noescape for generic callers that have checked that p points to float32.
func float32s[T any](p *T) *float32 { return noescape((*float32)(unsafe.Pointer(p))) }
