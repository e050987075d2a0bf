package serve

import (
	"math"
	"net/http"

	"github.com/ebbml/ebb/internal/mem"
)

// maxHeld limits what all requests together keep beside their tensors: JSON bodies, token ids
// and results. It is apart from the budget, and nothing waits for it, because a request
// needs it before it knows what to reserve, and two reservations could deadlock.
const maxHeld = 48 << 20

// Requests of more than smallHeld leave part of it to the others. Those of up to tinyHeld
// are never refused: they take no more than their connections do.
const tinyHeld, smallHeld, maxHeldByLarge = 16 << 10, 256 << 10, 40 << 20

// hold counts bytes until the request's work ends.
func (x *exchange) hold(bytes int) error {
	own, limit := x.held+int64(bytes), x.server.held.limit
	if own <= tinyHeld {
		limit = math.MaxInt64
	} else if own > smallHeld {
		limit = maxHeldByLarge
	}
	if own > limit {
		return failf(http.StatusRequestEntityTooLarge, "the request and its results would take more than %s; send it in parts", mem.FormatBytes(limit))
	}
	if !x.server.held.takeBelow(int64(bytes), limit) {
		return errNoRoom
	}
	x.held = own
	return nil
}

// drop gives back bytes that were held only for a while.
func (x *exchange) drop(bytes int) {
	x.held -= int64(bytes)
	x.server.held.used.Add(-int64(bytes))
}

// buffer returns bytes that last until the request's work ends. Large buffers are pooled
// memory, since a flood of bodies outruns Go's collector.
func (x *exchange) buffer(size int) ([]byte, error) {
	if err := x.hold(size); err != nil {
		return nil, err
	}
	if size <= spoolBlock {
		return make([]byte, size), nil
	}
	block, err := mem.Alloc(size)
	if err != nil {
		return nil, err
	}
	x.blocks = append(x.blocks, block)
	return block.Bytes()[:size:size], nil
}

func (x *exchange) letGo() {
	for _, block := range x.blocks {
		block.Free()
	}
	x.server.held.used.Add(-x.held)
}

const (
	// A tokenizer may take many times the size of a text. So long texts wait, and only one runs,
	// or as many as have maxTokenizing bytes between them.
	maxTokenizing = 256 << 10
	shortText     = 4 << 10
)

// tokenizing waits until a text of the given size may be tokenized.
func (x *exchange) tokenizing(size int) (done func(), err error) {
	if size <= shortText {
		return func() {}, nil
	}
	bytes := int64(min(size, maxTokenizing))
	return func() { x.server.tokenizing.Release(bytes) }, x.server.tokenizing.Acquire(x.ctx, bytes)
}
