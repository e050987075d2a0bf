// Package randprog runs seeded random programs that mix operations, regions,
// ownership calls, host access and misuse. A program depends only on its seed and
// on what ebb answers, so two runs that log the same things behaved the same.
//
//ebbvet:ignore the programs misuse ebb on purpose
package randprog

import (
	"math/rand/v2"
	"slices"

	"github.com/ebbml/ebb"
)

const (
	slots    = 8
	maxDepth = 4
	maxLen   = 4096
)

// A Program is one run.
type Program struct {
	// Log, unless it is nil, hears of every value and error that the program sees.
	Log func(what string, seen ...any)
	// Each, unless it is nil, is called before each call.
	Each func()
	// Width is the size of the last axis of most tensors.
	Width int
	// Calls counts the program's steps, each of which is at least one call.
	Calls int

	rng      *rand.Rand
	draws    *ebb.Generator
	vars     [slots]ebb.Tensor
	scopes   []ebb.Scope // that are open, outermost first
	stale    ebb.Scope
	borrowed [][]float32
	views    []*ebb.View[float32]
}

// Run makes about the given number of calls on s. Only tensors that s owns are left.
func (p *Program) Run(s ebb.Scope, seed uint64, calls int) {
	p.rng, p.draws = rand.New(rand.NewPCG(seed, 0)), ebb.NewGenerator(seed)
	p.scopes = []ebb.Scope{s}
	for i := range p.vars {
		p.vars[i] = p.fresh(s)
	}
	for end := p.Calls + calls; p.Calls < end; {
		p.step()
	}
	for _, t := range p.vars {
		p.read(t)
	}
	for _, data := range p.borrowed {
		p.log("borrowed", data)
	}
	for _, v := range p.views {
		p.log("view", v.At(0, 0), v.Err())
		v.Close()
	}
	p.log("scope", s.Err())
	p.borrowed, p.views = nil, nil
}

func (p *Program) log(what string, seen ...any) {
	if p.Log != nil {
		p.Log(what, seen...)
	}
}

func (p *Program) read(t ebb.Tensor) {
	data, err := ebb.ToSlice[float32](t)
	p.log("read", t.Shape(), data, err)
}

func (p *Program) oneIn(n int) bool     { return p.rng.IntN(n) == 0 }
func (p *Program) slot() *ebb.Tensor    { return &p.vars[p.rng.IntN(slots)] }
func (p *Program) innermost() ebb.Scope { return p.scopes[len(p.scopes)-1] }

// scope mostly returns the innermost scope, but also outer and ended ones.
func (p *Program) scope() ebb.Scope {
	switch {
	case p.oneIn(100):
		return p.stale
	case p.oneIn(12):
		return p.scopes[p.rng.IntN(len(p.scopes))]
	}
	return p.innermost()
}

// operand mostly returns a usable tensor.
func (p *Program) operand() ebb.Tensor {
	x := p.slot()
	if (x.Rank() != 2 || x.Len() > maxLen*p.Width) && !p.oneIn(15) {
		*x = p.fresh(p.innermost())
	}
	return *x
}

// like mostly returns a tensor with the shape of t.
func (p *Program) like(t ebb.Tensor) ebb.Tensor {
	for range slots {
		if other := *p.slot(); slices.Equal(other.Shape(), t.Shape()) || p.oneIn(60) {
			return other
		}
	}
	return p.innermost().Normal(p.draws, ebb.Float32, 0, 1, t.Shape()...)
}

func (p *Program) numbers(n int) []float32 {
	data := make([]float32, n)
	for i := range data {
		data[i] = float32(p.rng.IntN(17)-8) / 4
	}
	return data
}

func (p *Program) fresh(s ebb.Scope) ebb.Tensor {
	rows := []int{1, 2, 2, 4, 4, 4, 4, 0}[p.rng.IntN(8)]
	switch p.rng.IntN(6) {
	case 0:
		data := p.numbers(rows * p.Width)
		if p.scopes[0].Device() != ebb.CPU() { // a GPU cannot use a borrowed slice
			return ebb.FromSlice(s, data, rows, p.Width)
		}
		p.borrowed = append(p.borrowed, data)
		return ebb.Borrow(s, data, rows, p.Width)
	case 1, 2:
		return ebb.FromSlice(s, p.numbers(rows*p.Width), rows, p.Width)
	}
	return s.Uniform(p.draws, ebb.Float32, -1, 1, rows, p.Width)
}

func (p *Program) step() {
	if p.Calls++; p.Each != nil {
		p.Each()
	}
	switch n := p.rng.IntN(100); {
	case n < 48:
		*p.slot() = p.expression(p.scope(), 2)
	case n < 60:
		p.write(p.scope())
	case n < 72:
		p.own(p.scope())
	case n < 80:
		p.host()
	case len(p.scopes) <= maxDepth:
		p.nest(p.scope())
	}
}
