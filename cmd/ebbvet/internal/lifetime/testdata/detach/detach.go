package detach

import (
	"github.com/ebbml/ebb"
)

type box struct{ t ebb.Tensor }

func never(s ebb.Scope) int {
	t := s.Zeros(ebb.Float32).Detach() // want "detached tensor t is not released on any path: release it, or have a scope Adopt it"
	return s.Relu(t).Len()
}

func inPlace(s ebb.Scope) {
	t := s.Zeros(ebb.Float32)
	t.Detach()                    // want "t is not released"
	s.Zeros(ebb.Float32).Detach() // want "never released"
}

func onOnePath(s ebb.Scope) error {
	t := s.Zeros(ebb.Float32).Detach() // want "on the path that returns at line 23"
	if err := t.Err(); err != nil {
		return err
	}
	t.Release()
	return nil
}

func asInPyTorch(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Mul(x, x.Detach()) // want "use StopGradient"
}

// Nothing below is a mistake.

func released(s ebb.Scope, x ebb.Tensor) {
	a := s.Relu(x).Detach()
	defer a.Release()
	b := s.Relu(x)
	defer b.Release()
	b.Detach()
	c := s.Relu(x)
	same := c.Detach()
	s.Relu(same)
	c.Release()
	d := s.Relu(x).Detach()
	s.Adopt(d)
	s.Replace(&x, s.Relu(x).Detach())
	s.Relu(x).Detach().Release()
}

func someoneElses(s ebb.Scope, x ebb.Tensor, b *box, to chan ebb.Tensor, take func(ebb.Tensor)) ebb.Tensor {
	x.Detach()
	b.t.Detach()
	for _, t := range []ebb.Tensor{x} {
		t.Detach()
	}
	b.t = s.Relu(x).Detach()
	to <- s.Relu(x).Detach()
	t := s.Relu(x).Detach()
	take(t)
	return s.Relu(x).Detach()
}
