package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// maxColumns is about the width of the picture in pixels.
const maxColumns = 1024

// maxDevices is far more than a machine has.
const maxDevices = 256

// timelines has one for each process of a trace, which is a device. The first is the CPU.
type timelines []*timeline

func (ts *timelines) add(e *traceEvent) error {
	switch i := max(e.Process, 1) - 1; {
	case i < len(*ts):
		return (*ts)[i].add(e)
	case i > len(*ts) || i == maxDevices || e.Args.Version == 0:
		return fmt.Errorf("process %d has no header", e.Process)
	}
	t := newTimeline(e.Args.Untracked)
	t.device, *ts = e.Args.Device, append(*ts, t)
	return nil
}

// A timeline is what the picture needs of one device's events. Times are in microseconds.
type timeline struct {
	device            string // or "" for the CPU
	untracked, merged int64
	end               float64

	// columns cover the counter's time in equal steps, which double as it grows.
	columns []column
	step    float64
	counter int64

	open       map[string]*span
	live, peak int64
	peakAt     float64
	// peaks counts the times that the peak rose, and gone lists the spans that were
	// open at the last of them and have ended since.
	peaks int
	gone  []*span
}

// A column is the range of the counter during one step.
type column struct{ low, high int64 }

type span struct {
	op, tensor, line string
	bytes            int64
	// atPeak is what bytes was at peak number asOf. It is saved by the first change
	// after each peak, so that a new peak costs nothing.
	atPeak int64
	asOf   int
}

func newTimeline(untracked int64) *timeline {
	return &timeline{untracked: untracked, step: 0.001, open: map[string]*span{}}
}

func (t *timeline) add(e *traceEvent) error {
	if e.Phase == "M" {
		return nil
	}
	if e.Micros < t.end || e.Micros > maxMicros {
		return fmt.Errorf("its time, %g µs, is out of order or out of range", e.Micros)
	}
	if e.Args.Bytes < 0 || e.Args.Bytes > maxTraceBytes || t.live > maxTraceBytes {
		return fmt.Errorf("its size, %d bytes, is out of range", e.Args.Bytes)
	}
	t.end = e.Micros
	s := t.open[e.ID]
	switch e.Phase {
	case "C":
		t.count(e.Args.Bytes)
		if e.Args.Bytes != t.live {
			return fmt.Errorf("it counts %d live bytes, but the open spans hold %d", e.Args.Bytes, t.live)
		}
	case "i":
		t.merged += e.Args.Merged
	case "b":
		if s != nil {
			return fmt.Errorf("span %q has already begun", e.ID)
		}
		s = &span{op: e.Name, tensor: e.Args.Tensor, line: e.Args.Line}
		t.open[e.ID] = s
		t.resize(s, e.Args.Bytes)
	case "n", "e":
		if s == nil {
			return fmt.Errorf("span %q has not begun", e.ID)
		}
		if t.resize(s, e.Args.Bytes); e.Phase == "e" {
			if delete(t.open, e.ID); s.atPeak > 0 {
				t.gone = append(t.gone, s)
			}
		}
	}
	return nil
}

func (t *timeline) resize(s *span, bytes int64) {
	t.savePeak(s)
	t.live += bytes - s.bytes
	if s.bytes = bytes; t.live > t.peak {
		t.peak, t.peakAt, t.gone = t.live, t.end, nil
		t.peaks++
	}
}

func (t *timeline) savePeak(s *span) {
	if s.asOf != t.peaks {
		s.atPeak, s.asOf = s.bytes, t.peaks
	}
}

func (t *timeline) count(bytes int64) {
	for t.end >= t.step*maxColumns {
		var halved []column
		for pair := range slices.Chunk(t.columns, 2) {
			a, b := pair[0], pair[len(pair)-1]
			halved = append(halved, column{min(a.low, b.low), max(a.high, b.high)})
		}
		t.columns, t.step = halved, 2*t.step
	}
	for len(t.columns) <= int(t.end/t.step) {
		t.columns = append(t.columns, column{t.counter, t.counter})
	}
	last := &t.columns[len(t.columns)-1]
	last.low, last.high, t.counter = min(last.low, bytes), max(last.high, bytes), bytes
}

// A holder is the storages that one operation on one line held at the peak.
type holder struct {
	op, line string
	bytes    int64
	count    int
	largest  *span
	mixed    bool // their shapes differ
}

// holders returns what held the peak, largest first.
func (t *timeline) holders() []*holder {
	groups := map[[2]string]*holder{}
	for _, s := range slices.AppendSeq(slices.Clone(t.gone), maps.Values(t.open)) {
		if t.savePeak(s); s.atPeak == 0 {
			continue
		}
		h := groups[[2]string{s.op, s.line}]
		if h == nil {
			h = &holder{op: s.op, line: s.line, largest: s}
			groups[[2]string{s.op, s.line}] = h
		}
		h.bytes, h.count, h.mixed = h.bytes+s.atPeak, h.count+1, h.mixed || s.tensor != h.largest.tensor
		if cmp.Or(cmp.Compare(s.atPeak, h.largest.atPeak), cmp.Compare(s.tensor, h.largest.tensor)) > 0 {
			h.largest = s
		}
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b *holder) int {
		return cmp.Or(cmp.Compare(b.bytes, a.bytes), cmp.Compare(a.line, b.line), cmp.Compare(a.op, b.op))
	})
}
