package parallel

// A job's chunks are divided into contiguous ranges. Each thread works through its own, and then
// helps with the others'. It thus claims chunks on a cache line of its own, tends to find in its
// cache what the last operation wrote, and prefetches no lines that a neighbour is writing.

// maxUnits is the most claims that a job takes. A unit is one chunk, unless there are more than this.
const maxUnits = 1<<16 - 1

// A layout says how a generation of a task is divided. It is one word, so that it is read whole,
// and it is 0 once every unit has been claimed.
type layout uint64

func newLayout(generation uint32, ranges, units int) layout {
	return layout(generation)<<32 | layout(ranges)<<16 | layout(units)
}

func (l layout) generation() uint32 { return uint32(l >> 32) }
func (l layout) ranges() int        { return int(uint16(l >> 16)) }

// start returns the first unit of a range.
func (l layout) start(which int) int { return int(uint16(l)) * which / l.ranges() }

// A cursor is one thread's way through the ranges. None refills, so it visits each once.
type cursor struct {
	task    *task
	layout  layout
	seats   []seat
	seat    int
	visited int   // ranges that it has found empty
	claimed int64 // units that it has not yet reported

	// fromFront says that this thread owns the current range, or was the first to reach it. The
	// others take from the back, to keep out of its way.
	fromFront bool
}

func (t *task) newCursor(l layout, seat int) cursor {
	return cursor{task: t, layout: l, seats: *t.seats.Load(), seat: seat, fromFront: seat < l.ranges()}
}

// claim returns a unit that no other thread will run, if any is left. The thread must have
// finished its earlier ones.
func (c *cursor) claim() (unit int, ok bool) {
	for l := c.layout; c.visited < l.ranges(); {
		which := (c.seat + c.visited) % l.ranges()
		claims := &c.seats[which].claims
		old := claims.Load()
		taken := old
		if uint32(old>>32) != l.generation() {
			// While the job is still on, the claims cannot be those of a later one.
			if c.task.loadLayout() != l {
				return 0, false
			}
			taken, c.fromFront = uint64(l.generation())<<32, true
		}
		first, end := l.start(which)+int(uint16(taken)), l.start(which+1)-int(uint16(taken>>16))
		if first == end {
			// Reporting first spares the last thread to finish a look at every other range.
			if c.visited, c.fromFront = c.visited+1, false; c.report() {
				c.visited = l.ranges()
			}
			continue
		}
		unit, step := first, uint64(1)
		if !c.fromFront {
			unit, step = end-1, 1<<16
		}
		if claims.CompareAndSwap(old, taken+step) {
			c.claimed++
			return unit, true
		}
	}
	return 0, false
}

// report counts the claimed units as finished, and returns whether they were the job's last.
func (c *cursor) report() (last bool) {
	if c.claimed == 0 {
		return false
	}
	left := c.task.pending.Add(-c.claimed)
	if c.claimed = 0; left == sleeping {
		c.task.finished <- struct{}{}
	}
	return left&^sleeping == 0
}
