package ebbdebug

import (
	"bufio"
	"encoding/json"
	"fmt"
	"time"

	"github.com/ebbml/ebb/internal/track"
)

const (
	// A buffer that is reused in place leaves one storage and then joins another. The
	// counter does not dip for a decrease that is undone within handover.
	handover = 20 * time.Microsecond
	// maxSites bounds the cache of resolved stacks.
	maxSites = 1 << 12
)

// An encoder writes the array form of Chrome's trace format, one event to a line. Each device has one,
// and is a process of the trace.
// Spans are asynchronous events, since only those may overlap without nesting.
type encoder struct {
	w    *bufio.Writer // keeps the first error
	pid  int
	held sums
	live int64
	// dip is a decrease that the counter does not show yet, or zero.
	dip change

	sites map[string]string
	key   []byte
}

// newEncoder starts a process. The first, whose pid is 1, starts the trace too.
func newEncoder(w *bufio.Writer, pid int, device string, untracked int64) *encoder {
	e, start := &encoder{w: w, pid: pid, sites: map[string]string{}}, ",\n"
	if pid == 1 {
		start = "["
	}
	fmt.Fprintf(w, `%s{"ph":"M","pid":%d,"tid":1,"name":"process_name","args":{"name":%s,"ebb_timeline":1,"untracked_bytes":%d}}`, start, pid, quote(device), untracked)
	e.count(0)
	return e
}

func (e *encoder) write(b *backlog) {
	for _, c := range b.changes {
		e.apply(c)
	}
	if b.merged > 0 {
		e.applySums(b.toPeak, b.peakAt)
		e.applySums(b.sincePeak, b.lastAt)
		e.showDip()
		e.open("i", "changes merged", b.lastAt)
		fmt.Fprintf(e.w, `,"s":"p","args":{"merged":%d}}`, b.merged)
	}
	_ = e.w.Flush() // finish returns it
}

// applySums takes decreases first, so that the total passes no level that it never had.
func (e *encoder) applySums(s sums, at time.Duration) {
	for _, increases := range []bool{false, true} {
		for o, by := range s {
			if by > 0 == increases {
				e.apply(change{o, by, at})
			}
		}
	}
}

func (e *encoder) apply(c change) {
	handedOver := c.by == -e.dip.by && c.at-e.dip.at < handover
	if !handedOver {
		e.showDip()
	}
	e.dip = change{}
	e.span(c)
	if e.live += c.by; c.by < 0 {
		e.dip = c
	} else if !handedOver {
		e.count(c.at)
	}
}

func (e *encoder) showDip() {
	if e.dip.by != 0 {
		e.count(e.dip.at)
		e.dip = change{}
	}
}

// span begins or ends a storage's span, or marks on it that its size has changed.
func (e *encoder) span(c change) {
	o := c.origin
	e.held.add(o, c.by)
	switch bytes := e.held[o]; bytes {
	case c.by:
		e.open("b", o.Op, c.at)
		fmt.Fprintf(e.w, `,"cat":"storage","id":"%#x","args":{"bytes":%d,"tensor":%s,%s}}`, o.Serial, bytes, quote(o.Tensor), e.site(o.Stack))
	case 0:
		e.open("e", o.Op, c.at)
		fmt.Fprintf(e.w, `,"cat":"storage","id":"%#x"}`, o.Serial)
	default:
		e.open("n", o.Op, c.at)
		fmt.Fprintf(e.w, `,"cat":"storage","id":"%#x","args":{"bytes":%d}}`, o.Serial, bytes)
	}
}

func (e *encoder) count(at time.Duration) {
	e.open("C", "live", at)
	fmt.Fprintf(e.w, `,"args":{"bytes":%d}}`, e.live)
}

// open starts an event. The format counts time in microseconds.
func (e *encoder) open(phase, name string, at time.Duration) {
	fmt.Fprintf(e.w, ",\n"+`{"ph":"%s","pid":%d,"tid":1,"ts":%d.%03d,"name":%s`, phase, e.pid, int64(at/1000), int64(at%1000), quote(name))
}

// site returns the arguments that say where a storage was made.
func (e *encoder) site(stack track.Stack) string {
	e.key = stack.AppendKey(e.key[:0])
	site, ok := e.sites[string(e.key)]
	if !ok {
		line := stack.Line()
		site = `"line":` + string(quote(line))
		if caller := stack.UserLine(); caller != "" && caller != line {
			site += `,"caller":` + string(quote(caller))
		}
		if len(e.sites) == maxSites {
			clear(e.sites)
		}
		e.sites[string(e.key)] = site
	}
	return site
}

// finish ends the trace. It leaves open the spans of storages that are still live.
func finish(at time.Duration, encoders ...*encoder) error {
	for _, e := range encoders {
		e.showDip()
		e.count(at)
	}
	fmt.Fprint(encoders[0].w, "\n]\n")
	return encoders[0].w.Flush()
}

func quote(s string) []byte {
	text, _ := json.Marshal(s) // a string always encodes
	return text
}
