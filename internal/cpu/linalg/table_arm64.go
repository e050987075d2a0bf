//go:build !noasm

package linalg

import (
	"math"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/isa"
	"github.com/ebbml/ebb/internal/op"
)

// tables lists each table before the one that it builds on.
var tables = []*kernelTable{neonTable()}

func neonTable() *kernelTable {
	return &kernelTable{
		needs: isa.NEON,
		// There is no gemvRows, because its twin passes each step to tile.
		assembly: assembly{
			products: [op.NumDTypes][2]func(*strip){
				op.Float32: {tile: tileFloat32NEON, dots: dotsFloat32NEON},
				op.Float64: {tile: tileFloat64NEON, dots: dotsFloat64NEON},
			},
			gemvColumns: [op.NumDTypes]func(*gemvArgs){
				op.Float32: gemvColumnsFloat32NEON, op.Float16: gemvColumnsFloat16NEON,
				op.BFloat16: gemvColumnsBFloat16NEON, op.Int8: gemvColumnsInt8NEON,
			},
			copyPanels: copyPanelsNEON,
			transpose:  transposeNEON,
			widenColumns: [op.NumDTypes]func(dst, src *byte, blocks, dstRow, srcColumn int){
				op.Float16: widenColumnsFloat16NEON, op.BFloat16: widenColumnsBFloat16NEON, op.Int8: widenColumnsInt8NEON,
			},
			widenInt8:      widenInt8NEON,
			winograd:       winogradNEON,
			routeToMax:     routeToMaxNEON,
			scaleColumns:   scaleColumnsNEON,
			softmaxColumns: softmaxColumnsNEON,
		},
		// The kernels use registers in pairs, which makes their vectors as wide as those of
		// AVX2. The other values were measured with AVX2, and not yet on arm64.
		tuning: tuning{
			vectorBytes: 32, panelBytes: 64, dotRows: 3,
			threadCost:  1 << 18,
			packedDepth: 256, packedRowBytes: 1024, narrowInner: math.MaxInt, smallCache: true,
			cachedDepth: 1024, streamRows: maxStreamRows / 2, thinDepth: 8, pairedRows: true, gemvMaxRows: 4 * maxRowsByRows,
			swappedRows:   48,
			winogradLimit: 1, staging: stageAll,
			columnKeys: 128, transposeValues: true, thinBandKeys: 4,
		},
	}
}

func transposeNEON(dst, src *byte, rows, cols, dstRow, srcColumn int) {
	for j := 0; j < cols; j += 8 {
		to, from := unsafe.Add(unsafe.Pointer(dst), 4*j), unsafe.Add(unsafe.Pointer(src), j*srcColumn)
		widenColumnsFloat32NEON((*byte)(to), (*byte)(from), rows/8, dstRow, srcColumn)
	}
}

// winogradNEON transforms the rows of each square, and then its columns.
func winogradNEON(which transform, count int, bias *[laneCount]float32, dst, src *grid) bool {
	const row = pointSide * laneBytes
	var square [pointSide][pointSide][laneCount]float32
	var check float32
	half := (*byte)(unsafe.Pointer(&square))
	for plane := range count {
		to, from := (*byte)(unsafe.Add(dst.data, plane*dst.plane)), (*byte)(unsafe.Add(src.data, plane*src.plane))
		switch which {
		case inputTransform:
			transformInputNEON(half, from, pointSide, row, laneBytes, src.row, src.step)
			transformInputNEON(to, half, pointSide, dst.step, dst.row, laneBytes, row)
		case filterTransform:
			transformFilterNEON(half, from, 3, row, laneBytes, src.row, src.step)
			transformFilterNEON(to, half, pointSide, dst.step, dst.row, laneBytes, row)
		default:
			transformOutputNEON(half, from, pointSide, row, laneBytes, src.row, src.step)
			check += finishOutputNEON(to, half, patchSide, dst.step, dst.row, laneBytes, row, &bias[0])
		}
	}
	return check == 0
}

// The NEON kernels leave prefetching to the processor, and ignore a strip's lookahead.
func prefetch(_ uintptr, _, _, _ int) {}
