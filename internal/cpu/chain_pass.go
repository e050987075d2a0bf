package cpu

import "unsafe"

// A pass is one thread's work on a chain.
type pass struct {
	*chain
	memory unsafe.Pointer // the buffers
	// held says which tile the buffer of each strided input starts with, so that a
	// broadcast one is loaded once.
	held [maxStrided]heldTile
}

// A heldTile with no rows stands for copies of the one value of a broadcast row, and its offset is the number of that row.
type heldTile struct {
	offset     int
	rows, cols int32
}

// An area is rows of the output's positions, which together fit in a block.
type area struct{ from, rows, cols, stride int }

// A strip is where the rows of a value's area lie.
type strip struct {
	data unsafe.Pointer
	step int // in bytes
}

func (s strip) row(i int) unsafe.Pointer { return unsafe.Add(s.data, i*s.step) }

// runRange computes the positions [from, to) of the output.
func (p *pass) runRange(from, to int) {
	for from < to {
		a := p.areaAt(from, to)
		p.run(a)
		from += a.rows * a.cols
	}
}

// areaAt returns the next block of a range. That ends with a row of each strided input
// if it can: a long row is then read where it lies, and short ones repeat.
func (ch *chain) areaAt(from, to int) area {
	n := min(to-from, chainBlock/ch.size)
	for i := range ch.strided {
		row := ch.strided[i].axes[0].size
		left := row - from%row
		switch {
		case left >= n:
		case row < longRow:
			n -= (n - left) % row
		case left == row && len(ch.strided) == 1:
			return area{from, n / row, row, row}
		default:
			n = left
		}
	}
	return area{from, 1, n, n}
}

func (p *pass) run(a area) {
	bytes := a.cols * p.size
	for i := 0; i < len(p.stages); i++ {
		s := &p.stages[i]
		if n := s.step.count; n > 1 && a.rows == 1 && a.cols >= leastStepsLen {
			p.runSteps(p.stages[i:i+n], &a)
			i += n - 1
			continue
		}
		x := p.locate(&s.in[0], &a)
		y := x
		if s.inputs > 1 {
			y = p.locate(&s.in[1], &a)
		}
		dst, loop, args := p.locate(&s.out, &a), s.loop, args{Args: s.args}
		if dst.step == bytes && x.step == bytes && y.step == bytes {
			loop(block{dst.data, x.data, y.data, a.rows * a.cols}, args)
			continue
		}
		for row := range a.rows {
			loop(block{dst.row(row), x.row(row), y.row(row), a.cols}, args)
		}
	}
}

func (p *pass) locate(src *source, a *area) strip {
	switch {
	case src.data == nil:
		return strip{p.buffer(src), a.cols * p.size}
	case src.walk == inOrder:
		return strip{unsafe.Add(src.data, a.from*p.size), a.stride * p.size}
	}
	return p.gather(src, a)
}

func (p *pass) buffer(src *source) unsafe.Pointer {
	return unsafe.Add(p.memory, src.buffer*chainBuffer)
}

// gather returns the area of a strided input, in its buffer unless its rows are dense.
func (p *pass) gather(src *source, a *area) strip {
	w, array, held := &p.strided[src.walk], operand{src.data, p.out.dtype}, &p.held[src.walk]
	buffer, packed := operand{p.buffer(src), array.dtype}, strip{p.buffer(src), a.cols * p.size}
	if line := &w.axes[0]; line.steps[0] == 0 {
		if row, n := a.from/line.size, a.rows*a.cols; a.from+(a.rows-1)*a.stride+a.cols <= (row+1)*line.size {
			if held.rows != 0 || held.offset != row || int(held.cols) < n {
				*held = heldTile{row, 0, int32(n)}
				var c cursor
				c.start(w, a.from, a.from+1)
				moveRows(&tile{buffer, 1, n, 0, 1}, &tile{array.at(c.offsets[0]), 1, n, 0, 0})
			}
			return packed
		}
	}
	var c cursor
	c.start(w, a.from, a.from+a.cols)
	c.next(a.cols)
	oneTile := c.rows*c.cols == a.cols
	if a.rows > 1 {
		if oneTile = c.cols == a.cols && w.axes[0].size == a.stride && c.index[1]+a.rows <= w.axes[1].size; oneTile {
			c.rows = a.rows
		}
	}
	if !oneTile {
		*held = heldTile{}
		for row := range a.rows {
			gatherRange(buffer.at(row*a.cols), array, w, a.from+row*a.stride, a.cols)
		}
		return packed
	}
	t := c.tile(0, array)
	if t.step == 1 && t.cols == a.cols {
		return strip{t.data, t.rowStep * p.size}
	}
	if want := (heldTile{c.offsets[0], int32(t.rows), int32(t.cols)}); *held != want {
		*held = want
		dst := t.packed(buffer)
		move(&dst, &t)
	}
	return packed
}

// gatherRange copies n positions of a walk over src to dst.
func gatherRange(dst, src operand, w *walk, from, n int) {
	var c cursor
	for c.start(w, from, from+n); c.next(n); {
		t := c.tile(0, src)
		packed := t.packed(dst.at(c.pos - from))
		move(&packed, &t)
	}
}
