package linalg

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

// A windowAxis describes how a window slides along one axis of an image.
type windowAxis struct {
	length, step int // of the axis; the step counts bytes
	size, stride int
	padding      int // before the axis
	after        int // the padding after it, which may be negative
	dilation     int
	count        int // of windows
}

// inside returns the range of windows whose element tap is not padding, and
// where that element lies for window 0.
func (s *windowAxis) inside(tap int) (first, end, at int) {
	at = tap*s.dilation - s.padding
	first, end = max(-at, 0), max(s.length-at, 0)
	if s.stride > 1 {
		first, end = ceilDiv(first, s.stride), ceilDiv(end, s.stride)
	}
	return first, min(end, s.count), at
}

// windows views a batch of images as a matrix that is never built whole. It has
// a row for each tap, or element of the window, of each channel, and a column for
// each position of the window in each image.
type windows struct {
	data           unsafe.Pointer
	image, channel int // strides in bytes
	y, x           windowAxis
}

// onePixel is the window that views images as channels by pixels.
var onePixel = op.Window{Size: [2]uint16{1, 1}, Stride: [2]uint16{1, 1}, Dilation: [2]uint16{1, 1}}

func (w *windows) set(a *op.Array, window *op.Window) {
	size := a.DType.Size()
	w.data, w.image, w.channel = a.Data, a.Strides[0]*size, a.Strides[1]*size
	for i, s := range [...]*windowAxis{&w.y, &w.x} {
		*s = windowAxis{
			length: a.Shape[2+i], step: a.Strides[2+i] * size, size: int(window.Size[i]),
			stride: int(window.Stride[i]), padding: int(window.Padding[i]), dilation: int(window.Dilation[i]),
		}
		s.after = s.padding + int(window.Extra[i])
		s.count = (s.length+s.padding+s.after-(s.size-1)*s.dilation-1)/s.stride + 1
	}
	if w.taps() == 1 && !w.padded() && w.y.stride*w.y.step == w.x.count*w.x.stride*w.x.step {
		// The pixels are evenly spaced, so they make one long row.
		pixels := w.positions()
		w.x = windowAxis{length: pixels, step: w.x.stride * w.x.step, size: 1, stride: 1, dilation: 1, count: pixels}
		w.y = windowAxis{length: 1, size: 1, stride: 1, dilation: 1, count: 1}
	}
}

func (w *windows) taps() int      { return w.y.size * w.x.size }
func (w *windows) positions() int { return w.y.count * w.x.count }
func (w *windows) padded() bool   { return max(w.y.padding, w.x.padding, w.y.after, w.x.after) > 0 }

// A place is a row and a column of windows: the first tap of a channel, and a
// position counted through the whole batch.
type place struct{ channel, column int }

// A transfer is what exchange does with the elements that it pairs.
type transfer uint8

const (
	fromImages  transfer = iota // convert them to the computed type
	toImages                    // convert them to the stored type; the images' rows are contiguous
	addToImages                 // the stored type is the computed one
)

// exchange pairs m, which has a contiguous row for each channel, with one tap of
// the windows from a place on. It skips what pairs with padding.
func (k *kernelSet) exchange(how transfer, m matrix, w *windows, from place, tap int) {
	top, bottom, y0 := w.y.inside(tap / w.x.size)
	left, right, x0 := w.x.inside(tap % w.x.size)
	width := w.x.count
	line, x := from.column/width, from.column%width
	image, y := line/w.y.count, line%w.y.count
	flat := grid{plane: m.down, row: width * k.size, step: k.size}
	pixels := grid{plane: w.channel, row: w.y.stride * w.y.step, step: w.x.stride * w.x.step}
	// The columns make rectangles: part of a row of windows, or whole rows.
	for done := 0; done < m.cols; {
		rows, cols := 1, min(width-x, m.cols-done)
		if cols == width {
			rows = min(w.y.count-y, (m.cols-done)/width)
		}
		i, j := max(y, top), max(x, left)
		if size := (box{m.rows, min(y+rows, bottom) - i, min(x+cols, right) - j}); size.rows > 0 && size.cols > 0 {
			flat.data = m.at(0, done+(i-y)*width+j-x)
			pixels.data = unsafe.Add(w.data, image*w.image+from.channel*w.channel+
				(i*w.y.stride+y0)*w.y.step+(j*w.x.stride+x0)*w.x.step)
			k.transfer(how, &flat, &pixels, size)
		}
		done += rows * cols
		if x, y = 0, y+rows; y == w.y.count {
			image, y = image+1, 0
		}
	}
}

// tapRows returns the rows of m that belong to one tap.
func tapRows(m matrix, tap, taps int) matrix {
	return matrix{m.at(tap, 0), m.rows / taps, m.cols, m.down * taps, m.across}
}

// unfold fills m, whose rows are contiguous and cover whole channels, with the
// windows from a place on. It may clear the gaps between the rows.
func (k *kernelSet) unfold(m matrix, w *windows, from place) {
	if w.padded() {
		clear(unsafe.Slice((*byte)(m.data), (m.rows-1)*m.down+m.cols*k.size))
	}
	for tap, taps := 0, w.taps(); tap < taps; tap++ {
		k.exchange(fromImages, tapRows(m, tap, taps), w, from, tap)
	}
}

// unfoldPanels is unfold into memory of packedBytes, laid out as packPanels does.
func (k *kernelSet) unfoldPanels(memory unsafe.Pointer, rows, cols int, w *windows, from place) panels {
	if b, ok := k.asMatrix(w, from, rows, cols); ok {
		return k.packPanels(memory, b)
	}
	width := k.panelBytes()
	dst := panels{memory, width, rows*width + cacheLine}
	for j := 0; j < cols; j += k.panel {
		panel := matrix{unsafe.Add(memory, j/k.panel*dst.panel), rows, min(k.panel, cols-j), width, k.size}
		k.unfold(panel, w, place{from.channel, from.column + j})
	}
	return dst
}

// stageChannels is how many rows unfoldStaged keeps in the level 1 cache.
const stageChannels = 16

// unfoldStaged is unfoldPanels for float32. It unfolds one tap at a time into the long
// rows of stage, and then copies those to the panels.
func (k *kernelSet) unfoldStaged(memory, stage unsafe.Pointer, rows, cols int, w *windows, from place) panels {
	width, taps, count := k.panelBytes(), w.taps(), ceilDiv(cols, k.panel)
	dst := panels{memory, width, rows*width + cacheLine}
	for first := 0; first < rows/taps; first += stageChannels {
		long := matrix{stage, min(stageChannels, rows/taps-first), cols, count * width, k.size}
		for tap := range taps {
			if w.padded() {
				clear(unsafe.Slice((*byte)(stage), long.rows*long.down))
			}
			k.exchange(fromImages, long, w, place{from.channel + first, from.column}, tap)
			to := grid{unsafe.Add(memory, (first*taps+tap)*width), dst.panel, taps * width, k.size}
			k.transfer(fromImages, &to, &grid{stage, width, long.down, k.size}, box{count, long.rows, k.panel})
		}
	}
	return dst
}

// asMatrix returns part of the windows where it lies, if its rows are contiguous there.
func (k *kernelSet) asMatrix(w *windows, from place, rows, cols int) (matrix, bool) {
	if w.taps() > 1 || w.padded() || w.y.count > 1 || w.x.stride*w.x.step != k.stored.Size() {
		return matrix{}, false
	}
	image, x := from.column/w.x.count, from.column%w.x.count
	data := unsafe.Add(w.data, image*w.image+from.channel*w.channel+x*k.stored.Size())
	return matrix{data, rows, cols, w.channel, k.stored.Size()}, x+cols <= w.x.count
}
