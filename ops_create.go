package ebb

import (
	"math"

	"github.com/ebbml/ebb/internal/op"
)

// Zeros returns a tensor of zeros.
func (s Scope) Zeros(dt DType, shape ...int) Tensor {
	return s.create("Zeros", op.Fill, op.Scalar(0), dt, shape)
}

// Ones returns a tensor of ones.
func (s Scope) Ones(dt DType, shape ...int) Tensor {
	return s.create("Ones", op.Fill, op.Scalar(1), dt, shape)
}

// Full returns a tensor filled with v. An integer type truncates v, and refuses
// one that it cannot hold.
func (s Scope) Full(dt DType, v float64, shape ...int) Tensor {
	return s.create("Full", op.Fill, op.Scalar(v), dt, shape)
}

// ZerosLike is [Scope.Zeros] with the type and shape of t.
func (s Scope) ZerosLike(t Tensor) Tensor { return s.fullLike("ZerosLike", t, 0) }

// OnesLike is [Scope.Ones] with the type and shape of t.
func (s Scope) OnesLike(t Tensor) Tensor { return s.fullLike("OnesLike", t, 1) }

// FullLike is [Scope.Full] with the type and shape of t.
func (s Scope) FullLike(t Tensor, v float64) Tensor { return s.fullLike("FullLike", t, v) }

func (s Scope) fullLike(name string, t Tensor, v float64) Tensor {
	a, err := t.array()
	if err != nil {
		return s.fail(name, err, t)
	}
	return s.create(name, op.Fill, op.Scalar(v), DType(a.DType), a.Dims())
}

// Arange returns the vector start, start+step, and so on, up to but not including
// end. It is empty if step leads away from end.
func (s Scope) Arange(dt DType, start, end, step float64) Tensor {
	count := math.Ceil((end - start) / step)
	if step == 0 || math.IsInf(step, 0) || !(math.Abs(count) < math.MaxInt) {
		return s.fail("Arange", op.Errorf(ErrShape, "steps of %v from %v to %v cannot be counted", step, start, end))
	}
	return s.create("Arange", op.Arange, op.Pack(op.ArangeArgs{Start: start, Step: step}), dt, []int{max(int(count), 0)})
}

// Linspace returns count evenly spaced values from first to last.
func (s Scope) Linspace(dt DType, first, last float64, count int) Tensor {
	return s.composite("Linspace", func(s Scope) Tensor {
		step := (last - first) / float64(max(count-1, 1))
		t := s.create("Linspace", op.Arange, op.Pack(op.ArangeArgs{Start: first, Step: step}), dt, []int{count})
		if count > 1 {
			// Rounding can make the steps miss it.
			s.Fill(s.Select(t, 0, -1), last)
		}
		return t
	})
}

// Eye returns the identity matrix of size n.
func (s Scope) Eye(dt DType, n int) Tensor {
	return s.composite("Eye", func(s Scope) Tensor {
		t := s.create("Eye", op.Fill, op.Scalar(0), dt, []int{n, n})
		s.Fill(s.Diagonal(t), 1)
		return t
	})
}

// Fill writes v to every element of dst, whatever it held before.
func (s Scope) Fill(dst Tensor, v float64) { s.write("Fill", op.Fill, op.Scalar(v), dst) }

// Assign copies src, which has the type of dst and broadcasts to its shape, into
// dst. It is right even when they overlap. In a region, the operation that makes
// src writes straight into dst if nothing else needs src.
func (s Scope) Assign(dst, src Tensor) { s.write("Assign", op.Copy, op.Args{}, dst, src) }

// Clone returns a dense copy of t.
func (s Scope) Clone(t Tensor) Tensor { return s.convert("Clone", t, t.DType()) }

// Contiguous returns a new handle on t if it is dense, and a dense copy if not.
func (s Scope) Contiguous(t Tensor) Tensor {
	if t.IsDense() {
		return s.view("Contiguous", t, sameView)
	}
	return s.convert("Contiguous", t, t.DType())
}

// Cast converts t to another type. If t has that type already, the result is a new
// handle on the same storage. Floats become integers by truncation, with NaN as 0,
// and integers that do not fit wrap around.
func (s Scope) Cast(t Tensor, dt DType) Tensor {
	if t.DType() == dt {
		return s.view("Cast", t, sameView)
	}
	return s.convert("Cast", t, dt)
}

func (s Scope) convert(name string, t Tensor, dt DType) Tensor {
	a, err := t.array()
	if err != nil {
		return s.fail(name, err, t)
	}
	return s.create(name, op.Copy, op.Args{}, dt, a.Dims(), t)
}
