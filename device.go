package ebb

import (
	"fmt"

	"github.com/ebbml/ebb/internal/cpu"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// A Device is where tensors lie and operations run. It is [CPU], or comes from package gpu.
// Devices can be compared with ==.
type Device interface {
	// Name returns the name that the command's --device flag takes, such as "cpu" or "gpu:0".
	Name() string
	op.Sealed
}

// WithDevice chooses the device on which the scope makes its tensors and runs its operations. Their
// operands must be there too: see [Scope.Transfer]. The scope's budget, reservation and statistics
// are of that device's memory.
func WithDevice(d Device) Option {
	return func(o *options) {
		if o.device = d; spaceOf(d) == nil && d != CPU() {
			o.err = invalid(fmt.Sprintf("WithDevice was given %T, which is not a device", d))
		}
	}
}

// chooseEngine settles the options WithEngine and WithDevice.
func (o *options) chooseEngine() error {
	switch given := o.givenEngine; {
	case given != nil && o.device != nil && spaceOf(given) != spaceOf(o.device):
		return fmt.Errorf("%w: the engine %s does not run on %s", ErrDevice, given.Name(), o.device.Name())
	case given != nil:
		o.engine = given
	case o.device != nil && spaceOf(o.device) != o.space:
		o.engine = o.device.(op.Engine)
	}
	if o.space = spaceOf(o.engine); o.space != nil {
		return o.space.Err()
	}
	return nil
}

func spaceOf(d Device) *mem.Space {
	if d, ok := d.(op.Device); ok {
		return d.Space()
	}
	return nil
}

func deviceOf(space *mem.Space) Device {
	if space == nil {
		return CPU()
	}
	return space.Owner.(Device)
}

// Device returns the device of s, or nil if s is a region that has ended or the zero Scope.
func (s Scope) Device() Device {
	if s.retain() {
		defer s.p.leave()
	} else if s.p == nil || s.isRegion() {
		return nil
	}
	return deviceOf(s.p.space)
}

// Device returns the device that t lies on, or nil if t has failed or is released.
func (t Tensor) Device() Device {
	st, err := t.lockHealthy()
	if err != nil {
		return nil
	}
	defer st.Unlock()
	return deviceOf(st.Space())
}

// Transfer returns t on the device of s: a dense copy or, if it is there already, a new handle on the
// same storage. A copy reads t at the call, as [ToSlice] does, and no gradient flows through it.
func (s Scope) Transfer(t Tensor) Tensor {
	const name = "Transfer"
	if from := t.Device(); from == nil || from == s.Device() {
		return s.view(name, t, sameView)
	}
	result, err := s.transfer(name, t)
	if err != nil {
		return s.fail(name, err, t)
	}
	return result
}

func (s Scope) transfer(name string, t Tensor) (Tensor, error) {
	p, err := s.enter()
	if err != nil {
		return Tensor{}, err
	}
	defer p.leave()
	if p.taping.isRecording() {
		if o, err := p.taping.inspect(t); err == nil && o.wantsGradient() {
			return Tensor{}, fmt.Errorf("%w: none flows between devices; transfer the parameter first, and call RequireGrad on the copy", ErrNoGradient)
		}
	}
	a, err := t.array()
	if err != nil {
		return Tensor{}, err
	}
	_ = a.SetDense(a.Dims()...) // as large as a shape that exists
	return s.filled(name, &a, func(dst []byte) error {
		h, err := t.hold()
		if err != nil {
			return err
		}
		return h.use(queue.Read, func(src []byte) { h.Gather(dst, src, 0) })
	})
}

// admit returns an error unless a locked storage is on the device of p.
func (p *scope) admit(st *queue.Storage) error {
	if st.Space() == p.space {
		return nil
	}
	return fmt.Errorf("%w: a tensor is on %v, and the scope runs on %v; copy it there with Transfer", ErrDevice, st.Space(), p.space)
}

// HostEngine implements queue.Owner.
func (*settings) HostEngine() op.Engine { return cpu.Engine{} }

// startDevice has the scope's device start on what it has been given.
func (s *settings) startDevice() {
	if s.space != nil {
		s.engine.(op.Device).Submit()
	}
}

// Watch implements queue.Owner. The checks go to each scope that Record would tell of a failure.
func (p *scope) Watch(checks queue.Checks) {
	for ; ; p = p.parent {
		p.mu.Lock()
		if p.first.err == nil {
			p.checks = p.checks.With(checks)
		}
		p.mu.Unlock()
		if p.containsErrors {
			return
		}
	}
}

// pollChecks needs p locked, and reports whether it found that a check has failed. That came before
// any error that p has recorded, or p would not have watched it.
func (p *scope) pollChecks() (failed bool) {
	var err error
	if p.checks, err = p.checks.Poll(); err != nil {
		p.first, p.checks = scopeError{err: err}, nil
	}
	return err != nil
}

// checkHasFailed is pollChecks with the lock.
func (p *scope) checkHasFailed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pollChecks()
}

// awaitChecks waits for the device, if an error of the scope may still depend on it.
func (p *scope) awaitChecks() {
	if p.space == nil {
		return
	}
	p.mu.Lock()
	checks := p.checks
	p.mu.Unlock()
	_ = checks.Wait() // pollChecks finds it again
}
