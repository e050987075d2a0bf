package linalg

import "unsafe"

// spreadsWindows reports whether to add whole windows to the gradient of a sequence, rather than
// one tap of them all at a time. With a long stride, as in a vocoder's transposed convolutions,
// the pixels of one tap are too far apart for vectors.
func (c *convGradient) spreadsWindows() bool {
	y, x := &c.images.y, &c.images.x
	return !c.ofWeight && y.length == 1 && y.size == 1 && y.count == 1 && y.padding == 0 && x.stride > 2 && x.size >= 4 &&
		x.dilation == 1 && c.sliceCols == x.count && c.filters <= 2*gradientRows && x.size <= gradientRows
}

// spread adds the windows of one sequence to some of its channels, and reports whether it
// finished. weight has the columns of those channels.
func (c *convGradient) spread(th *thread, weight matrix, group int, from place) bool {
	x, channels := &c.images.x, weight.cols/c.images.x.size
	packed := c.packPanels(th.scratch(c.weightScratch), weight)
	pixels := unsafe.Add(c.images.data, from.column/x.count*c.images.image+from.channel*c.images.channel)
	whole, _, _ := x.inside(0)
	_, end, _ := x.inside(x.size - 1)
	for first := 0; first < x.count; first += spreadCols {
		cols := min(spreadCols, x.count-first)
		if !th.proceed((c.filters + readCost) * weight.cols * cols) {
			return false
		}
		g := matrix{th.scratch(c.gScratch), c.filters, cols, c.rowBytes(cols), c.size}
		c.unfold(g, &c.result, place{group * c.filters, from.column + first})
		block := matrix{th.scratch(c.winScratch), cols, weight.cols, c.rowBytes(weight.cols), c.size}
		c.outer(block, g.transposed(), packed, false, lookahead{start: uintptr(packed.data)})

		// Windows that touch the padding go one at a time, and the others together.
		var rows int
		for i := first; i < first+cols; i += rows {
			if rows = 1; i >= whole && i < end {
				rows = min(end, first+cols) - i
			}
			at := i*x.stride - x.padding
			if left, right := max(-at, 0), min(x.size, x.length-at); left < right {
				c.transfer(addToImages, &grid{block.at(i-first, left), x.size * c.size, block.down, c.size},
					&grid{unsafe.Add(pixels, (at+left)*c.size), c.images.channel, x.stride * c.size, c.size}, box{channels, rows, right - left})
			}
		}
	}
	return true
}
