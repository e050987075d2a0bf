package escape

import (
	"context"
	"fmt"
	"iter"

	"github.com/ebbml/ebb"
)

type pair struct {
	a, b ebb.Tensor
	n    int
}

type block interface {
	Forward(ebb.Scope, ebb.Tensor) ebb.Tensor
}

var global ebb.Tensor

func variable(s ebb.Scope, x ebb.Tensor) (y ebb.Tensor) {
	_ = s.Do(func(r ebb.Scope) error {
		y = r.Relu(x) // want `the tensor stored in y is released when its Do region ends: store r.Keep\(t\)`
		return nil
	})
	return
}

func everywhere(s ebb.Scope, x ebb.Tensor, p *pair, m map[string]ebb.Tensor, list []ebb.Tensor, to chan ebb.Tensor) {
	var all []ebb.Tensor
	s.Into(x, func(s ebb.Scope) ebb.Tensor {
		t := s.Relu(x)
		global = t                             // want "stored in global"
		p.a = ebb.FromSlice(s, []int{1})       // want "stored in p.a"
		m["k"] = s.Transpose(x)                // want "stored in m"
		_, list[0] = s.TopK(x, 0, 1)           // want "stored in list"
		all = append(all, s.Chunk(x, 0, 2)...) // want "stored in all"
		to <- s.Exp(x)                         // want "sent on to"
		return t
	})
	fmt.Println(all)
}

func double(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Add(x, x) }

func both(s ebb.Scope, x ebb.Tensor) (*pair, error) { return &pair{a: double(s, x)}, nil }

func throughCalls(s ebb.Scope, x ebb.Tensor, b block, out *pair, whole **pair) {
	s.Tidy(func(s ebb.Scope) ebb.Tensor {
		out.a = double(s, x)    // want "stored in out.a"
		out.b = b.Forward(s, x) // want "stored in out.b"
		*whole, _ = both(s, x)  // want `stored in \*whole`
		return s.Relu(x)
	})
}

func throughLocals(s ebb.Scope, x ebb.Tensor, out *pair) {
	_ = s.Do(func(s ebb.Scope) error {
		p := pair{a: s.Relu(x), b: x}
		out.a = p.a // want "stored in out.a"
		out.b = p.b
		out.n = p.n
		for _, part := range s.Chunk(x, 0, 2) {
			global = part // want "stored in global"
		}
		return nil
	})
}

func keptOnlyOnce(s ebb.Scope, x ebb.Tensor) {
	_ = s.Do(func(outer ebb.Scope) error {
		return outer.Do(func(inner ebb.Scope) error {
			global = inner.Keep(inner.Relu(x)) // want `store outer.Keep`
			return nil
		})
	})
}

func notCarried(s ebb.Scope, x, y ebb.Tensor) {
	for _, s := range s.Steps(9, &x) {
		x = s.Add(x, y)
		y = s.Relu(y) // want "y is not carried, so it is released at the end of each turn: pass &y to Steps"
	}
}

func readAfterLoop(s ebb.Scope, x ebb.Tensor) (ebb.Tensor, []ebb.Tensor) {
	var last ebb.Tensor
	var all []ebb.Tensor
	for _, s := range s.Steps(9) {
		last = s.Relu(x)            // want "last is not carried"
		all = append(all, s.Exp(x)) // want "carry it with StepsFunc"
	}
	return last, all
}

func carriedOnlyInside(s ebb.Scope, x ebb.Tensor) {
	for _, s := range s.Steps(9) {
		for _, s := range s.Steps(9, &x) {
			x = s.Relu(x) // want "x is not carried"
		}
	}
}

func returnedFromTurn(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	for i, s := range s.Steps(-1, &x) {
		x = s.Relu(x)
		switch i {
		case 1:
			return s.Exp(x) // want "the returned tensor is released"
		case 2:
			return s.Keep(s.Exp(x))
		case 3:
			return x
		}
	}
	return x
}

func listed(...*ebb.Tensor) iter.Seq[ebb.Tensor] { return nil }

func leftOutOfTheSequence(s ebb.Scope, x, y, z ebb.Tensor) {
	for _, s := range s.StepsFunc(9, listed(&x)) {
		x = s.Add(x, y)
		y = s.Relu(y) // want "y is not carried.*have the sequence of StepsFunc yield it"
	}
	captured := func(yield func(ebb.Tensor) bool) { yield(z) }
	for _, s := range s.StepsFunc(9, captured) {
		z = s.Relu(z)
	}
}

func pastClose(parent ebb.Scope, x ebb.Tensor) (ebb.Tensor, error) {
	s := parent.Child()
	defer s.Close()
	y := s.Relu(x)
	return y, s.Err() // want `released by the deferred s.Close\(\)`
}

func laggard(s ebb.Scope, prev, x ebb.Tensor) ebb.Tensor {
	for _, s := range s.Steps(9, &x) {
		prev, x = x, s.Add(prev, x) // want "prev is not carried"
	}
	return x
}

func withContext(ctx context.Context, s ebb.Scope, x ebb.Tensor) error {
	return s.DoContext(ctx, func(s ebb.Scope) error {
		global = s.Relu(x) // want "released when its DoContext region ends"
		return nil
	})
}

func checkpointed(s ebb.Scope, x ebb.Tensor) (h, y ebb.Tensor) {
	s.Checkpoint(func(s ebb.Scope) ebb.Tensor {
		h = s.Relu(x) // want "released when its Checkpoint region ends"
		y = s.Tanh(h)
		return y
	})
	return h, y
}
