package randprog

import "github.com/ebbml/ebb"

func (p *Program) expression(s ebb.Scope, depth int) ebb.Tensor {
	if depth == 0 || p.oneIn(4) {
		return p.operand()
	}
	x := p.expression(s, depth-1)
	rows := x.Dim(0)
	switch p.rng.IntN(26) {
	case 0, 1:
		return s.Add(x, p.like(x))
	case 2:
		return s.Mul(x, x)
	case 3:
		return s.Sub(p.like(x), x)
	case 4:
		return s.Tanh(x)
	case 5:
		return s.Softmax(x, p.rng.IntN(2))
	case 6:
		return s.Transpose(x)
	case 7:
		return s.Add(x, s.Transpose(x))
	case 8:
		return s.MatMul(x, s.MatMul(s.Transpose(x), p.like(x)))
	case 9:
		return s.Slice(x, 0, p.rng.IntN(rows+1), rows)
	case 10:
		return s.Slice(x, 0, 0, p.rng.IntN(rows+2))
	case 11, 12, 13:
		return s.Concat(0, x, s.Slice(p.operand(), 0, 0, 1))
	case 14:
		return s.Reshape(x, -1, p.Width)
	case 15:
		return s.Sub(x, s.Unsqueeze(s.Sum(x, 0), 0))
	case 16:
		return s.Gather(x, 1, s.ArgSort(p.like(x), 1, ebb.Descending))
	case 17:
		if p.scopes[0].Device() == ebb.CPU() {
			rows++ // a GPU would find the bad index at a time that varies
		}
		return s.Take(x, 0, s.RandInt(p.draws, ebb.Int64, 0, int64(rows), 2))
	case 18:
		return s.Where(s.Less(x, p.like(x)), x, s.Neg(x))
	case 19:
		return s.Cast(s.Cast(x, []ebb.DType{ebb.Int32, ebb.Float16, ebb.Float32}[p.rng.IntN(3)]), ebb.Float32)
	case 20:
		return s.Roll(s.CumSum(s.Pad(x, 0, 1, 0, 2), 0), 0, 1)
	case 21, 22, 23, 24:
		return p.chain(s, x)
	}
	return s.Clone(s.LayerNorm(x, s.Select(p.like(x), 0, 0), ebb.Tensor{}, 1e-3))
}

func (p *Program) write(s ebb.Scope) {
	dst := p.operand()
	switch rows := dst.Dim(0); p.rng.IntN(6) {
	case 0:
		s.Fill(dst, float64(p.rng.IntN(5)))
	case 1:
		s.Assign(s.Slice(dst, 0, 1, rows), s.Slice(dst, 0, 0, rows-1))
	case 2:
		s.Assign(dst, s.Transpose(dst))
	case 3:
		s.Assign(dst, p.like(dst))
	default:
		s.Assign(dst, p.resultFor(s, dst))
	}
}

// resultFor returns something that fits dst, and often reads it.
func (p *Program) resultFor(s ebb.Scope, dst ebb.Tensor) ebb.Tensor {
	x := p.like(dst)
	switch p.rng.IntN(8) {
	case 0:
		return x
	case 1:
		return s.Flip(x, 0)
	case 2:
		return s.MatMul(x, s.Full(ebb.Float32, 0.25, x.Dim(1), x.Dim(1)))
	case 3:
		return s.Roll(x, 0, 1)
	case 4, 5:
		return p.chain(s, x)
	}
	return s.Add(s.Scale(x, 0.5), p.like(dst))
}

// chain returns elementwise operations on x, or on a product of it, for the queue to
// fuse. Some of the values between are read again, viewed, written or kept.
func (p *Program) chain(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	// Making these may queue operations, which would end the chain.
	other, weight := p.like(x), s.Full(ebb.Float32, 0.25, x.Dim(1), x.Dim(1))
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		earlier := x
		if p.oneIn(3) {
			x = s.MatMul(x, weight)
		}
		for range 1 + p.rng.IntN(6) {
			if p.oneIn(3) {
				earlier = x
			}
			x = p.link(s, x, earlier, other)
		}
		return x
	})
}

func (p *Program) link(s ebb.Scope, x, earlier, other ebb.Tensor) ebb.Tensor {
	switch p.rng.IntN(16) {
	case 0, 1:
		return s.Mul(x, s.Sigmoid(x))
	case 2, 3:
		return s.Sub(earlier, x)
	case 4, 5:
		return s.Add(x, other)
	case 6:
		return s.Add(x, s.Slice(other, 0, 0, min(other.Dim(0), 1)))
	case 7:
		return s.Mul(s.Slice(other, 1, 0, 1), x)
	case 8:
		return s.Maximum(x, s.Slice(earlier, 1, 0, 1))
	case 9:
		return s.Reshape(s.Neg(s.Reshape(x, x.Len())), x.Shape()...)
	case 10:
		return s.Transpose(s.Tanh(s.Transpose(x)))
	case 11:
		*p.slot() = s.Keep(s.Share(x))
	case 12:
		s.Assign(earlier, other)
	case 13:
		s.Abs(x)
	}
	return s.Scale(x, 0.75)
}
