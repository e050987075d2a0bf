package worker

import (
	"runtime"
	"sync"
	"time"

	"github.com/ebbml/ebb"
)

const (
	// slack is growth that no run pays for: stacks, Go's heap, and pages that are partly used.
	slack = 32 << 20
	// mostKept is how far an idle worker may stay above its loaded size, with its engine's caches.
	mostKept = 64 << 20

	// Taking a sample interrupts the engine. So the next is taken only when the engine's threads
	// could have filled the remaining room, each at fillRate bytes a second.
	fillRate                    = 2 << 30
	leastInterval, mostInterval = 2 * time.Millisecond, 25 * time.Millisecond
	// linger lets a run that soon follows another reuse its pages.
	linger = 100 * time.Millisecond
	// A worker that keeps too much is replaced after this long with no run. Until then its runs pay.
	bloatedLinger = 3 * time.Second
)

// A meter keeps the worker's growth within the memory that the current runs were given, which is
// their room. It uses the size that the system reports, since most engines allocate where ebb cannot
// count.
type meter struct {
	notify func(notice)

	mu       sync.Mutex
	runs     map[*measuredRun]struct{}
	sampling bool
	idle     *time.Timer
	lastEnd  time.Time
	// rest is the worker's size when it was last idle and trimmed. rested says that it has not grown
	// or begun a run since.
	rest   int64
	rested bool
	// Engines finish loading in their first run, where they rearrange the weights. So the first run
	// may also use as much as the weights take, and the loaded size is known only after it.
	loaded, spare int64
	warm          bool
}

type measuredRun struct {
	id   uint64
	room int64
	// overlapped says that it shared the worker with another run, and clean that no
	// earlier one had left much there.
	overlapped, clean bool
	// peak is the most that the worker grew meanwhile, and share its part of that, by room.
	peak, share int64
}

func newMeter(weights int64, notify func(notice)) *meter {
	m := &meter{notify: notify, runs: map[*measuredRun]struct{}{}, rest: trimmedSize(), rested: true, spare: weights}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.idle = time.AfterFunc(linger, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.settle(); m.rested || len(m.runs) > 0 {
			return
		}
		if wait := bloatedLinger - time.Since(m.lastEnd); wait > 0 {
			m.idle.Reset(wait)
		} else {
			m.notify(notice{Bloated: true})
		}
	})
	return m
}

func trimmedSize() int64 {
	ebb.Trim()
	trimMalloc()
	return privateSize()
}

// settle gives back what the runs left behind, if none is under way.
func (m *meter) settle() {
	if m.rested || len(m.runs) > 0 {
		return
	}
	if m.rested = true; m.warm && privateSize()-m.rest < slack/4 {
		return
	}
	size := trimmedSize()
	if !m.warm {
		m.loaded, m.spare, m.warm = size, 0, true
	}
	m.rest, m.rested = min(size, m.loaded+mostKept), size <= m.loaded+mostKept
}

func (m *meter) begin(r *request) *measuredRun {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.Alone {
		m.settle()
	}
	run := &measuredRun{id: r.ID, room: r.Room, clean: privateSize()-m.rest < slack/2+m.spare || m.rested, overlapped: len(m.runs) > 0}
	for other := range m.runs {
		other.overlapped = true
	}
	if m.runs[run], m.rested = struct{}{}, false; !m.sampling {
		m.sampling = true
		go m.watch()
	}
	return run
}

func (m *meter) end(run *measuredRun) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if delete(m.runs, run); len(m.runs) == 0 {
		m.lastEnd = time.Now()
		m.idle.Reset(linger)
	}
}

// watch samples until a moment when no run is under way.
func (m *meter) watch() {
	for sampling, left := true, int64(slack); sampling; {
		fills := time.Duration(min(left, fillRate)) * time.Second / fillRate / time.Duration(runtime.GOMAXPROCS(0))
		time.Sleep(min(max(fills, leastInterval), mostInterval))
		m.mu.Lock()
		if m.sampling = len(m.runs) > 0; m.sampling {
			left = m.sample()
		}
		sampling = m.sampling
		m.mu.Unlock()
	}
}

// sample returns how much more the worker may grow.
func (m *meter) sample() (left int64) {
	var room int64
	var payer *measuredRun // the run most likely to have caused the growth
	for run := range m.runs {
		if room += run.room; payer == nil || run.room > payer.room {
			payer = run
		}
	}
	free, growth := slack+m.spare, privateSize()-m.rest
	if growth > room+free {
		if growth = trimmedSize() - m.rest; growth > room+free {
			more := growth - free - room + slack/2
			room, payer.room = room+more, payer.room+more
			m.notify(notice{Growth: growth - free, Room: payer.room, Run: payer.id, Sole: payer.clean && !payer.overlapped})
		}
	}
	left = room + free - growth
	// Half of the slack is left out, so that a run that is given what it last took has a margin.
	growth -= slack / 2
	for run := range m.runs {
		run.peak = max(run.peak, growth)
		run.share = max(run.share, int64(float64(growth)*float64(run.room)/float64(room+1)))
	}
	return left
}

// growth returns the memory that a run has used, from which the server learns what to reserve. If
// runs overlapped, the use of each is unknown, and too low a figure would cost a restart. It is then
// taken to be most of the run's room, unless together they used less.
func (m *meter) growth(run *measuredRun) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sample()
	if run.overlapped {
		return max(run.share, min(run.peak, run.room/4*3))
	}
	return run.peak
}
