package closing

import (
	"log"
	"testing"

	"github.com/ebbml/ebb"
)

type server struct {
	scope ebb.Scope
	bias  ebb.Tensor
}

func never() {
	s := ebb.NewScope() // want `scope s is not closed on any path: add defer s.Close\(\)`
	s.Relu(ebb.FromSlice(s, []int{1}))
}

func onOnePath(bad bool) error {
	var s = ebb.NewScope() // want "not closed on the path that returns at line 23"
	if bad {
		return nil
	}
	return s.Close()
}

func discarded() {
	ebb.NewScope().Zeros(ebb.Float32) // want "never closed"
	_ = ebb.NewScope()                // want "never closed"
}

func skippedTurn(skip func() bool) {
	for {
		s := ebb.NewScope() // want "before the loop's next turn: call s.Close"
		if skip() {
			continue
		}
		s.Close()
	}
}

func (v *server) request() {
	s := v.scope.Child() // want "not closed on any path"
	s.Relu(v.bias)
}

func manyChildren() {
	s := ebb.NewScope()
	defer s.Close()
	for range 10 {
		c := s.Child() // want "not closed on any path"
		c.Zeros(ebb.Float32)
	}
}

func lateError(parent ebb.Scope) error {
	s := parent.Child() // want "not closed on the path"
	s.Zeros(ebb.Float32)
	if err := s.Err(); err != nil {
		return err
	}
	return s.Close()
}

func predict(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Relu(x) }

func show(s ebb.Scope, x ebb.Tensor) error {
	log.Print(predict(s, x))
	return s.Err()
}

func (v *server) lent(forward func(ebb.Scope, ebb.Tensor) ebb.Tensor) error {
	s := v.scope.Child() // want "not closed on any path"
	return show(s, forward(s, v.bias))
}

// Nothing below is a mistake.

func finish(s ebb.Scope)            { _ = s.Close() }
func (v *server) keep(s ebb.Scope)  { v.scope = s }
func (v *server) fill(s ebb.Scope)  { v.bias = s.Zeros(ebb.Float32) }
func newServer(s ebb.Scope) *server { return &server{bias: s.Zeros(ebb.Float32)} }
func newAny(s ebb.Scope) any        { return s.Zeros(ebb.Float32) }

func (v *server) handedOver(parent ebb.Scope) (*server, any) {
	a, b, c, d, e := parent.Child(), parent.Child(), parent.Child(), parent.Child(), parent.Child()
	finish(a)
	v.keep(b)
	v.fill(c)
	return newServer(d), newAny(e)
}

func deferred() {
	s := ebb.NewScope()
	defer func() { _ = s.Close() }()
}

func deferredFirst() {
	var s ebb.Scope
	defer func() { _ = s.Close() }()
	s = ebb.NewScope()
}

func cleanup(t *testing.T) {
	s := ebb.NewScope()
	t.Cleanup(func() { s.Close() })
}

func returned() (ebb.Scope, func() error) {
	a, b := ebb.NewScope(), ebb.NewScope()
	return a, b.Close
}

func named() (s ebb.Scope) {
	s = ebb.NewScope()
	return
}

func stored(v *server, to chan ebb.Scope) *server {
	v.scope = ebb.NewScope()
	s := ebb.NewScope()
	to <- s
	return &server{scope: ebb.NewScope()}
}

func passedOn(take func(ebb.Scope)) {
	s := ebb.NewScope()
	take(s)
}

func fatal(bad bool) {
	s := ebb.NewScope()
	if bad {
		log.Fatal("bad")
	}
	s.Close()
}

func refused(parent ebb.Scope) error {
	s := parent.Child(ebb.WithReservation(64))
	if err := s.Err(); err != nil {
		return err
	}
	defer s.Close()
	return nil
}

func closedWithItsParent() {
	s := ebb.NewScope()
	defer s.Close()
	c := s.Child()
	c.Zeros(ebb.Float32)
	_ = s.Do(func(s ebb.Scope) error {
		c := s.Child()
		return c.Err()
	})
}

func holdsWeights(parent ebb.Scope) *server {
	s := parent.Child(ebb.WithName("weights"))
	return &server{bias: s.Zeros(ebb.Float32)}
}
