package linalg

import "unsafe"

// laneBytes is the size of a value for each lane.
const laneBytes = laneCount * 4

// transformBand transforms one layer of the pixels under a band of this round.
func (w *winograd) transformBand(th *thread, band, layer int) {
	c, images := w.conv, &w.conv.images
	image, y, x := w.corner(w.first + band)
	y, x = y-images.y.padding, x-images.x.padding
	width := patchSide*w.band + 2
	top, left := max(y, 0), max(x, 0)
	inside := box{laneCount, min(y+pointSide, images.y.length) - top, min(x+width, images.x.length) - left}

	// Each group of channels overwrites the same pixels, so the padding stays 0.
	planar := dense(th.scratch(w.planarScratch), laneCount, roundUp(pointSide*width, 8), c.size)
	clear(unsafe.Slice((*byte)(planar.data), planar.rows*planar.down))
	lanes := dense(th.scratch(w.lanesScratch), planar.cols, laneCount, c.size)
	transformed := w.transformed(band/w.blockBands, layer).rowRange(band%w.blockBands*w.band, w.band)
	for first := layer * w.depth; first < min((layer+1)*w.depth, c.channels); first += laneCount {
		if inside.rows > 0 && inside.cols > 0 {
			flat := grid{planar.at(0, (top-y)*width+left-x), planar.down, width * c.size, c.size}
			start := image*images.image + first*images.channel + top*images.y.step + left*images.x.step
			pixels := grid{unsafe.Add(images.data, start), images.channel, images.y.step, images.x.step}
			c.transfer(fromImages, &flat, &pixels, inside)
		}
		c.move(lanes, planar.transposed())
		c.transform(inputTransform, w.band, nil,
			&grid{transformed.at(0, first-layer*w.depth), transformed.down, pointSide * w.pointBytes, w.pointBytes},
			&grid{lanes.data, patchSide * laneBytes, width * laneBytes, laneBytes})
	}
}

// runBlock computes a block of this round for the panel of filters from filter on.
func (w *winograd) runBlock(th *thread, block, filter int) {
	c, taps := w.conv, w.conv.images.taps()
	first := w.first + block*w.blockBands
	bands := min(w.blockBands, w.bands-first)
	sums := dense(th.scratch(w.sumScratch), bands*w.band, laneCount, c.size)
	sumBytes, weightBytes := c.rowBytes(sums.rows*laneCount), c.rowBytes(w.depth*laneCount)
	weights, thin := th.scratch(w.weightScratch), c.kernelSet
	if c.table.thin != nil {
		thin.useTable(c.table.thin)
	}

	for layer := 0; layer*w.depth < c.channels; layer++ {
		weight := c.weight.rowRange(filter, laneCount).colRange(layer*w.depth*taps, w.depth*taps)
		pixels := w.transformed(block, layer).rowRange(0, sums.rows).colRange(0, weight.cols/taps)
		if !th.proceed(points * (pixels.rows + readCost) * pixels.cols * laneCount) {
			return
		}
		for i := 0; i < pixels.cols; i += laneCount {
			lanes := c.loadDense(th.scratch(w.lanesScratch), weight.colRange(i*taps, laneCount*taps).transposed())
			c.transform(filterTransform, laneCount, nil,
				&grid{unsafe.Add(weights, i*laneBytes), laneBytes, pointSide * weightBytes, weightBytes},
				&grid{lanes.data, taps * laneBytes, 3 * laneBytes, laneBytes})
		}

		var s strip
		outerStrip(&s, &sums, &pixels, panels{weights, laneBytes, 0})
		s.setAdd(layer > 0)
		// The pixels of all points lie in order.
		s.lookahead = lookahead{step: tileRows * c.size, strip: tileRows * pixels.down}
		next, all := w.weightAfter(filter, layer), matrix{rows: points * pixels.rows, cols: pixels.cols}
		s.prefetcher = c.prefetcherFor(&next, &all, c.panel) // tile takes the laneCount columns as one panel
		for point := range points {
			s.a, s.b = unsafe.Add(pixels.data, point*w.pointBytes), unsafe.Add(weights, point*weightBytes)
			s.c, s.start = unsafe.Add(sums.data, point*sumBytes), uintptr(s.a)+uintptr(s.strip)
			thin.multiply(&s, tile)
		}
	}

	for band := range bands {
		from := grid{sums.at(band*w.band, 0), laneBytes, pointSide * sumBytes, sumBytes}
		if !w.storeBand(th, first+band, filter, &from) {
			return
		}
	}
	w.finishBands(th, first, first+bands, filter)
}

// weightAfter returns the weights that a worker will likely transform after the given ones.
func (w *winograd) weightAfter(filter, layer int) matrix {
	c, cols := w.conv, w.depth*w.conv.images.taps()
	if layer++; layer*w.depth >= c.channels {
		filter, layer = (filter+c.width*laneCount)%c.filters, 0
	}
	return c.weight.rowRange(filter, laneCount).colRange(layer*cols, cols)
}

// storeBand transforms sums into the results of a band, and reports whether it finished.
func (w *winograd) storeBand(th *thread, band, filter int, sums *grid) bool {
	c, height, width := w.conv, w.conv.images.y.count, w.conv.images.x.count
	image, y, x := w.corner(band)
	cols := patchSide * w.band
	size := box{laneCount, min(patchSide, height-y), min(cols, width-x)}
	bias := new([laneCount]float32)
	if c.bias != nil {
		bias = (*[laneCount]float32)(unsafe.Add(c.bias, filter*c.size))
	}
	lanes := dense(th.scratch(w.lanesScratch), patchSide*cols, laneCount, c.size)
	if !c.transform(outputTransform, w.band, bias, &grid{lanes.data, patchSide * laneBytes, cols * laneBytes, laneBytes}, sums) {
		// An Inf or a NaN has spread to all of its patch. Windows keep it in its place.
		for i := range size.rows {
			if !c.block(th, place{filter, (image*height+y+i)*width + x}, laneCount, size.cols, &epilogueRunner{}) {
				return false
			}
		}
		return true
	}
	planar := c.loadDense(th.scratch(w.planarScratch), lanes.transposed())
	start := image*c.result.image + filter*c.result.channel + (y*width+x)*c.size
	c.transfer(toImages, &grid{planar.data, planar.down, cols * c.size, c.size},
		&grid{unsafe.Add(c.result.data, start), c.result.channel, width * c.size, c.size}, size)
	return true
}

// finishBands reports the results of a range of bands, in runs as long as can be.
func (w *winograd) finishBands(th *thread, first, end, filter int) {
	c, height, width := w.conv, w.conv.images.y.count, w.conv.images.x.count
	column := func(band int) int {
		image, y, x := w.corner(band)
		return (image*height+y)*width + x
	}
	for first < end {
		start := column(first)
		if lines := (end - first) / w.across; first%w.across == 0 && lines > 0 {
			first += lines * w.across
			c.finishImages(th.worker, &c.result, place{filter, start}, laneCount, column(first)-start)
			continue
		}
		_, y, x := w.corner(first)
		bands := min(end-first, w.across-first%w.across)
		for i := range min(patchSide, height-y) {
			c.finishImages(th.worker, &c.result, place{filter, start + i*width}, laneCount, min(bands*w.band*patchSide, width-x))
		}
		first += bands
	}
}
