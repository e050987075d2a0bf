package queue_test

import (
	"strings"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// An engine computes on int64 vectors and logs the names of the nodes that it runs. It writes
// each element before it reads the next, so an output that wrongly overlaps an input shows.
type engine struct {
	op.Seal
	// before, if set, is called with each entry of the log, and may block, panic or fail the call.
	before func(name string, c *op.Call) error

	mu  sync.Mutex
	log []string
}

func (*engine) Name() string { return "fake" }

func (e *engine) Run(c *op.Call) error {
	return e.run([]op.Link{{Call: c, From: [2]int{op.Outside, op.Outside}}})
}

// run logs a chain as one entry, such as "a+b".
func (e *engine) run(chain []op.Link) error {
	var names []string
	for _, link := range chain {
		names = append(names, link.Host.(*queue.Node).Name)
	}
	name := strings.Join(names, "+")
	e.mu.Lock()
	e.log = append(e.log, name)
	e.mu.Unlock()
	if e.before != nil {
		if err := e.before(name, chain[0].Call); err != nil {
			return err
		}
	}
	last := len(chain) - 1
	out := &chain[last].Out[0]
	var results [op.MaxChain]int64
	for i := range out.Len() {
		for j, link := range chain {
			var in [2]int64
			for k := range link.In {
				switch {
				case link.From[k] != op.Outside:
					in[k] = results[link.From[k]]
				case link.Op == op.Flip:
					in[k] = *element(&link.In[k], out.Len()-1-i)
				default:
					in[k] = *element(&link.In[k], i)
				}
			}
			var scalar int64
			if link.Op != op.Copy {
				scalar = int64(link.Args.Scalar())
			}
			results[j] = compute(link.Op, scalar, in[0], in[1])
		}
		*element(out, i) = results[last]
	}
	return nil
}

func compute(code op.Code, scalar, a, b int64) int64 {
	switch code {
	case op.Fill:
		return scalar
	case op.AddScalar:
		return a + scalar
	case op.Add:
		return a + b
	case op.Sub:
		return a - b
	}
	return a
}

func element(a *op.Array, i int) *int64 { return (*int64)(unsafe.Add(a.Data, 8*i*a.Strides[0])) }

// takeLog returns what has run since the last call.
func (e *engine) takeLog() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	log := e.log
	e.log = nil
	return log
}

// A fuser is an engine that also runs chains. Flip stands in for a matrix product.
type fuser struct{ *engine }

func (fuser) Role(c *op.Call) op.Role {
	switch c.Op {
	case op.Flip:
		return op.Leading
	case op.AddScalar, op.Add, op.Sub:
		return op.Following
	}
	return op.Alone
}

func (f fuser) RunChain(chain []op.Link) error { return f.run(chain) }
