package kernel

import (
	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

// maxPackedDepth is the longest inner axis that one workgroup packs or rounds.
const maxPackedDepth = 1 << 19

func runPackMatrix(j *job) {
	w, panels := &j.In[0], &j.Out[0]
	if w.Shape[0] > maxPackedDepth || !isAligned(panels, 4) {
		j.refuse()
	}
	j.dispatch(&shader.PackMatrix{
		Threads: threads, Type: w.DType, Src: shader.Read(w), Panels: shader.Write(panels),
		Rows: w.Shape[0], Cols: w.Shape[1], Down: w.Strides[0], Across: w.Strides[1],
	}, panels.Shape[0])
}

// sideOf returns a matrix of words at the start of an array.
func sideOf(a *op.Array, dt op.DType, lines, depth, lineStep, depthStep int) side {
	layout := op.Layout{Rank: 2, Shape: [op.MaxRank]int{lines, depth}, Strides: [op.MaxRank]int{lineStep, depthStep}}
	return side{Array: op.Array{Data: a.Data, DType: dt, Layout: layout}}
}

func panelsOf(panels *op.Array, dt op.DType, cols, depth int) side {
	s := sideOf(panels, dt, cols, depth, 1, op.PanelCols)
	s.panelStep = panels.Shape[1] * op.PanelCols
	return s
}

func runPackedMatMul(j *job) {
	args, out := j.Args.Packed(), &j.Out[0]
	x, w := sideOf(&j.In[0], op.Float32, out.Len()/args.Cols, args.Rows, args.Rows, 1), panelsOf(&j.In[1], op.Float32, args.Cols, args.Rows)
	j.matMul(out, &x, &w)
	if at := args.Input[op.Bias]; at != 0 {
		add := op.Call{Op: op.Add, In: []op.Array{*out, j.In[at]}, Out: j.Out}
		_ = add.In[1].BroadcastTo(out.Dims()) // it has a value for each column
		j.chain([]op.Link{{Call: &add, From: [2]int{op.Outside, op.Outside}}})
	}
}

// factor returns an optional input of IntegerMatMul, and its step from one row or column to the next.
func (j *job) factor(f op.Factor) (values shader.In, step int) {
	at := j.Args.Packed().Input[f]
	if at == 0 {
		return values, 0
	}
	return shader.Read(&j.In[at]), min(j.In[at].Len()-1, 1)
}

func runIntegerMatMul(j *job) {
	args, sums := j.Args.Packed(), j.Out[0]
	if args.Rows > maxPackedDepth {
		j.refuse()
	}
	sums.DType = op.Int32 // until the last pass scales them
	p := product{batches: 1, rows: sums.Len() / args.Cols, cols: args.Cols, depth: groupsOf(args.Rows, 4)}
	levels, terms := j.quantizeRows(p.rows)
	panels := j.dense(&j.In[1], 4)
	a, b := sideOf(&levels, op.Int32, p.rows, p.depth, levels.Shape[1], 1), panelsOf(&panels, op.Int32, p.cols, p.depth)
	tile := j.squareTileFor(&p)
	t := tile.tiling()
	s := shader.IntegerMatmul{
		Threads: t.threads, Side: tile.side, Quads: tile.quads, A: a.read(true), B: b.read(false), Terms: shader.Read(&terms), Words: p.depth,
		Finishes: p.depth > 0 && j.cutOf(&p, t).partDepth >= p.depth,
	}
	s.Zeros, s.ZeroStep = j.factor(op.WZero)
	s.Scales, s.ScaleStep = j.factor(op.WScale)
	s.Biases, s.BiasStep = j.factor(op.Bias)
	if panels.DType == op.Uint8 {
		s.Flip = 0x80
	}
	program := j.withDot((*shader.IntegerMatmulDot)(&s), &s)
	j.multiply(&sums, &p, t, &s.Pass, program)
	// If the sums took several dispatches, or none, one more finishes them.
	if !s.Finishes {
		s.Pass = p.passInto(&sums)
		s.Pass.Adds, s.Finishes = true, true
		j.dispatch(program, p.tiles(t))
	}
}

// quantizeRows returns what quantize_rows.comp makes of the left operand of IntegerMatMul.
func (j *job) quantizeRows(rows int) (levels, terms op.Array) {
	args, x := j.Args.Packed(), &j.In[0]
	levels, terms = j.temp(op.Int32, rows, 4*groupsOf(args.Rows, 16)), j.temp(op.Int32, rows, 4)
	s := shader.QuantizeRows{
		Threads: spanThreads, Type: x.DType, Src: shader.Read(x), Levels: shader.Write(&levels), Terms: shader.Write(&terms),
		Depth: args.Rows, RowWords: levels.Shape[1],
	}
	s.Scales, s.ScaleStep = j.factor(op.XScale)
	s.Zeros, s.ZeroStep = j.factor(op.XZero)
	// An absent zero point is at position 0, so it has the type of x.
	if j.In[args.Input[op.XZero]].DType == op.Int8 {
		s.Flip = 0x80
	}
	if args.WholeTensor {
		const maxBounds, leastLength = 256, 4096
		length := max(groupsOf(x.Len(), maxBounds), leastLength)
		bounds := j.workspace(op.Float32, groupsOf(x.Len(), length), 2)
		j.dispatch(&shader.FindBounds{Threads: threads, Src: shader.Read(x), Bounds: shader.Write(&bounds), Count: x.Len(), PartLength: length}, bounds.Shape[0])
		s.Bounded, s.BoundedCount = shader.Read(&bounds), bounds.Len()
	} else if x.DType == op.Float32 && args.Input[op.XScale] == 0 {
		s.Bounded, s.BoundedStep, s.BoundedCount = s.Src, args.Rows, args.Rows
	}
	j.dispatch(&s, rows)
	return levels, terms
}
