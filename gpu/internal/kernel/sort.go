package kernel

import (
	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

// These are TILE and MERGED in sort.comp.
const (
	sortTile        = 2048
	mergedPerThread = 8
)

func runSort(j *job) {
	args := j.Args.Sort()
	l := j.axisLines(args.Axis)
	j.sort(&l, args.Count, &shader.Sort{
		Wide: l.src.DType.Size() == 8, Descending: args.Descending,
		Values: shader.Write(&j.Out[0]), Positions: shader.Write(&j.Out[1]),
	})
}

// sortIndices returns pairs of an index and its position along an axis, in the order of both. An index
// that is not below the limit becomes the greatest uint32. A line that is broadcast is sorted only once.
func (j *job) sortIndices(indices *op.Array, axis, limit int) op.Array {
	distinct := *indices
	distinct.DropRepeats()
	distinct.Shape[axis] = indices.Shape[axis]
	entries := j.scratch(distinct.Dims()...)
	l := linesOf(&distinct, &entries, 1<<axis, true)
	j.sort(&l, l.length, &shader.Sort{Limit: limit, Positions: shader.Write(&entries)})
	_ = entries.BroadcastTo(indices.Dims()) // they differ only in axes of size 1
	return entries
}

// sort completes p, which has the results, and finds the first k entries of each line.
func (j *job) sort(l *lines, k int, p *shader.Sort) {
	p.Threads, p.Lines, p.Count, p.DstStarts, p.DstStep = threads, l.count, l.length, l.dstStarts(), l.dstStep()
	p.Src, p.SrcType, p.Starts, p.SrcStep = shader.Read(&l.src), int(l.src.DType), l.starts(), l.srcStep()
	words := 1
	if p.Wide {
		words = 2
	}
	var buffers [2]op.Array // no pass writes more than the one before
	for pass := 0; ; pass++ {
		// While a tile drops most of its entries, sorting tiles again takes fewer passes than merging.
		p.Merges = pass > 0 && k > sortTile/4
		var span, groups int
		if p.Merges {
			p.Width = p.Kept
			span = min(2*p.Width, p.Count)
			p.Kept = min(span, k)
			groups = groupsOf(l.count*groupsOf(p.Count, span)*groupsOf(p.Kept, mergedPerThread), threads)
		} else {
			p.Width = min(powerOfTwoFrom(p.Count), sortTile)
			span, p.Kept = p.Width, min(p.Width, k)
			groups = groupsOf(l.count, sortTile/span) * groupsOf(p.Count, span)
		}
		p.SortedCount = p.Count/span*p.Kept + min(p.Count%span, p.Kept)
		if p.Count <= span {
			p.Sorted = shader.Out{}
			j.dispatch(p, groups)
			return
		}
		sorted := &buffers[pass%2]
		if pass < len(buffers) {
			*sorted = j.scratch(l.count, p.SortedCount, words)
		}
		p.Sorted = shader.Write(sorted)
		j.dispatch(p, groups)
		p.Entries, p.Count = shader.Read(sorted), p.SortedCount
	}
}
