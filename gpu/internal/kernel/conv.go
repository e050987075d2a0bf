package kernel

import (
	"math"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

// A correlation holds the parameters of either shader. conv.glsl explains them, and their order of axes.
type correlation struct {
	shader.ConvTiled
	groups int
	// These are the most in any phase, along each axis.
	positions, taps [2]int
}

func (c *correlation) addPhase(axis, positions, taps, origin, filtersAt, resultAt int) {
	c.Phases = append(c.Phases, positions, taps, origin, filtersAt, resultAt)
	c.PhaseCounts[axis]++
	c.positions[axis], c.taps[axis] = max(c.positions[axis], positions), max(c.taps[axis], taps)
}

// groupedStrides returns the strides of the groups into which one of an array's first two axes is cut,
// then of one of those two axes, of the other, and of the last two.
func groupedStrides(a *op.Array, groups, cut, first int) [5]int {
	return [5]int{a.Shape[cut] / groups * a.Strides[cut], a.Strides[first], a.Strides[1-first], a.Strides[2], a.Strides[3]}
}

func runConv(j *job) {
	x, weight, y, args := &j.In[0], &j.In[1], &j.Out[0], j.Args.Conv()
	n := args.Groups
	c := &correlation{groups: n, ConvTiled: shader.ConvTiled{
		FilterStrides: groupedStrides(weight, n, 0, 0), SourceStrides: groupedStrides(x, n, 1, 0), ResultStrides: groupedStrides(y, n, 1, 1),
		Rows: weight.Shape[0] / n, Images: x.Shape[0], Channels: weight.Shape[1],
	}}
	if len(j.In) > 2 {
		c.Bias, c.BiasStride = shader.Read(&j.In[2]), j.In[2].Strides[0]
	}
	for i := range 2 {
		c.PositionSteps[i], c.TapSteps[i] = int(args.Stride[i]), int(args.Dilation[i])
		c.addPhase(i, y.Shape[2+i], weight.Shape[2+i], -int(args.Padding[i]), 0, 0)
	}
	j.correlate(c, weight, x, x)
}

// runConvWeightGradient convolves the images by the gradient, with batch and channels changing places.
func runConvWeightGradient(j *job) {
	g, x, weight, args := &j.In[0], &j.In[1], &j.Out[0], j.Args.Conv()
	n := args.Groups
	c := &correlation{groups: n, ConvTiled: shader.ConvTiled{
		FilterStrides: groupedStrides(g, n, 1, 1), SourceStrides: groupedStrides(x, n, 1, 1), ResultStrides: groupedStrides(weight, n, 0, 0),
		Rows: weight.Shape[0] / n, Images: weight.Shape[1], Channels: x.Shape[0], SourceAlongDepth: true,
	}}
	for i := range 2 {
		c.PositionSteps[i], c.TapSteps[i] = int(args.Dilation[i]), int(args.Stride[i])
		c.addPhase(i, weight.Shape[2+i], g.Shape[2+i], -int(args.Padding[i]), 0, 0)
	}
	j.correlate(c, g, x, x)
}

// runConvInputGradient groups the pixels into phases by their remainder modulo the stride. Only every
// few taps reach the pixels of a phase, so no time goes on the others.
func runConvInputGradient(j *job) {
	g, weight, x, args := &j.In[0], &j.In[1], &j.Out[0], j.Args.Conv()
	n := args.Groups
	c := &correlation{groups: n, ConvTiled: shader.ConvTiled{
		FilterStrides: groupedStrides(weight, n, 0, 1), SourceStrides: groupedStrides(g, n, 1, 0), ResultStrides: groupedStrides(x, n, 1, 1),
		Rows: weight.Shape[1], Images: x.Shape[0], Channels: weight.Shape[0] / n,
	}}
	for i := range 2 {
		stride, dilation, padding, size := int(args.Stride[i]), int(args.Dilation[i]), int(args.Padding[i]), weight.Shape[2+i]
		period := 1
		for period*dilation%stride != 0 {
			period++
		}
		firstTaps := make([]int, stride) // by phase, plus 1
		for tap := range min(period, size) {
			firstTaps[(tap*dilation+padding*(stride-1))%stride] = tap + 1
		}
		for phase := range min(stride, x.Shape[2+i]) {
			tap, taps := max(firstTaps[phase]-1, 0), 0
			if firstTaps[phase] > 0 {
				taps = groupsOf(size-tap, period)
			}
			c.addPhase(i, groupsOf(x.Shape[2+i]-phase, stride), taps, (phase+padding-tap*dilation)/stride, tap*weight.Strides[2+i], phase*x.Strides[2+i])
		}
		c.PositionSteps[i], c.TapSteps[i] = 1, -period*dilation/stride
		c.FilterStrides[3+i] *= period
		c.ResultStrides[3+i] *= stride
	}
	j.correlate(c, weight, g, x)
}

// fitsPadded reports whether 31 bits can count the rows and columns of images with their padding.
func fitsPadded(images *op.Array, w *op.Window) bool {
	return max(images.Shape[2], images.Shape[3])+2*op.MaxWindow+int(max(w.Extra[0], w.Extra[1], 0)) <= math.MaxInt32
}

const (
	// directRows is the most rows for which most of a tile of 64 would be wasted.
	directRows    = 4
	directThreads = 64
	// A part has at most mostDepth, which keeps a thread's loops short, and is cut down to fill the card
	// only as far as leastDepth, for each thread that shares it.
	mostDepth, leastDepth = 16384, 128
)

// correlate computes the call's result. The images are whichever operand the padding belongs to.
func (j *job) correlate(c *correlation, filters, source, images *op.Array) {
	result := &j.Out[0]
	columns, depth := c.Images*c.positions[0]*c.positions[1], c.Channels*c.taps[0]*c.taps[1]
	if result.DType == op.Float64 || !fitsPadded(images, &j.Args.Conv().Window) || depth > mostDepth*loopRounds {
		j.refuse()
		return
	}
	c.Type, c.Filters, c.Source, c.Extents = result.DType, shader.Read(filters), shader.Read(source), [2]int(source.Shape[2:])
	c.FiltersAlongDepth = c.FilterStrides[1] != 1
	tilesOf := func(rows, cols int) int {
		c.TileRows, c.TileColumns, c.RowTiles, c.ColumnTiles = rows, cols, groupsOf(c.Rows, rows), groupsOf(columns, cols)
		return c.groups * c.PhaseCounts[0] * c.PhaseCounts[1] * c.RowTiles * c.ColumnTiles
	}

	var program shader.Program = &c.ConvTiled
	var tiles int
	wanted, least, slowness := j.busyGroups(threads), leastDepth, 1
	if c.Threads = threads; c.Rows <= directRows {
		program, c.Threads, wanted, slowness = (*shader.ConvDirect)(&c.ConvTiled), directThreads, 2*j.busyGroups(directThreads), 16
		if tiles = tilesOf(1, 4*directThreads); depth >= directThreads && (c.SourceAlongDepth || columns < directThreads) {
			tiles, least = tilesOf(1, 4), directThreads*leastDepth/8
		}
	} else if tiles = tilesOf(64, 64); !j.Features.IsSoftware {
		// Large tiles load less for each product, but they must be well filled and still be many.
		if tiles = tilesOf(128, 128); tiles < wanted || c.RowTiles*128-c.Rows >= 64 {
			if tiles = tilesOf(64, 128); tiles < wanted || columns <= 64 {
				tiles = tilesOf(64, 64)
			}
		}
	}
	parts := min(groupsOf(wanted, tiles), smallScratch/result.Len())
	c.PartDepth = min(max(16*groupsOf(depth, 16*max(parts, 1)), least), mostDepth)
	c.Parts = max(groupsOf(depth, c.PartDepth), 1)

	sums := *result
	if c.Parts > 1 {
		sums, c.PartStride = j.partialSums(c.Parts*result.Len()), result.Len()
	}
	c.Result = shader.Write(&sums)
	tiles *= c.Parts
	work := slowness * c.TileRows * c.TileColumns * min(depth, c.PartDepth)
	atOnce := j.atOnce(tiles, work)
	for c.FirstTile = 0; c.FirstTile < tiles; c.FirstTile += atOnce {
		n := min(atOnce, tiles-c.FirstTile)
		j.dispatchLong(program, n, n*work)
	}
	if c.Parts > 1 {
		j.dispatch(&shader.AddParts{
			Threads: threads, Type: c.Type, Src: shader.Read(&sums), Dst: shader.Write(result), Parts: c.Parts, Count: result.Len(),
		}, groupsOf(result.Len(), threads))
	}
}
