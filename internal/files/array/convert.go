package array

import (
	"fmt"
	"math"

	"github.com/ebbml/ebb"
)

// Convert returns the array in another type, with a tensor that s owns. Floats are rounded to
// narrower floats, unless one overflows. Any other conversion must keep every value exactly.
func (a Array) Convert(s ebb.Scope, to Type) (Array, error) {
	from, target := a.Type.Element().DType, to.Element()
	switch {
	case a.Type == to || to == "":
		return a, nil
	case a.Type == String || to == String:
		return a, fmt.Errorf("%w: it holds %s, and must hold %s", ebb.ErrDType, a.Type, to)
	}
	err := s.Do(func(s ebb.Scope) error {
		t, converted := a.Tensor, s.Cast(a.Tensor, target.DType)
		var lost ebb.Tensor
		if wide := s.Cast(t, ebb.Float64); from.IsFloat() && target.DType.IsFloat() {
			infinite := func(t ebb.Tensor) ebb.Tensor { return s.EqualScalar(s.Abs(t), math.Inf(1)) }
			lost = s.NotEqual(infinite(wide), infinite(s.Cast(converted, ebb.Float64)))
		} else {
			low, high := to.limits()
			if a.Type == Uint64 { // whose upper half looks negative
				low = 0
			}
			lost = s.Where(s.Equal(wide, s.Clamp(wide, low, high)), s.NotEqual(t, s.Cast(converted, from)), s.Ones(ebb.Bool))
		}
		if found, err := ebb.ToSlice[bool](s.Any(lost)); err != nil {
			return err
		} else if found[0] {
			return fmt.Errorf("%w: it holds %s, with a value that %s cannot hold", ebb.ErrDType, a.Type, to)
		}
		a.Tensor, a.Type = s.Keep(converted), to
		return nil
	})
	return a, err
}

// limits returns the least and the greatest value that converts to the type.
func (t Type) limits() (low, high float64) {
	e := t.Element()
	bits := min(8*e.Size, 64)
	switch {
	case e.DType.IsFloat():
		return math.Inf(-1), math.Inf(1)
	case t == Uint64: // by way of int64
		return 0, math.MaxInt64
	case t.IsUnsigned():
		return 0, math.Ldexp(1, bits) - 1
	}
	return -math.Ldexp(1, bits-1), math.Ldexp(1, bits-1) - 1
}
