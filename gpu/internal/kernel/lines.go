package kernel

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

// lines are the elements of an input along some axes, for each position on the others. In both arrays,
// the axes along the lines come last, from split on. The others are in the order that the input has in
// memory, so that neighbouring lines lie as close together as they can.
type lines struct {
	src, dst      op.Array
	split         int
	count, length int
}

// linesOf takes an output with an axis for each of the input's. Unless inOrder is set, it also puts the
// axes along the lines in the order that they have in memory.
func linesOf(src, dst *op.Array, along op.AxisSet, inOrder bool) lines {
	var buf [op.MaxRank]int
	axes, l := buf[:0], lines{src: *src, dst: *dst}
	for _, isAlong := range [...]bool{false, true} {
		l.split = len(axes)
		for axis, size := range src.Dims() {
			if along.Has(axis) == isAlong && size != 1 {
				axes = append(axes, axis)
			}
		}
		if !isAlong || !inOrder {
			slices.SortStableFunc(axes[l.split:], func(a, b int) int { return cmp.Compare(distance(src.Strides[b]), distance(src.Strides[a])) })
		}
	}
	for i, axis := range axes {
		l.src.Shape[i], l.src.Strides[i] = src.Shape[axis], src.Strides[axis]
		l.dst.Shape[i], l.dst.Strides[i] = dst.Shape[axis], dst.Strides[axis]
	}
	l.src.Rank, l.dst.Rank = len(axes), len(axes)
	l.count, l.length = op.Count(l.src.Shape[:l.split]), op.Count(l.src.Shape[l.split:len(axes)])
	return l
}

// distance orders strides. It makes 0 the greatest, since nothing is gained by walking a repeated axis first.
func distance(stride int) uint { return uint(stride - 1) }

// axisLines returns the lines along one axis of the first input and output.
func (j *job) axisLines(axis int) lines {
	dst := j.Out[0]
	if dst.Rank == 0 {
		dst.Layout = j.In[0].Layout // where the shape rule has given a scalar an axis
	}
	return linesOf(&j.In[0], &dst, 1<<axis, true)
}

func (l *lines) starts() shader.Layout    { return shader.Axes(&l.src, 0, l.split) }
func (l *lines) along() shader.Layout     { return shader.Axes(&l.src, l.split, l.src.Rank) }
func (l *lines) dstStarts() shader.Layout { return shader.Axes(&l.dst, 0, l.split) }

// srcStep and dstStep are for lines along one axis, which is missing if its size is 1.
func (l *lines) srcStep() int { return l.src.Strides[min(l.split, op.MaxRank-1)] }
func (l *lines) dstStep() int { return l.dst.Strides[min(l.split, op.MaxRank-1)] }

// liesInQuads reports whether an array's lines, which run along its axes from split on, can be read or
// written four elements at a time.
func liesInQuads(a *op.Array, split int) bool {
	axis, run := a.Rank-1, 1
	for ; axis >= split && a.Strides[axis] == run; axis-- {
		run *= a.Shape[axis]
	}
	for ; axis >= 0; axis-- {
		if a.Shape[axis] > 1 && a.Strides[axis]%4 != 0 {
			return false
		}
	}
	return run%4 == 0 && isAligned(a, 4*a.DType.Size())
}

// A lineTiling shares out lines among threads. lines.glsl explains its terms.
type lineTiling struct {
	count, length, lanes, rounds, segments int
	across                                 bool
}

const (
	laneItems = 16 // ITEMS in lines.glsl
	// maxRounds bounds the partials that a lane merges one after another, and so the error of a sum.
	maxRounds = 16
	// A line of up to fewRounds is not worth a second dispatch.
	fewRounds = 4
	// fullGroups is enough workgroups to keep a large card busy.
	fullGroups = 1024
	// sideBySide is how many neighbouring lines make a load that wastes no bandwidth.
	sideBySide = 32
)

func (l *lines) tile() lineTiling {
	t := lineTiling{count: l.count, length: l.length, lanes: min(powerOfTwoFrom(groupsOf(l.length, laneItems)), threads)}
	if inner := l.split - 1; inner >= 0 && l.length > 1 && distance(l.src.Strides[inner]) < distance(l.src.Strides[l.src.Rank-1]) {
		t.across, t.lanes = true, min(t.lanes, threads/min(powerOfTwoFrom(l.src.Shape[inner]), sideBySide))
	}
	rounds := groupsOf(l.length, t.lanes*laneItems)
	if t.segments = 1; rounds > fewRounds {
		t.segments = groupsOf(rounds, min(groupsOf(t.groups()*rounds, fullGroups), maxRounds))
	}
	t.rounds = groupsOf(rounds, t.segments)
	return t
}

func (t *lineTiling) groups() int { return groupsOf(t.count, threads/t.lanes) * t.segments }

func (t *lineTiling) params() [6]int {
	across := 0
	if t.across {
		across = 1
	}
	return [...]int{t.count, t.length, t.lanes, t.rounds, t.segments, across}
}

// powerOfTwoFrom returns the least power of two that is at least n, which is positive.
func powerOfTwoFrom(n int) int { return 1 << bits.Len(uint(n-1)) }

// scratch returns 64-bit words that last for the call. The budget is charged for them unless they are few.
func (j *job) scratch(shape ...int) op.Array {
	const few = 1 << 17
	if op.Count(shape) <= few {
		return j.workspace(op.Int64, shape...)
	}
	return j.temp(op.Int64, shape...)
}

// segmentRecords returns scratch with so many words for each segment of each line. It also describes
// those records as lines of elements that have no type.
func (j *job) segmentRecords(t *lineTiling, words int) (op.Array, lines) {
	a := op.Array{Layout: op.Layout{Rank: 2, Shape: [op.MaxRank]int{t.count, t.segments}}}
	a.Pack()
	return j.scratch(t.count, t.segments, words), linesOf(&a, &a, 1<<1, true)
}
