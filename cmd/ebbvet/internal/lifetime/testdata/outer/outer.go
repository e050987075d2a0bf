package outer

import "github.com/ebbml/ebb"

type model struct {
	scope ebb.Scope
	mask  ebb.Tensor
}

func double(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Add(x, x) }

func wrongScope(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(r ebb.Scope) ebb.Tensor {
		t := s.Exp(s.Relu(x))                        // want "s is outside this Tidy region, so the region does not free what it makes: use the region's scope, r"
		t = r.Add(t, ebb.FromSlice(s, []float32{1})) // want "s is outside"
		return double(s, t)                          // want "s is outside"
	})
}

func unnamed(s ebb.Scope, x ebb.Tensor) {
	for range s.Steps(9, &x) {
		x = s.Relu(x) // want "name the turn's scope"
	}
	s.Into(x, func(ebb.Scope) ebb.Tensor {
		return s.Relu(x) // want "name the function's scope parameter"
	})
}

func (m *model) field(x ebb.Tensor) error {
	return m.scope.Do(func(s ebb.Scope) error {
		return m.scope.Relu(x).Err() // want "m.scope is outside"
	})
}

func gradient(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Gradient(x, func(r ebb.Scope, x ebb.Tensor) ebb.Tensor {
		return r.Sum(s.Exp(x)) // want "s is outside this Gradient region"
	})
}

// Nothing below is a mistake.

func (m *model) meantToLast(s ebb.Scope, x ebb.Tensor) (out []ebb.Tensor) {
	_ = s.Do(func(r ebb.Scope) error {
		m.mask = m.scope.Ones(ebb.Bool, 4)
		t := s.Clone(x)
		out = append(out, t, s.Clone(x))
		s.Adopt(r.Relu(x))
		s.Replace(&x, s.Relu(x))
		s.Assign(x, r.Relu(x))
		u := s.Relu(x)
		defer u.Release()
		_ = s.Stats()
		return s.Err()
	})
	return out
}

func shadowed(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		for _, s := range s.Steps(9, &x) {
			x = double(s, x)
		}
		return s.Relu(x)
	})
}
