package linalg

import "unsafe"

// A slab is a padded copy of the pixels under an area of windows, laid out so that each tap
// of all those windows is one contiguous run. Kernels then read the runs where they overlap,
// so a pixel is copied once, where unfolding copies it for every tap.
//
// A run goes on through the ends of the rows, so each row of results is followed by a few
// that mean nothing. With a stride, the pixels are dealt out to phases, within each of which
// the windows are adjacent.
type slab struct {
	y, x         slabAxis
	pitch        int // elements from one row to the next
	phase, plane int // bytes in a phase, and in all those of a channel
}

type slabAxis struct {
	phases  int
	shift   int // elements between the taps of a phase
	reach   int // elements from the first tap of a phase to the last
	windows int // in an area
	areas   int // in an image
}

func newSlabAxis(s *windowAxis) slabAxis {
	period := 1
	for period < s.size && period*s.dilation%s.stride != 0 {
		period++
	}
	shift := period * s.dilation / s.stride
	return slabAxis{phases: period, shift: shift, reach: (s.size - 1) / period * shift}
}

// maxSlabBytes bounds the slabs of a thread, which should stay in the level 2 cache.
const maxSlabBytes = 384 << 10

// plan chooses areas with runs of at most about longest elements, whose slabs take at most
// the given bytes for a channel. It reports whether there are any.
func (b *slab) plan(w *windows, size, bytes, longest int) bool {
	b.y, b.x = newSlabAxis(&w.y), newSlabAxis(&w.x)
	room := bytes / size / (b.y.phases * b.x.phases)
	b.x.windows, b.pitch = w.x.count, w.x.count+b.x.reach
	if w.x.stride == 1 {
		// The padding after one row also serves as that before the next.
		b.pitch -= max(0, min(w.x.padding, w.x.after, b.x.reach))
	}
	if rows := min(room/b.pitch-b.y.reach, longest/w.x.count); rows > 0 {
		b.y.windows = evenStep(w.y.count, rows, 1)
	} else if cols := min(room/(1+b.y.reach)-b.x.reach, longest) &^ 63; cols > 0 {
		b.y.windows, b.x.windows = 1, evenStep(w.x.count, cols, 64)
		b.pitch = b.x.windows + b.x.reach
	} else {
		return false
	}
	b.y.areas, b.x.areas = ceilDiv(w.y.count, b.y.windows), ceilDiv(w.x.count, b.x.windows)
	b.phase = (b.y.windows + b.y.reach) * b.pitch * size
	b.plane = roundUp(b.y.phases*b.x.phases*b.phase, cacheLine)
	return true
}

func (b *slab) areas() int { return b.y.areas * b.x.areas }

// runLength returns the length of a run for an area.
func (b *slab) runLength(rows, cols int) int { return (rows-1)*b.pitch + cols }

// bytes returns the memory for some channels, with room to round a run up to whole vectors.
func (b *slab) bytes(channels, size int) int { return channels*b.plane + b.x.reach*size + cacheLine }

// listOffsets says where the runs start, for each tap of as many channels as fill offsets.
func (b *slab) listOffsets(offsets []int, w *windows, size int) {
	taps := w.taps()
	for tap := range taps {
		i, j := tap/w.x.size, tap%w.x.size
		offsets[tap] = (i%b.y.phases*b.x.phases+j%b.x.phases)*b.phase + (i/b.y.phases*b.y.shift*b.pitch+j/b.x.phases*b.x.shift)*size
	}
	for i := taps; i < len(offsets); i++ {
		offsets[i] = offsets[i-taps] + b.plane
	}
}

// An area is a rectangle of windows: whole rows of an image, or part of one row.
type area struct{ y, x, rows, cols int }

func (b *slab) area(w *windows, index int) area {
	y, x := index/b.x.areas*b.y.windows, index%b.x.areas*b.x.windows
	return area{y, x, min(b.y.windows, w.y.count-y), min(b.x.windows, w.x.count-x)}
}

// inside returns the range of a phase's elements that are not padding, for some windows from
// start on, and the offset in bytes of the first one's pixel.
func (a *slabAxis) inside(s *windowAxis, phase, start, windows int) (first, end, offset int) {
	longer := *s
	longer.count = start + windows + (s.size-1-phase)/a.phases*a.shift
	first, end, at := longer.inside(phase)
	first = max(first, start)
	return first - start, end - start, (first*s.stride + at) * s.step
}

// fillSlab copies the pixels under an area, for some channels from the one at pixels on. It
// leaves the padding as it is.
func (k *kernelSet) fillSlab(memory unsafe.Pointer, b *slab, w *windows, pixels unsafe.Pointer, channels int, p area) {
	for i := range b.y.phases {
		top, bottom, down := b.y.inside(&w.y, i, p.y, p.rows)
		for j := 0; j < b.x.phases && top < bottom; j++ {
			if left, right, across := b.x.inside(&w.x, j, p.x, p.cols); left < right {
				to := unsafe.Add(memory, (i*b.x.phases+j)*b.phase+(top*b.pitch+left)*k.size)
				k.transfer(fromImages, &grid{to, b.plane, b.pitch * k.size, k.size},
					&grid{unsafe.Add(pixels, down+across), w.channel, w.y.stride * w.y.step, w.x.stride * w.x.step},
					box{channels, bottom - top, right - left})
			}
		}
	}
}

// storeRuns copies the results in runs, which has a row for each channel, to their area of a
// dense result. The area starts at the given address.
func (k *kernelSet) storeRuns(to unsafe.Pointer, result *windows, runs matrix, b *slab, p area) {
	size := k.stored.Size()
	k.transfer(toImages, &grid{runs.data, runs.down, b.pitch * k.size, k.size},
		&grid{to, result.channel, p.cols * size, size}, box{runs.rows, p.rows, p.cols})
}
