package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ebbml/ebb/internal/test/testalloc"
)

// The workers must end by themselves once the tests stop giving them work.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type jobFunc func(worker, chunk int)

func (f jobFunc) Do(worker, chunk int) { f(worker, chunk) }

func useThreads(tb testing.TB, n int) {
	SetThreads(n)
	tb.Cleanup(func() { SetThreads(0) })
}

// runAndCheck runs a job, and checks that each chunk runs once and that no
// worker index is in use twice at a time.
func runAndCheck(t *testing.T, width, chunks int, each func()) {
	runs := make([]int, chunks)
	busy := make([]atomic.Bool, max(width, 1))
	Run(width, chunks, jobFunc(func(worker, chunk int) {
		if busy[worker].Swap(true) {
			t.Errorf("worker %d runs two chunks at once", worker)
		}
		runs[chunk]++
		each()
		busy[worker].Store(false)
	}))
	for chunk, n := range runs {
		if n != 1 {
			t.Errorf("width %d: chunk %d of %d ran %d times", width, chunk, chunks, n)
		}
	}
}

func TestEveryChunkRunsOnce(t *testing.T) {
	useThreads(t, 4)
	for width := range 7 {
		for _, chunks := range []int{0, 1, 2, 3, 100} {
			runAndCheck(t, width, chunks, runtime.Gosched)
		}
	}
	for _, chunks := range []int{maxUnits, maxUnits + 1, 3*maxUnits + 2} {
		runAndCheck(t, 4, chunks, func() {})
	}
}

func TestWorkersJoinFromEveryState(t *testing.T) {
	useThreads(t, 3)
	for _, pause := range []time.Duration{0, 0, 2 * (spinTime + maxCredit), idleTime, 2 * idleTime} {
		time.Sleep(pause)
		var all sync.WaitGroup
		all.Add(3)
		runAndCheck(t, 3, 3, func() { all.Done(); all.Wait() })
	}
}

func TestCallerWaitsForASlowChunk(t *testing.T) {
	useThreads(t, 2)
	var both sync.WaitGroup
	both.Add(2)
	var finished atomic.Bool
	Run(2, 2, jobFunc(func(worker, _ int) {
		both.Done()
		both.Wait()
		if worker != 0 {
			time.Sleep(20 * spinTime)
			finished.Store(true)
		}
	}))
	if !finished.Load() {
		t.Error("Run returned before its last chunk ended")
	}
}

func TestManyCallersShareBoundedWorkers(t *testing.T) {
	const most = 5
	useThreads(t, most)
	var helping atomic.Int32
	var callers sync.WaitGroup
	for i := range 500 {
		callers.Go(func() {
			SetThreads(1 + i%most)
			Run(most, 8, jobFunc(func(worker, _ int) {
				if worker != 0 {
					defer helping.Add(-1)
					if n := helping.Add(1); n >= most {
						t.Errorf("%d workers are helping", n)
					}
				}
				runAndCheck(t, most, 4, runtime.Gosched)
			}))
		})
	}
	callers.Wait()
}

func TestLateWorkersLeaveLaterJobsAlone(t *testing.T) {
	useThreads(t, 8)
	for i := range 20000 {
		runAndCheck(t, 2+i%7, 2+i%5, func() {})
	}
}

func TestCreditIsBoundedAndSpent(t *testing.T) {
	var earned credit
	if !earned.spin(time.Now().Add(-time.Hour), func() bool { return true }) || earned != credit(maxCredit) {
		t.Errorf("an hour of work earned %v, want %v", time.Duration(earned), maxCredit)
	}
	if earned.spin(time.Now(), func() bool { return false }) || earned != 0 {
		t.Errorf("%v is left after spinning in vain", time.Duration(earned))
	}
}

func TestSpinningInVainBacksOffAndRecovers(t *testing.T) {
	var missed misses
	spinsIn := func(jobs int, succeeds bool) (spins int) {
		for range jobs {
			missed.try(func() bool { spins++; return succeeds })
		}
		return spins
	}
	if n := spinsIn(1000, false); n > 100 {
		t.Errorf("it spun in vain after %d of 1000 jobs", n)
	}
	if n := spinsIn(1000, true); n < 980 {
		t.Errorf("once spinning paid, it spun after only %d of 1000 jobs", n)
	}
	if n := spinsIn(1, false) + spinsIn(10, true); n != 11 {
		t.Errorf("with one miss, it spun after only %d of 11 jobs", n)
	}
}

func TestSetThreadsLimits(t *testing.T) {
	useThreads(t, MaxThreads+1)
	if Threads() != MaxThreads {
		t.Errorf("got %d threads, want %d", Threads(), MaxThreads)
	}
	if SetThreads(-1); Threads() != runtime.GOMAXPROCS(0) {
		t.Errorf("got %d threads, want GOMAXPROCS", Threads())
	}
}

func TestRunDoesNotAllocate(t *testing.T) {
	useThreads(t, 2)
	job := jobFunc(func(_, _ int) { runtime.Gosched() })
	if n := testalloc.PerRun(100, func() { Run(2, 4, job) }); n != 0 {
		t.Errorf("%v allocations per call", n)
	}
}

// BenchmarkRoundTrip times a job that cannot end until a worker has joined it.
func BenchmarkRoundTrip(b *testing.B) {
	if runtime.GOMAXPROCS(0) < 2 {
		b.Skip("needs two processors")
	}
	var arrived atomic.Int64
	job := jobFunc(func(_, _ int) {
		for n := arrived.Add(1); n%2 == 1; {
			n = arrived.Load()
		}
	})
	for b.Loop() {
		Run(2, 2, job)
	}
}
