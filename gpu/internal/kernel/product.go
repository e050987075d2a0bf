package kernel

import (
	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/cpu/quant"
	"github.com/ebbml/ebb/internal/op"
)

// This file shares any product out among workgroups and dispatches.

const (
	// busyThreads fill a large card. A product with fewer splits its inner axis into parts.
	busyThreads = 64 << 10
	// The sums of the parts take at most 16 MiB.
	maxParts, maxPartialSums = 256, 2 << 20
	// maxThreadDepth is the most of the inner axis that a thread covers in one dispatch, since lavapipe ends long loops.
	maxThreadDepth = 16 << 10
	// depthUnit divides the start of every part, so that parts hold whole steps and blocks.
	depthUnit = 256

	// maxStripRows is the most rows for which reading the right operand takes longer than the arithmetic.
	maxStripRows = 8
	stripThreads = 128
)

// A product is a batch of results of rows × cols, each of which sums over depth.
type product struct {
	batches, rows, cols, depth int
	// isTransposed says that the results are stored by columns.
	isTransposed bool
	// isInSpans says that a lane takes a span of the inner axis at a time, and not four places.
	isInSpans bool
	// isSlow says that the arithmetic may be on 64-bit integers, which cards emulate.
	isSlow bool
}

// A tiling says what a workgroup computes, and how many of its threads share the inner axis of one sum.
type tiling struct{ rows, cols, threads, lanes int }

func (p *product) laneStep() int {
	if p.isInSpans {
		return quant.SpanLen
	}
	return 4
}

func (p *product) tiles(t tiling) int {
	return p.batches * groupsOf(p.rows, t.rows) * groupsOf(p.cols, t.cols)
}

// suits reports whether the product has enough tiles to keep a card busy, with little of them past its edges.
func (p *product) suits(t tiling) bool {
	tiles := p.tiles(t)
	return 4*p.batches*p.rows*p.cols >= 3*tiles*t.rows*t.cols && 2*tiles*t.threads*max(p.depth/(4*depthUnit), 1) >= busyThreads
}

// A squareTile holds the constants of tile.glsl.
type squareTile struct{ side, quads int }

func (t squareTile) tiling() tiling {
	return tiling{4 * t.side * t.quads, 4 * t.side * t.quads, t.side * t.side, 1}
}

var smallTile, mediumTile, largeTile = squareTile{8, 1}, squareTile{16, 1}, squareTile{16, 2}

func (j *job) squareTileFor(p *product) squareTile {
	switch {
	case j.Features.IsSoftware || min(p.rows, p.cols) <= 32:
		return smallTile
	case p.suits(largeTile.tiling()):
		return largeTile
	}
	return mediumTile
}

// wantsStrips reports whether strips are faster than tiles. Without shared memory in hardware, they always are.
func (j *job) wantsStrips(p *product) bool { return p.rows <= maxStripRows || j.Features.IsSoftware }

// stripFor returns the constants of strip.glsl, for a right operand whose memory runs along the inner axis
// or across it.
func (j *job) stripFor(p *product, along bool) tiling {
	t := tiling{rows: 1, threads: stripThreads, lanes: 8}
	for t.rows < min(p.rows, maxStripRows) {
		t.rows *= 2
	}
	switch {
	case j.Features.IsSoftware:
		if t.threads, t.lanes = 32, 1; t.rows > 1 {
			t.rows = maxStripRows
		}
	case !along || p.depth < 32*p.laneStep():
	case p.depth >= stripThreads*p.laneStep() && p.batches*groupsOf(p.cols, 4)*32 < busyThreads:
		t.lanes = stripThreads
	default:
		t.lanes = 32
	}
	t.cols = 4 * t.threads / t.lanes
	return t
}

// A cut divides the inner axis. Parts run side by side with sums of their own, and passes add to those in turn.
type cut struct{ parts, passes, partDepth int }

func (j *job) cutOf(p *product, t tiling) cut {
	depth, parts := p.depth, 1
	if !j.Features.IsSoftware {
		// Adding up the parts takes another dispatch, so each must be worth that.
		least := max(depthUnit, 8*t.lanes*p.laneStep())
		parts = max(min(busyThreads/(p.tiles(t)*t.threads), depth/least, maxParts, maxPartialSums/(p.batches*p.rows*p.cols)), 1)
	}
	passes := groupsOf(depth, parts*t.lanes*maxThreadDepth)
	partDepth := groupsOf(depth, parts*passes*depthUnit) * depthUnit
	return cut{min(parts, groupsOf(depth, partDepth)), passes, partDepth}
}

// multiply computes out. It sets pass, which is a parameter of the program, for each dispatch.
func (j *job) multiply(out *op.Array, p *product, t tiling, pass *shader.Pass, program shader.Program) {
	if p.depth == 0 {
		j.fill(out, 0)
		return
	}
	c := j.cutOf(p, t)
	sums, sumType := *out, out.DType
	if op.Floats.Has(sumType) {
		sumType = op.Float32
	}
	if c.parts > 1 {
		sums = j.workspace(sumType, c.parts, out.Len())
	} else if c.passes > 1 && sumType != out.DType {
		sums = j.temp(sumType, out.Len())
	}
	*pass = p.passInto(&sums)
	pass.PartDepth = c.partDepth
	// A strip of fewer rows still waits as long for its loads.
	groups, work := c.parts*p.tiles(t), max(t.rows, maxStripRows)*t.cols*min(c.partDepth, p.depth)
	if p.isSlow {
		work *= 16
	}
	each := j.atOnce(groups, work)
	for ; pass.From < p.depth; pass.From += c.parts * c.partDepth {
		pass.To = min(pass.From+c.parts*c.partDepth, p.depth)
		for pass.FirstGroup = 0; pass.FirstGroup < groups; pass.FirstGroup += each {
			n := min(each, groups-pass.FirstGroup)
			j.dispatchLong(program, n, n*work)
		}
		pass.Adds, pass.IsAligned = true, false
	}
	if sums.Data != out.Data {
		j.dispatch(&shader.AddParts{
			Threads: threads, Type: out.DType, Src: shader.Read(&sums), Dst: shader.Write(out), Count: out.Len(), Parts: c.parts,
		}, groupsOf(out.Len(), threads))
	}
}

// passInto returns a pass that covers none of the inner axis.
func (p *product) passInto(dst *op.Array) shader.Pass {
	pass := shader.Pass{Dst: shader.Write(dst), Type: dst.DType, Batches: p.batches, Rows: p.rows, Cols: p.cols, Down: p.cols, Across: 1}
	if p.isTransposed {
		pass.Down, pass.Across = 1, p.rows
	}
	pass.IsAligned = !p.isTransposed && p.cols%4 == 0 && isAligned(dst, 4*dst.DType.Size())
	return pass
}
