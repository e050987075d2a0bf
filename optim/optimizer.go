// Package optim trains parameters with SGD, Adam or AdamW, step for step as PyTorch
// does, and saves checkpoints from which training resumes exactly.
//
//	opt, err := optim.New(s, nn.Parameters(model), optim.AdamW{LR: 1e-3, WeightDecay: 0.01})
//	...
//	defer opt.Close()
//	for _, s := range s.Steps(n) {
//		opt.ZeroGrad(s)
//		s.Backward(func(s ebb.Scope) ebb.Tensor { return nn.CrossEntropy(s, model.Forward(s, x), y) })
//		if err := opt.Step(s); err != nil {
//			return err
//		}
//	}
package optim

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strconv"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/edits"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/nn"
)

// An Optimizer updates a list of parameters in place. It is for one goroutine at a time.
type Optimizer struct {
	scope    ebb.Scope // owns the state
	slots    []slot
	schedule Schedule
	steps    int
}

// A slot is one parameter and what the optimizer knows of it.
type slot struct {
	nn.Parameter
	rule  rule
	steps int
	state [maxStates]ebb.Tensor // zero Tensors until its first step
}

var (
	none   ebb.Tensor
	errNil = fmt.Errorf("%w: the optimizer is nil", fs.ErrInvalid)
)

func (o *Optimizer) orEmpty() *Optimizer {
	if o == nil {
		return &Optimizer{}
	}
	return o
}

// Tensors names bare tensors "0", "1" and so on, for [New].
func Tensors(tensors ...ebb.Tensor) []nn.Parameter {
	parameters := make([]nn.Parameter, len(tensors))
	for i, t := range tensors {
		parameters[i] = nn.Parameter{Name: strconv.Itoa(i), Tensor: t}
	}
	return parameters
}

// New returns an optimizer of the parameters, and makes them require gradients, unless a LoRA adapter
// has frozen them. Its state lives in a child of s, whichever scope the steps run on. A parameter
// that is a view of another, such as a tied transpose, adds to the gradient of that one and is updated with it.
func New(s ebb.Scope, parameters []nn.Parameter, r Rule, opts ...Option) (*Optimizer, error) {
	o := &Optimizer{}
	if err := o.configure(parameters, r, opts); err != nil {
		return nil, fmt.Errorf("optim: %w", err)
	}
	tensors := make([]ebb.Tensor, len(parameters))
	for i, p := range parameters {
		tensors[i] = p.Tensor
	}
	isView, twins := ebb.Internal(op.Key{}).Ties(tensors)
	if twins != nil {
		return nil, fmt.Errorf("optim: parameters %q and %q show the same memory, which would be updated twice; make one a view of the other",
			parameters[twins[0]].Name, parameters[twins[1]].Name)
	}
	for _, p := range parameters {
		// Assigning a tensor to itself copies nothing, but fails now if a step could not write to
		// it.
		if err := s.Do(func(s ebb.Scope) error { s.Assign(p.Tensor, p.Tensor); return nil }); err != nil {
			return nil, fmt.Errorf("optim: parameter %q cannot be updated: %w", p.Name, err)
		}
	}
	o.scope = s.Child(ebb.WithName("optimizer"))
	if err := o.scope.Err(); err != nil {
		return nil, fmt.Errorf("optim: %w", err)
	}
	for i, t := range tensors {
		if isView[i] {
			t.DropGrad()
		} else if !ebb.Internal(op.Key{}).IsFrozen(t) {
			t.RequireGrad()
		}
	}
	return o, nil
}

func (o *Optimizer) configure(parameters []nn.Parameter, r Rule, opts []Option) error {
	if err := checkParameters(parameters); err != nil {
		return err
	}
	var c config
	for _, apply := range opts {
		if apply != nil {
			apply(&c)
		}
	}
	rules, err := c.rulesFor(parameters, r)
	if err != nil {
		return err
	}
	for i, p := range parameters {
		o.slots = append(o.slots, slot{Parameter: p, rule: rules[i]})
	}
	o.schedule = c.schedule
	_, err = o.factor()
	return err
}

func checkParameters(parameters []nn.Parameter) error {
	if len(parameters) == 0 {
		return errors.New("there are no parameters")
	}
	names, tensors := map[string]bool{}, map[ebb.Tensor]string{}
	for _, p := range parameters {
		if err := p.Tensor.Err(); err != nil {
			return fmt.Errorf("parameter %q: %w", p.Name, err)
		}
		if !p.Tensor.DType().IsFloat() {
			return fmt.Errorf("%w: parameter %q holds %v, and only floats have gradients", ebb.ErrDType, p.Name, p.Tensor.DType())
		}
		if other, ok := tensors[p.Tensor]; ok {
			return fmt.Errorf("parameters %q and %q are the same tensor, which would be updated twice", other, p.Name)
		}
		if names[p.Name] {
			return fmt.Errorf("two parameters are named %q; to train several blocks, pass nn.Parameters a slice or struct of them", p.Name)
		}
		names[p.Name], tensors[p.Tensor] = true, p.Name
	}
	return nil
}

// Close frees the state, as closing the scope that was given to [New] does. The
// parameters and their gradients stay.
func (o *Optimizer) Close() { _ = o.orEmpty().scope.Close() }

// Steps returns the number of steps taken, which is the position in the schedule.
func (o *Optimizer) Steps() int { return o.orEmpty().steps }

// LR returns the learning rate of the next step, for the first parameter.
func (o *Optimizer) LR() float64 {
	if len(o.orEmpty().slots) == 0 {
		return 0
	}
	factor, _ := o.factor()
	return factor * o.slots[0].rule.lr
}

func (o *Optimizer) factor() (float64, error) {
	factor := o.schedule.at(o.steps)
	if !(factor >= 0 && factor <= math.MaxFloat64) {
		return factor, fmt.Errorf("%w: the schedule gives %v at step %d; check its arguments", ebb.ErrIndex, factor, o.steps)
	}
	return factor, nil
}

// ZeroGrad writes zeros over the gradients, whatever they held.
func (o *Optimizer) ZeroGrad(s ebb.Scope) {
	if o == nil {
		s.Fail("ZeroGrad", errNil)
		return
	}
	for i := range o.slots {
		if t := o.slots[i].Tensor; t.RequiresGrad() {
			s.ZeroGrad(t)
		}
	}
}

// Step updates the parameters from their gradients, and has finished when it returns.
// It leaves out those that [ebb.Tensor.DropGrad] has frozen.
//
// It changes nothing if s has recorded an error, if [ebb.Tensor.GradErr] finds a gradient
// incomplete or missing, or if a parameter is gone or the state cannot be allocated. A
// scope never forgets an error, so to go on after one, give each step a region.
// Only a context that is cancelled while it runs leaves a step partly done.
func (o *Optimizer) Step(s ebb.Scope) error {
	var factor float64
	err := o.ready(s)
	if err == nil {
		factor, err = o.factor()
	}
	if err == nil {
		err = o.allocate(func(p *slot) bool { return p.Tensor.RequiresGrad() })
	}
	if err != nil {
		return fmt.Errorf("optim: no weight was changed: %w", err)
	}
	err = s.Do(func(s ebb.Scope) error {
		for i := range o.slots {
			if p := &o.slots[i]; p.Tensor.RequiresGrad() {
				p.steps++
				p.rule.update(s, p, factor)
			}
		}
		return nil
	})
	edits.Note()
	if o.steps++; err != nil {
		return fmt.Errorf("optim: the step was cut short, and may have changed some weights: %w", err)
	}
	return nil
}

// StepIfFinite is [Optimizer.Step], unless a gradient holds a NaN or an infinity.
// It then changes nothing, not even the position in the schedule, and reports false.
func (o *Optimizer) StepIfFinite(s ebb.Scope) (stepped bool, err error) {
	norm, err := o.norm(s)
	if err != nil {
		return false, fmt.Errorf("optim: no weight was changed: %w", err)
	}
	if !isFinite(norm) {
		return false, nil
	}
	err = o.Step(s)
	return err == nil, err
}

// ready checks for anything that would make work on the gradients fail part of the way through.
func (o *Optimizer) ready(s ebb.Scope) error {
	if o == nil {
		return errNil
	}
	if err := s.Err(); err != nil {
		return fmt.Errorf("the scope has an error: %w", err)
	}
	if err := probe(s); err != nil {
		return err
	}
	if err := o.scope.Do(func(ebb.Scope) error { return nil }); err != nil {
		return fmt.Errorf("the optimizer is closed, or the scope that it was made in: %w", ebb.ErrClosed)
	}
	for i := range o.slots {
		p := &o.slots[i]
		err := p.Tensor.Err()
		if err == nil && p.Tensor.RequiresGrad() {
			err = p.Tensor.GradErr()
		}
		if err != nil {
			return fmt.Errorf("parameter %q: %w", p.Name, err)
		}
	}
	return nil
}

// probe reports whether s is closed or cancelled, with an operation that needs no memory.
func probe(s ebb.Scope) error {
	return s.Do(func(s ebb.Scope) error {
		s.Zeros(ebb.Float32, 0)
		return nil
	})
}

// allocate gives zeroed state to all the wanted slots that lack it, or to none.
func (o *Optimizer) allocate(wanted func(*slot) bool) error {
	lacks := func(p *slot) bool { return len(p.rule.states) > 0 && p.state[0] == none && wanted(p) }
	first := 0
	for first < len(o.slots) && !lacks(&o.slots[first]) {
		first++
	}
	if first == len(o.slots) {
		return nil
	}
	slots := slices.Clone(o.slots)
	err := o.scope.Do(func(s ebb.Scope) error {
		var made []ebb.Tensor
		for i := range slots {
			if p := &slots[i]; lacks(p) {
				for k := range p.rule.states {
					p.state[k] = s.Zeros(p.stateType(), p.Tensor.Shape()...)
					made = append(made, p.state[k])
				}
			}
		}
		if err := s.Err(); err != nil {
			return err
		}
		for _, t := range made {
			s.Keep(t)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("allocating the optimizer's state: %w", err)
	}
	copy(o.slots, slots)
	return nil
}

// stateType is wider than a 16-bit parameter, in which small averages would vanish.
func (p *slot) stateType() ebb.DType {
	if p.Tensor.DType() == ebb.Float64 {
		return ebb.Float64
	}
	return ebb.Float32
}
