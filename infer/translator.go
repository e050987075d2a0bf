package infer

import (
	"context"

	"github.com/ebbml/ebb"
)

// A Translator converts Go values to a network's inputs, and its outputs back to Go
// values. The first axis of the tensors is the batch. Predictions may call it from
// several goroutines at once.
//
// If it also has a method Length(In) int, such as a text's size, batches are made of
// inputs with similar lengths. A method Memory(batch []In) int64, an upper bound on the
// bytes of a batch's tensors, serves [WithReservations] and a [Scheduler].
type Translator[In, Out any] interface {
	// Encode returns the network's inputs for a batch, which is never empty.
	Encode(c Context, batch []In) ([]ebb.Tensor, error)
	// Decode sets one result for each input of the batch. The tensors go when it
	// returns, so results must not refer to them.
	Decode(c Context, batch []In, outputs []ebb.Tensor, results []Out) error
}

// A Context is a translator's view of one prediction. It is a scope whose tensors,
// kept ones too, go when the prediction ends. Where a function takes a scope, pass
// c.Scope.
type Context struct {
	ebb.Scope
	p      *prediction
	serial uint64
}

// lock reports whether the prediction is still running, and if so has locked it.
func (c Context) lock() bool {
	if c.p == nil {
		return false
	}
	c.p.mu.Lock()
	if c.p.serial != c.serial {
		c.p.mu.Unlock()
		return false
	}
	return true
}

// Context returns the context that the prediction was called with.
func (c Context) Context() context.Context {
	if !c.lock() {
		return context.Background()
	}
	defer c.p.mu.Unlock()
	return c.p.ctx
}

// Tensors returns its arguments in a slice that lasts as long as the prediction, so
// that Encode need not allocate one.
func (c Context) Tensors(tensors ...ebb.Tensor) []ebb.Tensor {
	if !c.lock() {
		return append([]ebb.Tensor(nil), tensors...)
	}
	defer c.p.mu.Unlock()
	from := len(c.p.listed)
	c.p.listed = append(c.p.listed, tensors...)
	return c.p.listed[from:len(c.p.listed):len(c.p.listed)]
}

// Attach leaves a value from Encode for Decode.
func (c Context) Attach(value any) {
	if c.lock() {
		defer c.p.mu.Unlock()
		c.p.attached = value
	}
}

// Attached returns what [Context.Attach] was last given in this prediction, or nil.
func (c Context) Attached() any {
	if !c.lock() {
		return nil
	}
	defer c.p.mu.Unlock()
	return c.p.attached
}
