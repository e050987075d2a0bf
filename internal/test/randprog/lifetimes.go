//ebbvet:ignore the programs misuse ebb on purpose

package randprog

import "github.com/ebbml/ebb"

// These steps move, lend and nest, which is where lifetimes go wrong.

func (p *Program) own(s ebb.Scope) {
	switch x := p.slot(); p.rng.IntN(7) {
	case 0:
		x.Release()
	case 1:
		if s != p.scopes[0] {
			s.Keep(*x)
		}
	case 2:
		s.Adopt(*x)
	case 3:
		*p.slot() = s.Share(*x)
	case 4:
		if s.Adopt(x.Detach()) != *x {
			x.Release()
		}
	default:
		s.Replace(x, p.expression(s, 2))
	}
}

func (p *Program) host() {
	switch x := p.operand(); p.rng.IntN(8) {
	case 0:
		p.log("CopyFrom", ebb.CopyFrom(x, p.numbers(x.Len())))
	case 1:
		p.log("With", ebb.With(x, func(data []float32) {
			p.log("lent", data)
			*p.slot() = p.innermost().Neg(x)
			copy(data, p.numbers(len(data)))
		}))
	case 2:
		if v, err := ebb.ViewOf[float32](x); err == nil {
			p.views = append(p.views, v)
		}
	case 3, 4:
		if len(p.views) > 0 {
			v := p.views[p.rng.IntN(len(p.views))]
			p.log("view", v.At(0, 0), v.Err())
			// Once the storage has gone, each view has a copy of its own, and when it
			// goes does depend on deferral. So write only while x keeps it.
			if own, err := ebb.ViewOf[float32](x); err == nil {
				own.Set(7, 0, 0)
				own.Close()
			}
		}
	case 5:
		if len(p.borrowed) > 0 {
			data := p.borrowed[p.rng.IntN(len(p.borrowed))]
			p.log("borrowed", data)
			copy(data, p.numbers(len(data)))
		}
	case 6:
		p.log("Err", p.scope().Err(), x.Err())
	default:
		p.read(x)
	}
}

func (p *Program) body(s ebb.Scope) {
	p.scopes = append(p.scopes, s)
	for range p.rng.IntN(7) {
		p.step()
	}
	p.scopes, p.stale = p.scopes[:len(p.scopes)-1], s
}

// learn keeps a gradient, and drops its tensor while the tape or a view still needs that.
func (p *Program) learn(s ebb.Scope) {
	w := s.Clone(p.operand()).RequireGrad()
	view, grad := s.Transpose(w), w.Grad()
	p.log("Backward", s.Backward(func(s ebb.Scope) ebb.Tensor {
		y := s.Tanh(s.Mul(view, view))
		p.body(s)
		return s.Sum(s.Mul(y, y))
	}).Err())
	*p.slot() = grad
}

func (p *Program) nest(s ebb.Scope) {
	switch p.rng.IntN(9) {
	case 8:
		p.learn(s)
	case 0, 1:
		*p.slot() = s.Tidy(func(s ebb.Scope) ebb.Tensor {
			p.body(s)
			return p.expression(s, 3)
		})
	case 2:
		p.log("Do", s.Do(func(s ebb.Scope) error {
			p.body(s)
			*p.slot() = s.Keep(p.expression(s, 2))
			return nil
		}))
	case 3:
		dst := p.operand()
		s.Into(dst, func(s ebb.Scope) ebb.Tensor {
			p.body(s)
			return p.resultFor(s, dst)
		})
	case 4:
		a := p.operand()
		b := p.like(a)
		s.IntoAll([]ebb.Tensor{a, b}, func(s ebb.Scope) []ebb.Tensor {
			return []ebb.Tensor{p.resultFor(s, a), p.resultFor(s, b)}
		})
	case 5, 6:
		x, y := p.slot(), p.slot()
		for _, s := range s.Steps(p.rng.IntN(5), x, y) {
			*y, *x = *x, s.Concat(0, *x, p.like(*x))
			if p.body(s); p.oneIn(6) || x.Len() > maxLen*p.Width {
				break
			}
		}
	default:
		child := s.Child()
		p.body(child)
		p.log("Close", child.Close())
	}
}
