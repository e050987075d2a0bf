package kernel

import (
	"math"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

const (
	// These repeat the sizes in attention_tiled.comp and attention_rows.comp.
	keyBlock      = 64
	attentionTile = 64
	fewRowsTile   = 8
	fewRowsWidth  = 256
	// fewRows is the most rows of an item that attention_rows.comp takes.
	fewRows = 2 * fewRowsTile
)

// An attention holds the parameters of either shader. attention.glsl explains items, rows and parts.
type attention struct {
	shader.AttentionTiled
	items int
}

func runAttention(j *job) {
	q, k, v, args := &j.In[0], &j.In[1], &j.In[2], j.Args.Attention()
	mask := new(op.Array)
	if len(j.In) > 3 {
		mask = &j.In[3]
	}
	a := newAttention(q, k, v, mask, &j.Out[0])
	a.Scale, a.Causal = float32(args.Scale), args.Causal
	a.Pages = []shader.In{shader.Read(k), shader.Read(v)}

	rows := a.Queries * a.Heads
	if a.Rows = attentionTile; rows <= fewRows && a.Width <= fewRowsWidth {
		a.Rows = tileOfFew(rows)
	}
	a.Tiles = groupsOf(rows, a.Rows)
	j.attend(a, a.Keys)
}

func tileOfFew(rows int) int {
	switch {
	case rows == 1:
		return 1
	case rows <= fewRowsTile/2:
		return fewRowsTile / 2
	}
	return fewRowsTile
}

func runPagedAttention(j *job) {
	table, pages, args := &j.In[1], j.In[2:], j.Args.Paged()
	groups, tokens := pages[0].Shape[1], j.In[0].Shape[0]
	heads := j.In[0].Shape[1] / groups
	// byGroup views [rows, heads, width] as [groups, heads, rows, width].
	byGroup := func(x *op.Array, groupStep, headStep int) *op.Array {
		return &op.Array{Data: x.Data, DType: x.DType, Layout: op.Layout{
			Rank:    4,
			Shape:   [op.MaxRank]int{groups, heads, x.Shape[0], x.Shape[2]},
			Strides: [op.MaxRank]int{groupStep * x.Strides[1], headStep * x.Strides[1], x.Strides[0], x.Strides[2]},
		}}
	}
	a := newAttention(byGroup(&j.In[0], heads, 1), byGroup(&pages[0], 1, 0), byGroup(&pages[1], 1, 0), new(op.Array), byGroup(&j.Out[0], heads, 1))
	a.Scale, a.Causal, a.Window = float32(args.Scale), true, min(args.Window, args.MostKeys)
	a.Table, a.Sequences, a.Pages = shader.Read(table), table.Shape[0], make([]shader.In, len(pages))
	for i := range pages {
		a.Pages[i] = shader.Read(&pages[i])
		a.Vectors = a.Vectors && isAligned(&pages[i], 4*a.Type.Size())
	}
	// A tile spans the window of its first query and its own keys, or all the keys of rivals.
	keys := args.MostKeys
	if a.Window > 0 {
		keys = min(keys, a.Window+args.MostQueries-1)
	}

	// A batch may mix prompts with sequences that decode, and each kind gets its own shader.
	few := 0
	if a.Width <= fewRowsWidth {
		few = min(fewRows/heads, args.MostQueries)
	}
	if args.MostQueries > few {
		a.FewestQueries, a.MostQueries, a.Rows = few+1, args.MostQueries, attentionTile
		a.Tiles = tokens*heads/a.Rows + a.Sequences
		j.attend(a, keys)
	}
	if args.FewestQueries <= few {
		a.FewestQueries, a.MostQueries, a.Rows = 1, few, tileOfFew(few*heads)
		a.SequenceTiles = groupsOf(few*heads, a.Rows)
		a.Tiles = a.Sequences * a.SequenceTiles
		j.attend(a, keys)
	}
}

// newAttention describes operands that have the same batch axes. The mask may be the zero Array.
func newAttention(q, k, v, mask, result *op.Array) *attention {
	row, column := q.Rank-2, q.Rank-1
	hasQuads := func(a *op.Array) bool { return liesInQuads(a, column) }
	a := &attention{items: 1, AttentionTiled: shader.AttentionTiled{
		Threads: threads, Type: q.DType, Vectors: hasQuads(q) && hasQuads(k) && hasQuads(v) && hasQuads(result), Columns: 64,
		Q: shader.Read(q), Result: shader.Write(result), ResultStride: result.Strides[row],
		QStrides: [2]int(q.Strides[row:]), KStrides: [2]int(k.Strides[row:]), VStrides: [2]int(v.Strides[row:]),
		Heads: 1, Queries: q.Shape[row], Keys: k.Shape[row], Slots: k.Shape[row], Width: q.Shape[column], ValueWidth: v.Shape[column],
	}}
	for a.Columns < min(a.ValueWidth, 256) {
		a.Columns *= 2
	}
	a.Slices = groupsOf(a.ValueWidth, a.Columns)

	var items, heads op.AxisSet
	for axis := range row {
		if k.Strides[axis] == 0 && v.Strides[axis] == 0 {
			heads, a.Heads = heads|1<<axis, a.Heads*q.Shape[axis]
		} else {
			items, a.items = items|1<<axis, a.items*q.Shape[axis]
		}
	}
	a.QItems, a.QHeads = shader.Among(q, items), shader.Among(q, heads)
	a.ResultItems, a.ResultHeads = shader.Among(result, items), shader.Among(result, heads)
	a.KItems, a.VItems = shader.Among(k, items), shader.Among(v, items)
	if mask.Rank > 0 {
		a.Mask, a.MaskIsBool, a.MaskStrides = shader.Read(mask), mask.DType == op.Bool, [2]int(mask.Strides[row:])
		a.MaskItems, a.MaskHeads = shader.Among(mask, items), shader.Among(mask, heads)
	}
	return a
}

// attend runs all the tiles, none of which spans more than so many keys.
func (j *job) attend(a *attention, keys int) {
	// The rounds of all the loops for one block of keys, at most.
	mostBlocks := loopRounds / (2*a.Width + 384)
	blocks, tiles := max(groupsOf(keys, keyBlock), 1), a.items*a.Tiles
	if a.Type == op.Float64 || mostBlocks == 0 || blocks > mostBlocks*loopRounds/2 || keys > math.MaxInt32 {
		j.refuse()
		return
	}
	var program shader.Program = &a.AttentionTiled
	wanted, fewestBlocks := j.busyGroups(threads), 4
	if a.Rows < attentionTile {
		// These wait for memory, so more should be under way.
		program, wanted, fewestBlocks = (*shader.AttentionRows)(&a.AttentionTiled), 2*wanted, 2
	}
	each := min(max(groupsOf(blocks, groupsOf(wanted, tiles*a.Slices)), fewestBlocks), blocks, mostBlocks)
	a.Parts, a.PartKeys = groupsOf(blocks, each), each*keyBlock

	// Tiles take turns with the scratch, so it does not grow with the product of queries and keys.
	pitch := 4 * groupsOf(a.ValueWidth, 4)
	work := a.Slices * blocks * keyBlock * max(a.Rows, fewRows) * (a.Width + a.Columns)
	atOnce := j.atOnce(tiles, work)
	var states, sums op.Array
	if a.Parts > 1 {
		atOnce = min(atOnce, max(smallScratch/(a.Rows*a.Parts*pitch), 1))
		states, sums = j.partialSums(atOnce*a.Rows*a.Parts*4), j.partialSums(atOnce*a.Rows*a.Parts*pitch)
		a.States, a.Sums = shader.Write(&states), shader.Write(&sums)
	}
	for a.FirstTile = 0; a.FirstTile < tiles; a.FirstTile += atOnce {
		n := min(atOnce, tiles-a.FirstTile)
		j.dispatchLong(program, n*a.Slices*a.Parts, n*work)
		if a.Parts > 1 {
			const mergeThreads = 64
			j.dispatch(&shader.AttentionMerge{
				Threads: mergeThreads, Type: a.Type, States: shader.Read(&states), Sums: shader.Read(&sums), Result: a.Result,
				Rows: n * a.Rows, Parts: a.Parts, Width: a.ValueWidth, Pitch: pitch,
			}, groupsOf(n*a.Rows*a.ValueWidth, mergeThreads))
		}
	}
}
