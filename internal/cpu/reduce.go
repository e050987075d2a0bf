package cpu

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

// A reduction works on groups of neighbouring outputs. Where there are too few
// groups to share out, it also cuts the reduced positions into segments. Both
// depend on the layout alone, so the order of a sum does too.
type reductionState struct {
	*reducer
	reduced  walk     // j.walk has the axes that are kept
	dtype    op.DType // of the blocks that the reducer folds
	method   method
	width    int // outputs in a group
	segments int
	partials []partial // for each segment, those of all outputs; unused if there is one
}

// A method is a way to reduce a group.
type method uint8

const (
	oneByOne    method = iota // fold blocks of one output after another
	sideBySide                // load a block for all the outputs, and fold each one's part
	whereItLies               // fold each output's dense line, which needs no loading, at once
	byRows                    // combine whole rows of outputs
)

const (
	// lineGroup is how many strided lines are read together, to use whole cache lines.
	lineGroup = 16
	// maxPartials bounds the outputs times the segments.
	maxPartials = 1 << 14
	maxSegments = 64
	// longBlockLen is how much of a dense line is folded at once, by a fold that reads it only once.
	longBlockLen = 8 * blockLen
	// These keep joining segments cheap beside reducing them.
	minSegmentLen  = 128
	minSegmentRows = 256
	partialBytes   = int(unsafe.Sizeof(partial{}))
)

func runReduction(j *job) error {
	in, r := &j.In[0], &j.reduction
	j.dst, j.src = operandOf(&j.Out[0]), operandOf(in)
	mayWrap := j.Op == op.Sum || j.Op == op.Prod
	if r.dtype = computeType(in.DType); op.Integers.Has(in.DType) && (mayWrap || in.DType != op.Int32) {
		r.dtype = op.Int64
	}
	r.reducer = &reducers[r.dtype][j.Op]
	j.walk.over(^j.Args.Reduce().Axes, &in.Layout)
	r.reduced.over(j.Args.Reduce().Axes, &in.Layout)
	outputs, count := j.walk.len, r.reduced.len
	if count == 0 {
		return j.fill(r.empty)
	}
	if j.Op.Spec().PositionBound == nil {
		r.reduced.sortByStep()
	}
	line := &r.reduced.axes[0]
	if isHalf(in.DType) && (j.Op == op.Sum || j.Op == op.Mean) && r.reduced.rank == 1 && line.steps[0] == 1 && line.size >= longRow {
		r.dtype, r.reducer = in.DType, &halfSums[formatOf(in.DType)]
	}
	j.chooseGroups()

	groups, cost := ceilDiv(outputs, r.width), min(count, maxBytes/blockLen)*r.width
	r.segments = max(min(maxSegments/groups, maxPartials/outputs, cost/chunkWork, count/minSegmentLen), 1)
	if r.method == byRows {
		r.segments = min(r.segments, max(count/minSegmentRows, 1))
	}
	p := plan{
		units: groups * r.segments, cost: cost/r.segments + 8*r.width,
		buffered: true, extra: r.width * partialBytes, body: reduceGroups,
	}
	if r.segments == 1 {
		return j.run(p)
	}
	memory, err := j.Host.Workspace(r.segments * outputs * partialBytes)
	if err != nil {
		return err
	}
	r.partials = slice[partial](unsafe.Pointer(&memory[0]), r.segments*outputs)
	if err := j.run(p); err != nil {
		return err
	}
	return j.run(plan{units: outputs, cost: chunkWork / blockLen, buffered: true, body: joinSegments})
}

func (j *job) chooseGroups() {
	r := &j.reduction
	kept, reduced := &j.walk.axes[0], &r.reduced.axes[0]
	outer := kept.size > 1 && kept.steps[0] < reduced.steps[0]
	switch {
	case combines(j.Op) && kept.size >= 2*lineGroup && (outer || reduced.size <= shortRow):
		r.method, r.width = byRows, blockLen
	case r.reduced.rank == 1 && reduced.steps[0] == 1 && reduced.size <= blockLen && r.dtype == j.src.dtype:
		r.method, r.width = whereItLies, min(chunkWork/reduced.size, blockLen)
	case r.reduced.rank <= 1 && reduced.size <= blockLen/lineGroup:
		r.method, r.width = sideBySide, blockLen/reduced.size
	case outer && !isHalf(r.dtype):
		r.method, r.width = sideBySide, lineGroup
	default:
		r.method, r.width = oneByOne, min(max(chunkWork/r.reduced.len, 1), blockLen)
	}
	r.width = min(r.width, kept.size)
}

// segment returns the range of reduced positions in segment i.
func (r *reductionState) segment(i int) (from, to int) {
	if r.segments == 1 {
		return 0, r.reduced.len
	}
	size, longer := r.reduced.len/r.segments, r.reduced.len%r.segments
	return i*size + min(i, longer), (i+1)*size + min(i+1, longer)
}

func reduceGroups(j *job, t thread, from, to int) error {
	r := &j.reduction
	for unit := from; unit < to; unit++ {
		first, segment := unit/r.segments*r.width, unit%r.segments
		var c cursor
		for c.start(&j.walk, first, min(first+r.width, j.walk.len)); c.nextRun(r.width); {
			outputs, partials := c.tile(0, j.src), slice[partial](t.extra, c.cols)
			if r.segments > 1 {
				partials = r.partials[segment*j.walk.len+c.pos:][:c.cols]
			}
			var err error
			switch r.method {
			case byRows:
				err = j.combineRows(t, partials, &outputs, segment)
			case whereItLies:
				for i := range partials {
					partials[i] = r.fold(outputs.at(i*outputs.step).data, r.reduced.len)
				}
			case sideBySide:
				err = j.foldLines(t, partials, &outputs, segment)
			default:
				for i := 0; i < len(partials) && err == nil; i++ {
					outputs.operand = j.src.at(c.offsets[0] + i*outputs.step)
					err = j.foldLines(t, partials[i:i+1], &outputs, segment)
				}
			}
			if err == nil && r.segments == 1 {
				err = j.finish(t, partials, c.pos)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// foldLines reduces a segment for each output, whose first inputs are in starts.
func (j *job) foldLines(t thread, partials []partial, starts *tile, segment int) error {
	r, pace := &j.reduction, pacer{host: j.Host}
	from, to := r.segment(segment)
	limit := blockLen
	if line := &r.reduced.axes[0]; line.steps[0] == 1 && line.size >= longBlockLen && r.dtype == j.src.dtype && combines(j.Op) {
		limit = longBlockLen
	}
	var c cursor
	c.start(&r.reduced, from, to)
	for alone := len(partials) == 1; alone && c.next(limit) || !alone && c.nextRun(blockLen/len(partials)); {
		src, n := c.tile(0, starts.operand), c.rows*c.cols
		if !alone {
			src.rows, src.rowStep = len(partials), starts.step
		}
		lines := operand{t.loadAs(r.dtype, &src), r.dtype}
		for i := range partials {
			p := r.fold(lines.at(i*n).data, n)
			if c.pos > from {
				p = r.merge(partials[i], p, c.pos-from, n)
			}
			partials[i] = p
		}
		if err := pace.did(src.len()); err != nil {
			return err
		}
	}
	return nil
}

func joinSegments(j *job, t thread, from, to int) error {
	r := &j.reduction
	joined := r.partials[from:to]
	for segment := 1; segment < r.segments; segment++ {
		start, end := r.segment(segment)
		for i, p := range r.partials[segment*j.walk.len:][from:to] {
			joined[i] = r.merge(joined[i], p, start, end-start)
		}
	}
	return j.finish(t, joined, from)
}

// finish writes at most a block of outputs, starting at first.
func (j *job) finish(t thread, partials []partial, first int) error {
	if j.Op == op.PeakLogit {
		if err := checkPeaks(partials, first); err != nil {
			return err
		}
	}
	results := operand{t.in[2].data(), op.Int64}
	if op.Floats.Has(j.dst.dtype) {
		results.dtype = op.Float64
		finishFloats(slice[float64](results.data, len(partials)), partials, j.Call, j.reduction.reduced.len)
	} else {
		finishIntegers(slice[int64](results.data, len(partials)), partials, j.Call)
	}
	t.convertRow(j.dst.at(first), results, len(partials))
	return nil
}
