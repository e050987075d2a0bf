// Package serve answers HTTP requests with models, under a memory budget. Each request
// reserves what it needs before it runs, so under overload requests wait or are
// refused, and the process does not grow.
//
// A [Server] is an [http.Handler]. [Tasks] gives it any model that has the methods of package
// task, and [Tensors] any network. It speaks the protocols of OpenAI, Cohere and Jina, Hugging
// Face's tasks and Text Embeddings Inference, and the Open Inference Protocol (KServe V2).
// docs/serving/routes.md lists the routes.
package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/internal/mem"
)

// A Config sets up a [Server]. The zero value is a working one.
type Config struct {
	// Budget is the bytes that the tensors of all running requests may take. The models'
	// weights are beside it. The default is what they leave of [ebb.Scope.MemoryLimit], less room
	// to reload the largest, and at most half of that limit. On a GPU, all this is its memory.
	Budget int64
	// Queue is the number of requests that may wait to start. The default is 1,024.
	Queue int
	// Token, unless it is empty, is the bearer token that every request but those for
	// the server's health must have.
	Token string
	// Profile serves the tensor profile at /debug/ebb/profile, and the tree of scopes at
	// /debug/ebb/tree. The profile has lines of code only for tracked tensors.
	Profile bool
	// Logger gets a record for each request to a model, with none of its inputs. The
	// default is [slog.Default].
	Logger *slog.Logger
}

// A Server serves the models that [Server.Load] gives it. It is safe for concurrent use.
//
// It sets the deadlines for reading bodies and writing responses itself. The
// [http.Server] that mounts it should limit the time for headers.
type Server struct {
	config   Config
	patience time.Duration
	mux      *http.ServeMux
	metrics  *metrics

	// scope has a child for each model's weights, and budgeted one for its requests.
	scope, budgeted ebb.Scope
	// limit is the memory limit of the scope's device, and budget what the scheduler gives out of that.
	limit      int64
	budget     atomic.Int64
	scheduler  scheduler
	decoding   share // the jobs that decode and tokenize large bodies
	tokenizing *semaphore.Weighted
	held       quota
	spools     spoolSpace

	// aborted ends the work that a shutdown cannot wait for.
	aborted context.Context
	abort   context.CancelFunc
	cutOff  atomic.Bool // whether there was any

	loading chan struct{} // one load runs at a time
	// weights counts the bytes of all versions, and retired the versions that were replaced
	// and are still in use. freed gets a signal when one goes.
	weights, retired atomic.Int64
	freed            chan struct{}

	mu       sync.Mutex
	slots    map[string]*slot
	draining bool
	working  sync.WaitGroup // requests and loads
}

var (
	errNotMade    = errors.New("serve: the server was never made; use New")
	errNilContext = errors.New("serve: the context is nil")
)

// New returns a server with no models, which works in a child of s and so with its
// engine and on its device. Give s no budget of its own, or requests may wait for memory that weights hold.
func New(s ebb.Scope, c Config) (*Server, error) {
	limit := s.MemoryLimit()
	switch {
	case c.Budget < 0:
		return nil, fmt.Errorf("serve: a budget of %d bytes is negative", c.Budget)
	case c.Budget > limit:
		return nil, fmt.Errorf("serve: the budget is %s, and %s", mem.FormatBytes(c.Budget), describeLimit(s, limit))
	case c.Queue < 0:
		return nil, fmt.Errorf("serve: a queue of %d requests is negative", c.Queue)
	}
	c.Queue = cmp.Or(c.Queue, 1024)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	server := &Server{
		config: c, patience: patience, limit: limit, slots: map[string]*slot{},
		scheduler: scheduler{slots: runtime.GOMAXPROCS(0), maxQueue: c.Queue},
		loading:   make(chan struct{}, 1), freed: make(chan struct{}, 1),
	}
	most := cmp.Or(c.Budget, limit/2)
	server.budget.Store(most)
	server.held.limit = maxHeld
	inMemory := most
	if device.IsGPU(s) {
		inMemory = min(most, ebb.MemoryLimit()/2)
	}
	server.spools.memory.limit, server.spools.disk.limit = max(16<<20, inMemory/16), max(1<<30, 2*most)
	server.scope = s.Child(ebb.WithName("serve"))
	if err := server.scope.Err(); err != nil {
		return nil, err
	}
	server.budgeted = server.scope.Child(ebb.WithName("requests"), ebb.WithBudget(most))
	server.aborted, server.abort = context.WithCancel(context.Background())
	server.tokenizing = semaphore.NewWeighted(maxTokenizing)
	server.metrics = newMetrics(server)
	server.mux = server.routes()
	return server, nil
}

// ServeHTTP answers a request. To serve below a prefix, use [http.StripPrefix].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !s.made() {
		http.Error(w, errNotMade.Error(), http.StatusInternalServerError)
		return
	}
	s.mux.ServeHTTP(w, r)
}

// Shutdown reports the server as not ready, refuses new requests with 503, waits for
// those that are running or waiting, and frees the models. If ctx ends first, it cancels
// the requests that are left, and returns the error of ctx once they have stopped.
func (s *Server) Shutdown(ctx context.Context) error {
	if !s.made() {
		return errNotMade
	} else if ctx == nil {
		return errNilContext
	}
	s.mu.Lock()
	s.draining = true
	s.mu.Unlock()
	stop := context.AfterFunc(ctx, s.abort)
	s.working.Wait()
	stop()

	s.mu.Lock()
	slots := s.slots
	s.slots = nil
	s.mu.Unlock()
	for _, slot := range slots {
		s.retire(slot.current)
	}
	err := s.scope.Close()
	if s.cutOff.Load() && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// Budget returns the bytes that running requests may take. The default changes with each [Server.Load].
func (s *Server) Budget() int64 {
	if !s.made() {
		return 0
	}
	return s.budget.Load()
}

func (s *Server) made() bool { return s != nil && s.mux != nil }

// begin starts work that a shutdown waits for. The caller calls end.
func (s *Server) begin(ctx context.Context) (_ context.Context, end func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining {
		return nil, nil, errDraining
	}
	s.working.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.aborted, cancel)
	return ctx, func() {
		if !stop() {
			s.cutOff.Store(true)
		}
		cancel()
		s.working.Done()
	}, nil
}

func (s *Server) ready() bool {
	// No scope opens on a device that has been lost.
	if device.IsGPU(s.scope) && s.scope.Child().Close() != nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.draining && len(s.slots) > 0
}
