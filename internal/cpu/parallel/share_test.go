package parallel

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A stage runs jobs whose chunks each wait to be let through, so a test can count the threads in each job.
type stage struct {
	t       *testing.T
	mu      sync.Mutex
	callers []*caller
}

type caller struct {
	*stage
	inside   map[int]chan struct{} // the gate of the chunk that each seat is in
	open     bool                  // whether chunks no longer wait
	runs     []int
	returned chan struct{}
}

func newStage(t *testing.T, threads int) *stage {
	useThreads(t, threads)
	s := &stage{t: t}
	t.Cleanup(func() {
		for len(s.callers) > 0 {
			s.callers[0].end()
		}
	})
	return s
}

// begin returns once the new caller is in its first chunk.
func (s *stage) begin(width int) *caller {
	c := &caller{stage: s, inside: map[int]chan struct{}{}, runs: make([]int, 20000), returned: make(chan struct{})}
	s.callers = append(s.callers, c)
	go func() {
		defer close(c.returned)
		Run(width, len(c.runs), c)
	}()
	s.await("the caller's first chunk", func() bool { return c.inside[0] != nil })
	return c
}

func (c *caller) Do(worker, chunk int) {
	c.mu.Lock()
	c.runs[chunk]++
	if c.open {
		c.mu.Unlock()
		return
	}
	if c.inside[worker] != nil {
		c.t.Errorf("two threads are in seat %d", worker)
	}
	gate := make(chan struct{})
	c.inside[worker] = gate
	c.mu.Unlock()
	<-gate
}

func (c *caller) openGates(which func(seat int) bool) {
	for seat, gate := range c.inside {
		if which(seat) {
			close(gate)
			delete(c.inside, seat)
		}
	}
}

func (c *caller) end() {
	c.mu.Lock()
	c.open = true
	c.openGates(func(int) bool { return true })
	c.mu.Unlock()
	<-c.returned
	c.callers = slices.DeleteFunc(c.callers, func(other *caller) bool { return other == c })
	if chunk := slices.IndexFunc(c.runs, func(n int) bool { return n != 1 }); chunk >= 0 {
		c.t.Errorf("chunk %d ran %d times", chunk, c.runs[chunk])
	}
}

func (s *stage) threads() (counts []int, total int) {
	for _, c := range s.callers {
		counts, total = append(counts, len(c.inside)), total+len(c.inside)
	}
	return counts, total
}

// await's time limit only turns a hang into a failure.
func (s *stage) await(what string, reached func() bool) {
	s.t.Helper()
	for began := time.Now(); ; runtime.Gosched() {
		s.mu.Lock()
		ok := reached()
		counts, _ := s.threads()
		s.mu.Unlock()
		if ok {
			return
		} else if time.Since(began) > 20*time.Second {
			s.t.Fatalf("waiting for %s, the jobs have %v threads", what, counts)
		}
	}
}

// step lets each caller finish one chunk, and then each worker. It returns the threads in each
// job, once there are total in all.
func (s *stage) step(total int) []int {
	s.t.Helper()
	for _, c := range s.callers {
		s.mu.Lock()
		c.openGates(func(seat int) bool { return seat == 0 })
		s.mu.Unlock()
		s.await("the caller's next chunk", func() bool { return c.inside[0] != nil })
	}
	s.await("idle workers to start a chunk", func() bool {
		_, n := s.threads()
		return n >= total
	})
	s.mu.Lock()
	for _, c := range s.callers {
		c.openGates(func(seat int) bool { return seat != 0 })
	}
	s.mu.Unlock()
	return s.settle(total)
}

func (s *stage) settle(total int) (counts []int) {
	s.t.Helper()
	s.await("every thread", func() bool {
		var n int
		counts, n = s.threads()
		return n == total
	})
	// A worker beyond those may only be slow to arrive, so look at the offers too.
	working := len(s.callers)
	for _, w := range *pool.Load() {
		if w.loadOffer().stands() {
			working++
		}
	}
	if working != total {
		s.t.Fatalf("%d threads have work, want %d", working, total)
	}
	return counts
}

func TestEachCallerHasItsShareAfterOneChunk(t *testing.T) {
	for _, threads := range []int{2, 3, 4, 16, 128} {
		s, rng := newStage(t, threads), rand.New(rand.NewPCG(1, uint64(threads)))
		check := func() {
			t.Helper()
			n := len(s.callers)
			if counts := s.step(max(threads, n)); slices.Min(counts) < threads/n {
				t.Fatalf("%d threads are shared as %v", threads, counts)
			}
		}
		for range 40 {
			if n := len(s.callers); n < 2 || n < 20 && rng.IntN(3) > 0 {
				s.begin(threads)
			} else {
				s.callers[rng.IntN(n)].end()
			}
			check()
		}
		for len(s.callers) > 1 {
			s.callers[0].end()
			check()
		}
		s.callers[0].end()
	}
}

func TestANewCallerDoesNotWaitForTheOthersCaller(t *testing.T) {
	s := newStage(t, 16)
	first := s.begin(16)
	s.settle(16)
	s.begin(16)
	s.mu.Lock()
	first.openGates(func(seat int) bool { return seat != 0 })
	s.mu.Unlock()
	if counts := s.settle(16); !slices.Equal(counts, []int{8, 8}) {
		t.Errorf("the jobs have %v threads", counts)
	}
}

func TestANarrowJobLeavesTheRestOfItsShare(t *testing.T) {
	s := newStage(t, 16)
	s.begin(16)
	s.settle(16)
	s.begin(3)
	if counts := s.step(16); !slices.Equal(counts, []int{13, 3}) {
		t.Errorf("the jobs have %v threads", counts)
	}
}

func TestThreadsKeepToTheirRanges(t *testing.T) {
	const threads, each = 16, 5
	useThreads(t, threads)
	var crew []*worker
	for range 3 {
		// No thread starts its next chunk until all are in one, so none has time to help another.
		var (
			rounds [each]sync.WaitGroup
			ran    [threads][]int
		)
		for i := range rounds {
			rounds[i].Add(threads)
		}
		Run(threads, threads*each, jobFunc(func(worker, chunk int) {
			round := &rounds[len(ran[worker])]
			ran[worker] = append(ran[worker], chunk)
			round.Done()
			round.Wait()
		}))
		for i, chunk := range slices.Concat(ran[:]...) {
			if chunk != i {
				t.Fatalf("the threads ran %v", ran)
			}
		}
		now := slices.Clone((*pool.Load())[0].task.crew)
		if crew != nil && !slices.Equal(now, crew) {
			t.Error("the workers changed seats between jobs")
		}
		crew = now
	}
}

func TestOthersFinishTheRangeOfASlowThread(t *testing.T) {
	useThreads(t, 2)
	var slow, fast sync.WaitGroup
	slow.Add(1)
	fast.Add(7)
	var ran []int
	Run(2, 8, jobFunc(func(worker, chunk int) {
		if worker == 1 {
			slow.Done()
			fast.Wait()
			return
		}
		slow.Wait()
		ran = append(ran, chunk)
		fast.Done()
	}))
	if want := []int{0, 1, 2, 3, 7, 6, 5}; !slices.Equal(ran, want) {
		t.Errorf("the caller ran %v, want %v", ran, want)
	}
}

func TestSeatsStayExclusiveWhileWorkersMove(t *testing.T) {
	for _, threads := range []int{3, 16, 128} {
		useThreads(t, threads)
		var callers sync.WaitGroup
		for i := range 6 {
			callers.Go(func() {
				rng := rand.New(rand.NewPCG(2, uint64(i)))
				for range 40 {
					runAndCheck(t, 1+rng.IntN(threads), rng.IntN(200), runtime.Gosched)
				}
			})
		}
		callers.Wait()
	}
	if n := callersIn(census.Load()); n != 0 {
		t.Errorf("%d callers are still counted", n)
	}
}

func TestGenerationsWrapAround(t *testing.T) {
	useThreads(t, 4)
	task := &(*pool.Load())[0].task
	for range 2 {
		task.generation = math.MaxUint32
		runAndCheck(t, 4, 40, runtime.Gosched)
	}
	// Otherwise later tests would count workers whose old offers have a generation that comes again.
	for _, w := range *pool.Load() {
		w.dismiss()
	}
}

func TestAPanicInTheCallerLeavesThePoolWhole(t *testing.T) {
	s := newStage(t, 4)
	var running atomic.Int32
	for range 10 {
		func() {
			defer func() {
				if got := recover(); got != "broken" || running.Load() != 0 {
					t.Errorf("recovered %v, with %d chunks running", got, running.Load())
				}
			}()
			started := make(chan struct{})
			Run(4, 100, jobFunc(func(worker, _ int) {
				if worker == 0 {
					close(started)
					panic("broken")
				}
				running.Add(1)
				<-started
				runtime.Gosched()
				running.Add(-1)
			}))
		}()
	}
	s.begin(4)
	s.settle(4)
}
