package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/ebbml/ebb/internal/files/tensorfile"
)

const (
	// A run takes one permit, or all of them to run alone.
	allPermits = 1 << 30
	// retryInterval is the least time between starts that fail.
	retryInterval = time.Second
)

var (
	errClosed  = errors.New("the model was closed")
	errBloated = errors.New("it kept too much memory between runs")
)

// A supervisor keeps a worker running for one model.
type supervisor struct {
	spec  Spec
	files *heldFiles
	log   *slog.Logger

	life  context.Context // until the model closes
	end   context.CancelFunc
	tasks sync.WaitGroup

	permits *semaphore.Weighted
	runs    atomic.Uint64

	mu       sync.Mutex
	current  *process
	starting *start // the latest since current
	failed   bool   // a start has failed since current
}

// A start is one try at replacing a worker.
type start struct {
	done  chan struct{}
	err   error
	ended time.Time // guarded by the supervisor's mu
}

// start returns a worker that has loaded the model as it first was.
func (v *supervisor) start(ctx context.Context, first bool) (*process, error) {
	spec := v.spec
	// The first worker's files were hashed a moment ago.
	if !first && !v.files.areAt(spec.Path) {
		path, remove, err := v.files.restore()
		if err != nil {
			return nil, err
		}
		defer remove()
		spec.Path = path
	}
	p, err := spawn(ctx, spec, v.log)
	if err != nil {
		return nil, err
	}
	if !v.files.areAt(spec.Path) {
		p.reap()
		return nil, fmt.Errorf("%s changed while it was read: %w", filepath.Base(spec.Path), tensorfile.ErrChanged)
	}
	v.log.Info("worker started", "pid", p.cmd.Process.Pid, "took", p.loadTime.Round(time.Millisecond))
	return p, nil
}

// adopt makes p the current worker, until it ends.
func (v *supervisor) adopt(p *process) {
	v.current, v.starting, v.failed = p, nil, false
	v.tasks.Go(func() {
		stop := context.AfterFunc(v.life, func() { p.kill(errClosed) })
		p.watch(func() { v.tasks.Go(func() { v.retire(p) }) })
		if !stop() {
			return
		}
		v.log.Warn("worker ended", "pid", p.cmd.Process.Pid, "error", p.cause)
		// A worker that ends before any run might do so again and again, so the next starts only
		// when a run needs it.
		p.mu.Lock()
		used := p.used
		p.mu.Unlock()
		if used {
			_, _ = v.worker(v.life) // which logs a failure
		}
	})
}

// worker returns the current worker, and starts another if that has ended.
func (v *supervisor) worker(ctx context.Context) (*process, error) {
	for {
		v.mu.Lock()
		if p := v.current; !p.isDead() {
			v.mu.Unlock()
			return p, nil
		}
		try := v.latestStart()
		v.mu.Unlock()
		select {
		case <-try.done:
			if try.err != nil {
				return nil, try.err
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// latestStart returns the try at replacing a worker that has ended, and begins one if that
// is due. The caller holds mu.
func (v *supervisor) latestStart() *start {
	try := v.starting
	if try == nil || !try.ended.IsZero() && time.Since(try.ended) > retryInterval {
		try = &start{done: make(chan struct{})}
		v.starting = try
		v.tasks.Go(func() { v.restart(try) })
	}
	return try
}

// works implements [Model.Healthy].
func (v *supervisor) works() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.life.Err() == nil && v.current.isDead() {
		v.latestStart()
	}
	return !v.failed
}

func (v *supervisor) restart(try *start) {
	defer close(try.done)
	p, err := v.start(v.life, false)
	v.mu.Lock()
	defer v.mu.Unlock()
	if try.ended = time.Now(); err == nil {
		v.adopt(p)
		return
	}
	v.failed = true
	// The cause's kind is dropped, since it is no fault of the run that hears of it.
	try.err = fmt.Errorf("the model's worker ended, and another did not start: %v", err) //nolint:errorlint // as above
	if v.life.Err() == nil {
		v.log.Error("worker did not start", "error", err)
	}
}

// retire replaces a worker between runs.
func (v *supervisor) retire(p *process) {
	if !v.files.intact() || v.permits.Acquire(v.life, allPermits) != nil {
		return
	}
	defer v.permits.Release(allPermits)
	p.kill(errBloated)
	<-p.dead
}

func (v *supervisor) close() {
	v.mu.Lock() // so that works adds no task during the wait
	v.end()
	v.mu.Unlock()
	v.tasks.Wait()
	v.files.close()
}
