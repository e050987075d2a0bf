package ebbdebug

import (
	"slices"
	"sync"
	"time"

	"github.com/ebbml/ebb/internal/track"
)

const (
	// maxBacklog is the most changes that wait to be written one by one.
	maxBacklog = 1 << 16
	// wakeAt is the backlog at which the writer no longer waits for its next tick.
	wakeAt = 1 << 10
)

type change struct {
	origin *track.Origin
	by     int64
	at     time.Duration
}

// A backlog is the changes that have not been written. Those past maxBacklog are
// summed for each storage, so they take no more room than the live storages do.
type backlog struct {
	changes []change

	merged int64
	// The sums are split at the highest point so far, which is thus kept.
	toPeak, sincePeak sums
	peakAt, lastAt    time.Duration
}

type sums map[*track.Origin]int64

func (s *sums) add(o *track.Origin, by int64) {
	if *s == nil {
		*s = sums{}
	}
	if (*s)[o] += by; (*s)[o] == 0 {
		delete(*s, o)
	}
}

// recorders has a recorder for each device that has had a change, after that of the CPU.
type recorders struct {
	start   time.Time
	filling chan struct{}

	mu  sync.Mutex
	all []*recorder
}

func newRecorders() *recorders {
	rs := &recorders{start: time.Now(), filling: make(chan struct{}, 1)}
	rs.of(host)
	return rs
}

func (rs *recorders) of(device string) *recorder {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	i := slices.IndexFunc(rs.all, func(r *recorder) bool { return r.device == device })
	if i < 0 {
		i, rs.all = len(rs.all), append(rs.all, &recorder{device: device, start: rs.start, filling: rs.filling})
	}
	return rs.all[i]
}

func (rs *recorders) list() []*recorder {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.all
}

// Observe implements track.Observer.
func (rs *recorders) Observe(o *track.Origin, by int64) { rs.of(o.Device).observe(o, by) }

// A recorder collects the changes on one device while the core's locks are held, so it never waits
// for the writer.
type recorder struct {
	device  string
	start   time.Time
	filling chan struct{}

	mu         sync.Mutex
	backlog    backlog
	live, peak int64
}

func (r *recorder) observe(o *track.Origin, by int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b, now := &r.backlog, time.Since(r.start)
	r.live += by
	highest := r.live > r.peak
	r.peak = max(r.peak, r.live)
	if len(b.changes) < maxBacklog {
		if b.changes = append(b.changes, change{o, by, now}); len(b.changes) == wakeAt {
			select {
			case r.filling <- struct{}{}:
			default:
			}
		}
		return
	}
	b.merged, b.lastAt = b.merged+1, now
	b.sincePeak.add(o, by)
	if highest {
		for o, by := range b.sincePeak {
			b.toPeak.add(o, by)
		}
		b.sincePeak, b.peakAt = nil, now
	}
}

// swap returns the backlog, and reuses the memory of one that has been written.
func (r *recorder) swap(written backlog) backlog {
	clear(written.changes)
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.backlog
	r.backlog = backlog{changes: written.changes[:0]}
	return b
}
