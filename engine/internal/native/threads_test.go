package native

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ebbml/ebb/internal/op"
)

type hostOf struct {
	op.Host
	ctx context.Context
}

func (h hostOf) Err() error { return h.ctx.Err() }

func TestACancelledCallLeavesTheLineForAThread(t *testing.T) {
	pool := NewThreads(1)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	ran := errors.New("it ran")
	run := func() error { return ran }
	// The outer call holds the only thread.
	if err := pool.Do(func() error { return pool.DoUnlessCancelled(hostOf{ctx: ctx}, run) }); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a call that waited gave %v", err)
	}
	if err := pool.DoUnlessCancelled(hostOf{ctx: ctx}, run); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("one that was cancelled already gave %v", err)
	}
	if err := pool.DoUnlessCancelled(hostOf{ctx: t.Context()}, run); !errors.Is(err, ran) {
		t.Errorf("the next gave %v", err)
	}
}
