package escape

import (
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
)

func moved(s ebb.Scope, x ebb.Tensor, p, q *pair, to chan ebb.Tensor) {
	_ = s.Do(func(r ebb.Scope) error {
		p.a = r.Keep(r.Relu(x))
		p.b = s.Adopt(r.Relu(x))
		r.Replace(&global, r.Relu(x))
		to <- r.Relu(x).Detach()
		t := r.Relu(x)
		q.a = t
		r.Keep(t)
		q.b = r.Relu(x)
		r.Keep(q.b)
		return nil
	})
}

func keptInALoop(s ebb.Scope, x ebb.Tensor) (parts []ebb.Tensor) {
	_ = s.Do(func(s ebb.Scope) error {
		parts = s.Chunk(x, 0, 2)
		for _, t := range parts {
			s.Keep(t)
		}
		return nil
	})
	return parts
}

func (p *pair) keep(s ebb.Scope) { s.Keep(p.a) }

func (p *pair) cached(ebb.Scope) ebb.Tensor { return p.b }

func kept(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Keep(s.Relu(x)) }

func byHelpers(s ebb.Scope, x ebb.Tensor, p, q *pair) {
	_ = s.Do(func(s ebb.Scope) error {
		p.a = s.Relu(x)
		p.keep(s)
		q.a = q.cached(s)
		global = kept(s, x)
		return nil
	})
}

func theResult(s ebb.Scope, x ebb.Tensor) {
	s.Tidy(func(s ebb.Scope) ebb.Tensor {
		global = s.Relu(x)
		return global
	})
	s.Formula("relu", func(s ebb.Scope) ebb.Tensor {
		global = s.Relu(x)
		return global
	})
}

func neverReadAgain(s ebb.Scope, x ebb.Tensor, blocks []block) ebb.Tensor {
	parts := make([]ebb.Tensor, len(blocks))
	defer fmt.Println(len(parts))
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		for i, b := range blocks {
			x = b.Forward(s, x)
			parts[i] = s.Exp(x)
		}
		return s.Stack(0, parts...)
	})
}

func overwrittenByTheResult(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	x = s.Tidy(func(s ebb.Scope) ebb.Tensor {
		x = s.Relu(x)
		return s.Exp(x)
	})
	return x
}

func setBeforeEachUse(s ebb.Scope, x ebb.Tensor) int {
	var p pair
	for _, s := range s.Steps(9) {
		p.a = s.Relu(x)
		p.n += p.a.Len()
	}
	var t ebb.Tensor
	for range 9 {
		_ = s.Do(func(s ebb.Scope) error {
			t = s.Relu(x)
			return t.Err()
		})
	}
	return p.n
}

type joiner struct{ scratch []ebb.Tensor }

func (j *joiner) join(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		j.scratch = append(j.scratch[:0], x, s.Relu(x))
		return s.Concat(0, j.scratch...)
	})
}

func carried(s ebb.Scope, x, previous ebb.Tensor, p *pair, list []ebb.Tensor, carry []*ebb.Tensor) {
	for _, s := range s.Steps(9, &x, &previous, &p.a, &list[0]) {
		next := s.Add(x, previous)
		previous, x = x, next
		p.a, list[0] = s.Relu(p.a), s.Relu(list[0])
	}
	for _, s := range s.Steps(9, carry...) {
		x = s.Relu(x)
	}
	for _, s := range s.StepsFunc(9, slices.Values(list)) {
		list[1] = s.Relu(list[1])
	}
}

func movedBeforeClose(parent ebb.Scope, x ebb.Tensor) (kept, adopted, detached, shared, outer ebb.Tensor) {
	s := parent.Child()
	defer s.Close()
	y := s.Relu(x)
	parent.Adopt(y)
	return s.Keep(s.Relu(x)), y, s.Relu(x).Detach(), parent.Share(s.Relu(x)), x
}

func oldValues(s ebb.Scope, prev, skip, x, y ebb.Tensor) ebb.Tensor {
	for _, s := range s.Steps(9, &prev, &x) {
		prev, x = x, s.Add(prev, x)
	}
	for _, s := range s.Steps(9, &x) {
		skip = x
		x = s.Relu(x)
		x = s.Add(x, skip)
	}
	for _, s := range s.Steps(9, &x, &y) {
		prev, y, x = x, x, s.Relu(x)
	}
	return prev
}

func severalResults(s ebb.Scope, x ebb.Tensor) (a, b, c ebb.Tensor) {
	s.Tidy2(func(s ebb.Scope) (ebb.Tensor, ebb.Tensor) {
		a, b = s.Relu(x), s.Exp(x)
		return a, b
	})
	s.TidyAll(func(s ebb.Scope) []ebb.Tensor {
		c = s.Relu(x)
		return []ebb.Tensor{c}
	})
	return a, b, c
}
