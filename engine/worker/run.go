package worker

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

const (
	pollInterval = 10 * time.Millisecond
	// A cancelled run may go on for about as long as a restart would take, within these bounds.
	leastGrace, mostGrace = 500 * time.Millisecond, 3 * time.Second
	// lastGrace is for a worker that could not be replaced.
	lastGrace = time.Minute
	// maxRoom keeps sums from overflowing. It is more than any machine has.
	maxRoom = 1 << 48
)

var errAbandoned = errors.New("a cancelled run did not stop")

// A run is one call of the model, which may take several tries.
type run struct {
	*supervisor
	call     native.Call
	ctx      context.Context
	inputs   []op.Array              // dense
	widen    func(bytes int64) int64 // or nil
	repeated bool                    // it has lost a worker already
	request
}

func (v *supervisor) run(c native.Call, room int64, widen func(int64) int64) (err error) {
	ctx, stop := native.ContextOf(c.NativeHost)
	defer stop()
	r := &run{supervisor: v, call: c, ctx: ctx, widen: widen, inputs: make([]op.Array, len(c.In))}
	for i := range c.In {
		if r.inputs[i], err = c.Dense(&c.In[i], 1); err != nil {
			return err
		}
	}
	r.request = request{ID: v.runs.Add(1), Room: min(max(room, 0), maxRoom), Inputs: layoutsOf(r.inputs)}
	if copies := blockBytes(r.inputs); !r.cover(copies) {
		return r.refuse(copies)
	}
	for ; ; r.repeated = true {
		p, err := r.try()
		switch {
		case !errors.Is(err, errLost):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case p.overrun.Run == r.ID && (p.overrun.Sole || r.Alone):
			return r.refuse(p.overrun.Growth)
		case r.Alone:
			return p.cause
		}
		// If no other run caused the worker to end, this one may have. Only a second crash shows
		// that.
		r.Alone = !p.overrun.Sole && !errors.Is(p.cause, errAbandoned)
	}
}

// cover reports whether the run has so much room, or can be given it.
func (r *run) cover(bytes int64) bool {
	if bytes > r.Room && r.widen != nil {
		r.Room = r.widen(bytes)
	}
	return bytes <= r.Room
}

// refuse says that the run needs at least so many bytes, as its budget would.
func (r *run) refuse(bytes int64) error {
	used := r.call.Account().Live()
	return &mem.Refusal{Bytes: bytes, By: r.call.Account(), Limit: used + r.Room, Used: used}
}

// try runs once. After errLost, the worker that it returns has gone.
func (r *run) try() (*process, error) {
	permits := int64(1)
	if r.Alone {
		permits = allPermits
	}
	if err := r.permits.Acquire(r.ctx, permits); err != nil {
		return nil, err
	}
	defer r.permits.Release(permits)
	p, err := r.worker(r.ctx)
	if err != nil {
		return nil, err
	}
	ended, enforced := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(r.ctx, func() {
		defer close(enforced)
		r.enforce(p, ended)
	})
	err = r.exchange(p)
	if close(ended); !stop() {
		<-enforced
	}
	if errors.Is(err, errLost) {
		p.kill(nil)
		<-p.dead
	}
	return p, err
}

func (p *process) grace() time.Duration { return min(max(p.loadTime, leastGrace), mostGrace) }

// enforce kills a worker in which a cancelled run has not stopped. That restarts the other runs in
// it, so it waits for any that has been restarted already. Otherwise clients that keep cancelling
// could starve it.
func (r *run) enforce(p *process, ended <-chan struct{}) {
	endsWithin := func(d time.Duration) bool {
		select {
		case <-ended:
			return true
		case <-time.After(d):
			return false
		}
	}
	if endsWithin(p.grace()) || !r.files.intact() && endsWithin(lastGrace) {
		return
	}
	for !endsWithin(pollInterval) {
		if !p.runsARepeat() {
			p.kill(errAbandoned)
			<-p.dead
			return
		}
	}
}

func (r *run) exchange(p *process) error {
	l, err := p.takeLane()
	if err != nil {
		return err
	}
	inStep := false
	defer func() { p.leaveLane(l, inStep) }()
	var answer reply
	asked := r.request
	leave := p.enter(r)
	err = l.send(asked, r.inputs)
	stop := context.AfterFunc(r.ctx, func() { _ = l.CloseWrite() })
	if err == nil {
		err = l.decoder.Decode(&answer)
	}
	leave()
	switch cancelled := !stop(); {
	case err != nil:
		return errLost
	case cancelled:
		return r.ctx.Err()
	case answer.Failure == nil:
		err = r.receive(l, &answer)
		inStep = err == nil
		return err
	}
	// The system refuses only a size that is far too large, and trying that later would not help.
	if inStep = true; errors.Is(answer.Failure, ebb.ErrOutOfMemory) {
		return r.refuse(max(answer.Failure.Needed, asked.Room+1))
	}
	return answer.Failure
}

// receive reads the outputs, and charges the call for the worker's growth meanwhile.
func (r *run) receive(l *lane, answer *reply) (err error) {
	outputs := make([]op.Array, len(answer.Outputs))
	for i, out := range answer.Outputs {
		outputs[i].DType = out.DType
		if err := outputs[i].SetDense(out.Shape...); err != nil {
			return err
		}
	}
	// Both processes hold the outputs. The growth is an estimate, so it alone refuses nothing.
	copies := blockBytes(outputs)
	if !r.cover(2 * copies) {
		return r.refuse(2 * copies)
	}
	charge := max(2*copies, min(answer.Growth+copies, r.Room, r.call.Account().Room()))
	if err := r.call.Account().Charge(charge); err != nil {
		return err
	}
	owners := make([]op.Handle, len(outputs))
	for i := 0; i < len(outputs) && err == nil; i++ {
		owners[i], err = readArray(l.in, &outputs[i])
	}
	r.call.Account().Uncharge(charge)
	for i, owner := range owners {
		if err != nil {
			owner.Free()
		} else {
			err = r.call.Adopt(i, outputs[i], owner)
		}
	}
	return err
}

// readArray gives a its memory, and returns the owner of that even if it fails.
func readArray(r io.Reader, a *op.Array) (op.Handle, error) {
	size := a.Len() * a.DType.Size()
	block, err := mem.Alloc(max(size, 1))
	if err != nil {
		return op.Handle{}, err
	}
	if _, err = io.ReadFull(r, block.Bytes()[:size]); err != nil {
		err = errLost
	}
	a.Data = block.Data()
	return (&op.HandleKind{Free: func(uintptr) { block.Free() }}).Own(0), err
}
