package ebbdebug

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/ebbml/ebb/internal/track"
)

// flushEvery is how stale the output of a quiet program may be.
const flushEvery = 100 * time.Millisecond

var errNilWriter = fmt.Errorf("ebbdebug: %w: the writer is nil", fs.ErrInvalid)

// StartTimeline turns tracking on, and streams to w a timeline of the memory of all
// tracked tensors, in Chrome's trace format. Perfetto opens it, and ebb plot draws
// it. For each device, it has a counter of live bytes, and a span for each storage with its
// operation, shape and line. Start it before making the tensors that it should show.
//
// A goroutine of its own writes to w, so a slow w holds up no operation. If w falls
// 65,536 changes behind, further changes are merged until it catches up: short
// spans are then left out, and the trace says so, but the peak and what held it stay
// exact.
//
// stop finishes the trace, and returns the first error of w. It does not close w.
// Calling it again returns the same.
func StartTimeline(w io.Writer) (stop func() error) {
	if w == nil {
		return func() error { return errNilWriter }
	}
	stopTracking := track.Start()
	r, untracked := newRecorders(), liveBytes()
	for o, bytes := range track.Holdings() {
		untracked[o.Device] -= bytes
	}
	stopWatching := track.Watch(r)

	var stopped time.Duration
	stopping, done := make(chan struct{}), make(chan error)
	go func() {
		buffered := bufio.NewWriterSize(w, 64<<10)
		var encoders []*encoder
		tick := time.NewTicker(flushEvery)
		defer tick.Stop()
		var b backlog
		for last := false; !last; {
			select {
			case <-r.filling:
			case <-tick.C:
			case <-stopping:
				last = true
			}
			for i, each := range r.list() {
				if i == len(encoders) {
					encoders = append(encoders, newEncoder(buffered, i+1, each.device, max(untracked[each.device], 0)))
				}
				b = each.swap(b)
				encoders[i].write(&b)
			}
		}
		done <- finish(stopped, encoders...)
	}()
	return sync.OnceValue(func() error {
		stopWatching()
		stopTracking()
		stopped = time.Since(r.start)
		close(stopping)
		if err := <-done; err != nil {
			return fmt.Errorf("writing the timeline: %w", err)
		}
		return nil
	})
}
