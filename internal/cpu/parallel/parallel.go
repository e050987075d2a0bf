// Package parallel is the one bounded pool of workers that serves every
// goroutine of the process.
//
// A caller always works on its own job, and never waits for a worker to join it.
// So any number of callers, and nested calls, neither deadlock nor add threads.
package parallel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// MaxThreads is the most threads that can work on one job.
const MaxThreads = 1024

// A Job is work in chunks that may run in any order and at the same time.
// Implement it on a pointer from a sync.Pool, so that Run allocates nothing.
type Job interface {
	// Do runs one chunk. Calls that overlap in time have different workers, so
	// worker can index scratch memory. The caller of Run is worker 0.
	Do(worker, chunk int)
}

var (
	resizing sync.Mutex
	threads  atomic.Int32
	// pool only grows, so that a worker's id stays valid.
	pool atomic.Pointer[[]*worker]
)

func init() {
	pool.Store(new([]*worker))
	SetThreads(0)
}

// Threads returns how many threads may work on one job, the caller included.
func Threads() int { return int(threads.Load()) }

// SetThreads sets Threads, up to MaxThreads. If n < 1 it restores the default,
// which is GOMAXPROCS. A job that is running never gets wider than it began.
func SetThreads(n int) {
	if n < 1 {
		n = runtime.GOMAXPROCS(0)
	}
	n = min(n, MaxThreads)
	resizing.Lock()
	defer resizing.Unlock()
	workers := *pool.Load()
	for len(workers) < n-1 {
		workers = append(workers, newWorker(len(workers)))
	}
	pool.Store(&workers)
	threads.Store(int32(n))
}

// Run calls job.Do once for each chunk in [0, chunks), with workers in
// [0, max(width, 1)), and returns when all have ended. A thread mostly runs
// consecutive chunks, and the same ones as in the last job of that size.
// Take width from Threads once, before sizing any scratch memory by it.
func Run(width, chunks int, job Job) {
	chunk := 0
	if width = min(width, chunks, Threads()); width > 1 {
		arrive()
		defer leave()
		// While other callers fill the cores, this one works alone and looks again after each chunk.
		for ; chunk < chunks-1; chunk++ {
			if t := holdTask(); t != nil {
				t.run(job, chunk, chunks, width)
				return
			}
			job.Do(0, chunk)
		}
	}
	for ; chunk < chunks; chunk++ {
		job.Do(0, chunk)
	}
}
