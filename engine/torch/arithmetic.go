package torch

import (
	"math"

	"github.com/ebbml/ebb/internal/op"
)

// Every form of addition takes a Scalar, which libtorch's stable dispatcher cannot pass. There are
// two ways around that: a C shim that allocates its result and takes only floats, and the method
// accumulate.

// From worthPlace elements up, it is cheaper to give libtorch ebb's memory for a result than to let
// it allocate.
const worthPlace = 4096

func add(sign float64) kernel {
	return func(f *frame) {
		a, b := f.in(0), f.in(1)
		if f.addByShim(a, b, sign, f.In[0].IsDense() && f.In[1].IsDense()) {
			return
		}
		out := f.out()
		if place := f.Out[0].Data; place == f.In[1].Data && place != f.In[0].Data {
			if sign < 0 {
				f.call("neg_", out)
			}
			f.accumulate(f.dtype(), out, a, 1)
			return
		}
		f.startFrom(out, a)
		f.accumulate(f.dtype(), out, b, sign)
	}
}

func addScalar(f *frame) {
	dtype := wide(f.dtype())
	switch {
	case dtype != f.dtype():
		f.wideOut(f.Out[0].Dims(), func(out tensor) {
			f.copy(out, f.in(0))
			f.accumulate(dtype, out, f.scalar(dtype, f.Args.Scalar()), 1)
		})
	case !f.addByShim(f.in(0), f.scalar(dtype, f.Args.Scalar()), 1, f.In[0].IsDense()):
		out := f.out()
		f.startFrom(out, f.in(0))
		f.accumulate(dtype, out, f.scalar(dtype, f.Args.Scalar()), 1)
	}
}

// addByShim reports false if the result has a place, and is too large to copy there.
func (f *frame) addByShim(a, b tensor, alpha float64, dense bool) bool {
	if f.err != nil || f.backend.addShim == 0 || !op.Floats.Has(f.dtype()) {
		return false
	}
	placed := f.Reuse()
	if placed && f.Out[0].Len() >= worthPlace {
		return false
	}
	if !placed {
		f.fail(f.Charge())
	}
	if f.err == nil {
		f.check(rawWithAlpha(f.backend.addShim, a, b, alpha, f.result()))
	}
	if sum := f.temp(f.returned); dense && !placed {
		f.adopt(sum)
	} else {
		f.deliver(sum)
	}
	return true
}

func mul(f *frame) {
	if f.backend.mulShim == 0 || f.Out[0].Len() >= worthPlace || !f.In[0].IsDense() || !f.In[1].IsDense() || f.Reuse() {
		f.write("mul.out", f.in(0), f.in(1))
		return
	}
	a, b := f.in(0), f.in(1)
	f.fail(f.Charge())
	f.invoke(f.backend.mulShim, uintptr(a), uintptr(b), f.result())
	f.adopt(f.temp(f.returned))
}

// startFrom copies the first input to the destination, unless it lies there.
func (f *frame) startFrom(out, first tensor) {
	if f.Out[0].Data != f.In[0].Data {
		f.copy(out, first)
	}
}

// accumulate adds a multiple of x to sum, in place. This operator takes its factor as a tensor.
func (f *frame) accumulate(dtype op.DType, sum, x tensor, factor float64) {
	by := f.scalarOf(op.Float64, 1, math.Float64bits(factor))
	if !op.Floats.Has(dtype) {
		by = f.scalarOf(dtype, 1, uint64(int64(factor)))
	}
	f.callFor(0, "_foreach_addcmul_.Tensor", []tensor{sum}, []tensor{x}, []tensor{f.scalar(dtype, 1)}, by)
}
