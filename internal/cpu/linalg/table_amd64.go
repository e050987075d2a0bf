//go:build !noasm

package linalg

import (
	"math"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
)

// tables lists each table before the one that it builds on.
var tables = []*kernelTable{avx512Table(), avx2Table()}

func avx2Table() *kernelTable {
	return &kernelTable{
		needs: isa.AVX2,
		assembly: assembly{
			products: [op.NumDTypes][2]func(*strip){
				op.Float32: {
					tile: func(s *strip) { tileFloat32AVX2(s.words()) },
					dots: func(s *strip) { dotsFloat32AVX2(s.words()) },
				},
				op.Float64: {
					tile: func(s *strip) { tileFloat64AVX2(s.words()) },
					dots: func(s *strip) { dotsFloat64AVX2(s.words()) },
				},
			},
			gemvColumns: [op.NumDTypes]func(*gemvArgs){
				op.Float32:  func(p *gemvArgs) { gemvColumnsFloat32AVX2(p.words()) },
				op.Float16:  func(p *gemvArgs) { gemvColumnsFloat16AVX2(p.words()) },
				op.BFloat16: func(p *gemvArgs) { gemvColumnsBFloat16AVX2(p.words()) },
				op.Int8:     func(p *gemvArgs) { gemvColumnsInt8AVX2(p.words()) },
			},
			gemvRows:   func(p *gemvArgs) { gemvRowsAVX2(p.words()) },
			pageKeys:   func(p *pageArgs) { pageKeysAVX2(p.words()) },
			pageValues: func(p *pageArgs) { pageValuesAVX2(p.words()) },
			copyPanels: copyPanelsAVX2,
			transpose: func(dst, src *byte, rows, cols, dstRow, srcColumn int) {
				transposeAVX2(dst, src, cols/8, rows/8, dstRow, srcColumn)
			},
			widenColumns: [op.NumDTypes]func(dst, src *byte, blocks, dstRow, srcColumn int){
				op.Float16: widenColumnsFloat16AVX2, op.BFloat16: widenColumnsBFloat16AVX2, op.Int8: widenColumnsInt8AVX2,
			},
			widenInt8:      func(dst *float32, src *int8, n int) { widenInt8AVX2(dst, src, n/8) },
			copyBox:        [2]boxKernel{copyBoxAVX2, copyHalfBoxAVX2},
			addBox:         [2]boxKernel{addBoxAVX2, addHalfBoxAVX2},
			winograd:       winogradAVX2,
			sumTaps:        func(s *tapSum) { sumTapsAVX2(s.words()) },
			depthwise:      [2]func(*depthwiseRun){narrowDepthwise, narrowDepthwise},
			routeToMax:     func(values, peaks, unrouted *float32, n int) { routeToMaxAVX2(values, peaks, unrouted, n/8) },
			scaleColumns:   scaleColumnsAVX2,
			softmaxColumns: softmaxColumnsAVX2,
		},
		tuning: tuning{
			vectorBytes: 32, panelBytes: 64, dotRows: 3,
			threadCost:  1 << 18,
			packedDepth: 256, packedRowBytes: 1024, narrowInner: math.MaxInt, smallCache: true,
			blockPrefetch: true, maxPrefetch: math.MaxInt,
			cachedDepth: 1024, streamRows: maxStreamRows / 2, thinDepth: 8, pairedRows: true, gemvMaxRows: 4 * maxRowsByRows,
			swappedRows:   48,
			winogradLimit: 1, staging: stageAll, shortBoxRows: 4,
			columnKeys: 128, transposeValues: true, thinBandKeys: 4,
		},
	}
}

func avx512Table() *kernelTable {
	t := avx2Table()
	t.needs, t.thin = isa.AVX512, avx2Table()
	t.products[op.Float32][tile] = func(s *strip) { tileFloat32AVX512(s.words()) }
	t.products[op.Float32][dots] = func(s *strip) { dotsFloat32AVX512(s.words()) }
	t.products[op.Float64][tile] = func(s *strip) { tileFloat64AVX512(s.words()) }
	t.products[op.Float64][dots] = func(s *strip) { dotsFloat64AVX512(s.words()) }
	t.gemvWide = [op.NumDTypes]func(*gemvArgs){
		op.Float16:  func(p *gemvArgs) { gemvColumnsFloat16AVX512(p.words()) },
		op.BFloat16: func(p *gemvArgs) { gemvColumnsBFloat16AVX512(p.words()) },
		op.Int8:     func(p *gemvArgs) { gemvColumnsInt8AVX512(p.words()) },
	}
	t.pageKeys = func(p *pageArgs) { pageKeysAVX512(p.words()) }
	t.pageValues = func(p *pageArgs) { pageValuesAVX512(p.words()) }
	t.copyPanels = copyPanelsAVX512
	t.copyBox = [2]boxKernel{copyBoxAVX512, copyHalfBoxAVX512}
	t.addBox = [2]boxKernel{addBoxAVX512, addHalfBoxAVX512}
	t.winograd = winogradAVX512
	t.depthwise[1] = func(s *depthwiseRun) { depthwiseAVX512(s.words()) }
	t.sumTaps = func(s *tapSum) { sumTapsAVX512(s.words()) }
	t.scaleColumns, t.softmaxColumns = scaleColumnsAVX512, softmaxColumnsAVX512

	t.vectorBytes, t.panelBytes, t.dotRows = 64, 256, 6
	// Processors with AVX-512 have a level 2 cache of 1 MiB or more, so only shallow products
	// gain from planNarrow.
	t.narrowInner, t.smallCache = 64, false
	// A larger block would push the current one out of that cache, so a packed block has just this size.
	t.maxPrefetch, t.packedDepth, t.packedRowBytes = 384<<10, 768, 512
	t.cachedDepth, t.streamRows, t.swappedRows = 512, maxStreamRows, 512
	// With more rows than one strip, arithmetic sets the speed, and tile has wider vectors.
	t.gemvMaxRows = maxRowsByRows
	// Wide panels speed up a direct convolution more than they do the alternatives.
	t.winogradLimit, t.winogradPatches, t.staging = 0.73, tileRows, stageFragmented
	// Masked stores make short rows cheap to copy.
	t.shortBoxRows = 0
	// A panel holds a whole block of queries, so each value is read only once.
	t.columnKeys, t.transposeValues = 96, false
	return t
}

// The callers of these stop compiling if a type and the generator disagree on its size.

func (s *strip) words() *[unsafe.Sizeof(strip{}) / 8]uintptr {
	return (*[unsafe.Sizeof(strip{}) / 8]uintptr)(unsafe.Pointer(s))
}

func (p *gemvArgs) words() *[unsafe.Sizeof(gemvArgs{}) / 8]uintptr {
	return (*[unsafe.Sizeof(gemvArgs{}) / 8]uintptr)(unsafe.Pointer(p))
}

func (p *pageArgs) words() *[unsafe.Sizeof(pageArgs{}) / 8]uintptr {
	return (*[unsafe.Sizeof(pageArgs{}) / 8]uintptr)(unsafe.Pointer(p))
}

func (s *tapSum) words() *[unsafe.Sizeof(tapSum{}) / 8]uintptr {
	return (*[unsafe.Sizeof(tapSum{}) / 8]uintptr)(unsafe.Pointer(s))
}

func (s *depthwiseRun) words() *[unsafe.Sizeof(depthwiseRun{}) / 8]uintptr {
	return (*[unsafe.Sizeof(depthwiseRun{}) / 8]uintptr)(unsafe.Pointer(s))
}

func narrowDepthwise(s *depthwiseRun) { depthwiseAVX2(s.words()) }

func winogradAVX2(which transform, count int, bias *[laneCount]float32, dst, src *grid) bool {
	to, from := (*byte)(dst.data), (*byte)(src.data)
	switch which {
	case inputTransform:
		transformInputAVX2(to, from, count, dst.plane, dst.row, dst.step, src.plane, src.row, src.step)
	case filterTransform:
		transformFilterAVX2(to, from, count, dst.plane, dst.row, dst.step, src.plane, src.row, src.step)
	default:
		return transformOutputAVX2(to, from, count, dst.plane, dst.row, dst.step, src.plane, src.row, src.step, &bias[0]) == 0
	}
	return true
}

func winogradAVX512(which transform, count int, bias *[laneCount]float32, dst, src *grid) bool {
	to, from := (*byte)(dst.data), (*byte)(src.data)
	switch which {
	case inputTransform:
		transformInputAVX512(to, from, count, dst.plane, dst.row, dst.step, src.plane, src.row, src.step)
	case filterTransform:
		transformFilterAVX512(to, from, count, dst.plane, dst.row, dst.step, src.plane, src.row, src.step)
	default:
		return transformOutputAVX512(to, from, count, dst.plane, dst.row, dst.step, src.plane, src.row, src.step, &bias[0]) == 0
	}
	return true
}

// prefetch asks for the first bytes of rows that are stride apart. Every amd64 processor
// has the instruction.
func prefetch(start uintptr, rows, bytes, stride int) {
	prefetchRows(start, rows, max(1, ceilDiv(bytes, cacheLine)), stride)
}
