package kernel

import (
	"math"
	"slices"

	"github.com/ebbml/ebb/gpu/internal/driver"
	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

// A side is an operand of a product, with the axes [batch..., lines, depth]. See shader.Side.
type side struct {
	op.Array
	panelStep int // or 0, if all the lines are evenly spaced
}

func (s *side) steps() (line, depth int) { return s.Strides[s.Rank-2], s.Strides[s.Rank-1] }

// isAlong reports whether the side is best read along the inner axis.
func (s *side) isAlong() bool {
	line, depth := s.steps()
	return s.Shape[s.Rank-2] == 1 || line != 1 && (depth <= line || line == 0)
}

// read describes the side to a shader that reads it along the inner axis, or across it.
func (s *side) read(along bool) shader.Side {
	line, depth := s.steps()
	read := shader.Side{
		Data: shader.Read(&s.Array), Batch: shader.Axes(&s.Array, 0, s.Rank-2),
		LineStep: line, PanelStep: op.PanelCols * line, DepthStep: depth,
	}
	if s.panelStep != 0 {
		whole := op.Array{Data: s.Data, DType: s.DType}
		_ = whole.SetDense(groupsOf(s.Shape[s.Rank-2], op.PanelCols), s.panelStep) // the size of the panels
		read.Data, read.PanelStep = shader.Read(&whole), s.panelStep
	}
	inner := s.Rank - 2
	if along {
		inner++
	}
	read.IsAligned = s.Strides[inner] == 1 && isAligned(&s.Array, 4*s.DType.Size())
	for axis, size := range s.Dims() {
		read.IsAligned = read.IsAligned && (axis == inner || size == 1 || s.Strides[axis]%4 == 0)
	}
	return read
}

// runMatMul also runs MixedMatMul.
func runMatMul(j *job) {
	a, b := side{Array: j.In[0]}, side{Array: j.In[1]}
	rows, depth := a.Rank-2, a.Rank-1
	b.Shape[rows], b.Shape[depth], b.Strides[rows], b.Strides[depth] = b.Shape[depth], b.Shape[rows], b.Strides[depth], b.Strides[rows]
	// Items of the batch that share their right operand become more rows.
	for axis := rows - 1; axis >= 0 && (b.Shape[axis] == 1 || b.Strides[axis] == 0); axis-- {
		if a.Shape[rows] == 1 {
			a.Strides[rows] = a.Strides[axis]
		} else if a.Shape[axis] > 1 && a.Strides[axis] != a.Shape[rows]*a.Strides[rows] {
			break
		}
		a.Shape[rows] *= a.Shape[axis]
		a.Shape[axis], b.Shape[axis] = 1, 1
	}
	j.matMul(&j.Out[0], &a, &b)
}

func productOf(a, b *side) product {
	return product{batches: op.Count(a.Shape[:a.Rank-2]), rows: a.Shape[a.Rank-2], cols: b.Shape[b.Rank-2], depth: a.Shape[a.Rank-1]}
}

func (j *job) matMul(out *op.Array, a, b *side) {
	p := productOf(a, b)
	switch shape, hasShape := j.matrixShape(); {
	case a.DType == op.Float64 || p.depth > math.MaxInt32:
		j.refuse()
	case op.Integers.Has(a.DType):
		p.isSlow = true
		t := smallTile.tiling()
		s := shader.MatmulWrapping{Threads: t.threads, Side: smallTile.side, Size: a.DType.Size(), A: a.read(true), B: b.read(false)}
		j.multiply(out, &p, t, &s.Pass, &s)
	case p.cols <= maxStripRows && p.cols < p.rows && a.DType == b.DType:
		p.rows, p.cols, p.isTransposed = p.cols, p.rows, true
		j.matVec(out, &p, b, a)
	case p.rows > maxStripRows && a.DType == op.Float16 && hasShape:
		j.matMulCooperatively(out, &p, a, b, shape)
	case j.wantsStrips(&p):
		j.matVec(out, &p, a, b)
	default:
		tile := j.squareTileFor(&p)
		t := tile.tiling()
		s := shader.Matmul{
			Threads: t.threads, Side: tile.side, Quads: tile.quads, AType: a.DType, BType: b.DType,
			AAlong: a.isAlong(), BAlong: b.isAlong(), A: a.read(a.isAlong()), B: b.read(b.isAlong()),
		}
		j.multiply(out, &p, t, &s.Pass, &s)
	}
}

func (j *job) matVec(out *op.Array, p *product, a, b *side) {
	along := b.isAlong()
	t := j.stripFor(p, along)
	s := shader.Matvec{
		Threads: t.threads, Rows: t.rows, Lanes: t.lanes, AType: a.DType, BType: b.DType, BAlong: along, A: a.read(true), B: b.read(along),
	}
	j.multiply(out, p, t, &s.Pass, &s)
}

// matrixShape returns the device's largest cooperative product whose tiles fit in shared memory.
func (j *job) matrixShape() (best driver.MatrixShape, ok bool) {
	sizes := []int{8, 16}
	for _, s := range j.Features.Matrices {
		if slices.Contains(sizes, s.M) && slices.Contains(sizes, s.N) && slices.Contains(sizes, s.K) && s.M*s.N*s.K > best.M*best.N*best.K {
			best, ok = s, true
		}
	}
	return best, ok
}

func (j *job) matMulCooperatively(out *op.Array, p *product, a, b *side, shape driver.MatrixShape) {
	s := shader.MatmulCooperative{
		M: shape.M, N: shape.N, K: shape.K, AAlong: a.isAlong(), BAlong: b.isAlong(), A: a.read(a.isAlong()), B: b.read(b.isAlong()),
	}
	var t tiling
	for _, fragments := range []int{8, 4} { // along each side of a tile
		s.Subgroups = min(fragments, threads/j.Features.SubgroupSize)
		s.Threads, s.Down, s.Across = s.Subgroups*j.Features.SubgroupSize, fragments/2, 2*fragments/s.Subgroups
		// What counts here is the number of tiles, and not the width of the device's subgroups.
		if t = (tiling{fragments * shape.M, fragments * shape.N, 32 * fragments, 1}); p.suits(t) && !j.Features.IsSoftware {
			break
		}
	}
	j.multiply(out, p, t, &s.Pass, &s)
}
