package linalg

import (
	"sync/atomic"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/parallel"
	"github.com/ebbml/ebb/internal/op"
)

// Costs count multiply-adds.
const (
	// readCost is what it costs to bring in one element of an operand.
	readCost = 8
	// callCost is what it costs to start a kernel.
	callCost = 1 << 10
	// pollCost is the work after which a poll for cancellation is due: about a
	// millisecond of the Go kernels.
	pollCost = 1 << 20
)

// maxChunks bounds the time that a cancelled call takes to skip its chunks.
const maxChunks = 4096

// maxWorkspace is the most scratch per thread that is not charged to a budget.
const maxWorkspace = 2 << 20

// A team is the threads that work on one call, with their scratch memory.
type team struct {
	host    op.Host
	width   int
	memory  unsafe.Pointer
	each    int // bytes of memory per worker
	stopped atomic.Bool
}

// sizeTeam chooses the number of threads for work of the given cost.
func (c *team) sizeTeam(host op.Host, k *kernelSet, cost float64) {
	c.host, c.memory, c.each = host, nil, 0
	c.stopped.Store(false)
	c.width = int(max(1, min(cost/float64(k.table.threadCost), float64(parallel.Threads()))))
}

// reserve sets scratch aside for each worker, and returns its offset.
func (c *team) reserve(bytes int) int {
	offset := c.each
	c.each += roundUp(bytes, cacheLine)
	return offset
}

// borrow gets the reserved scratch from the host, along with shared bytes for the whole
// team, which it returns.
func (c *team) borrow(shared int) (unsafe.Pointer, error) {
	shared = roundUp(shared, cacheLine)
	bytes := shared + c.width*c.each
	if bytes == 0 {
		return nil, nil
	}
	var memory []byte
	var err error
	if c.each <= maxWorkspace {
		memory, err = c.host.Workspace(bytes)
	} else {
		memory, err = c.host.Temp(bytes)
	}
	if err != nil {
		return nil, err
	}
	if c.each > 0 {
		c.memory = unsafe.Pointer(&memory[shared])
	}
	return unsafe.Pointer(&memory[0]), nil
}

// run runs the job, and returns the host's error if that cut it short.
func (c *team) run(chunks int, job parallel.Job) error {
	parallel.Run(c.width, chunks, job)
	return c.outcome()
}

// outcome returns the host's error if that has cut the work short.
func (c *team) outcome() error {
	if c.stopped.Load() {
		return c.host.Err()
	}
	return nil
}

// A thread is the state of one worker of a team while it runs one chunk.
type thread struct {
	team   *team
	worker int
	memory unsafe.Pointer
	spent  int // since the last poll
	// upcoming is the first layer of B in the task that this worker will likely take next.
	upcoming matrix
}

func (c *team) thread(worker int) thread {
	return thread{team: c, worker: worker, memory: unsafe.Add(c.memory, worker*c.each), spent: pollCost}
}

func (th *thread) scratch(offset int) unsafe.Pointer { return unsafe.Add(th.memory, offset) }

// proceed counts work of the given cost, polls for cancellation when that is due, and
// reports whether to continue.
func (th *thread) proceed(cost int) bool {
	if th.spent += cost; th.spent < pollCost {
		return true
	}
	if th.team.stopped.Load() || th.team.host.Err() != nil {
		th.team.stopped.Store(true)
		return false
	}
	th.spent = 0
	return true
}
