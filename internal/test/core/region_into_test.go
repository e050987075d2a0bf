package core_test

import (
	"testing"

	"github.com/ebbml/ebb"
)

func TestIntoAllocatesAndCopiesNothing(t *testing.T) {
	s := newScope(t)
	a, b := s.Full(ebb.Float32, 2, 96, 200), s.Full(ebb.Float32, 3, 200, 80)
	host := make([]float32, 96*80)
	for name, out := range map[string]ebb.Tensor{
		"own":      s.Zeros(ebb.Float32, 96, 80),
		"borrowed": ebb.Borrow(s, host, 96, 80),
		"rows":     s.Slice(s.Zeros(ebb.Float32, 100, 80), 0, 2, 98),
	} {
		was, before := address(t, out), memoryStats(s)
		s.Into(out, func(s ebb.Scope) ebb.Tensor {
			return s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.MatMul(a, b) })
		})
		equal(t, name+": statistics", memoryStats(s), before)
		equal(t, name+": address", address(t, out), was)
		wantAll(t, out, 1200)
	}
	equal(t, "host", host[len(host)-1], 1200)
}

func TestIntoWhoseResultReadsItsDestination(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		x := ebb.FromSlice(s, []float32{1, 2, 3, 4}, 2, 2)
		s.Into(x, func(s ebb.Scope) ebb.Tensor { return s.MatMul(x, x) })
		wantValues(t, x, 7, 10, 15, 22)
		s.Into(x, func(s ebb.Scope) ebb.Tensor { return s.Sub(x, s.Transpose(x)) })
		wantValues(t, x, 0, -5, 5, 0)
		s.Into(s.Transpose(x), func(s ebb.Scope) ebb.Tensor { return s.Scale(x, 2) })
		wantValues(t, x, 0, 10, -10, 0)
	})
	s := newScope(t)
	x := ones(s, KiB)
	s.Into(x, func(s ebb.Scope) ebb.Tensor { return s.Add(x, x) })
	wantAll(t, x, 2)
	equal(t, "allocations for an update in place", s.Stats().Allocations, 1)
}

func TestOverlapIsJudgedByAddress(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		data := []float32{1, 2, 3, 4, 5}
		front, back := ebb.Borrow(s, data[:4], 4), ebb.Borrow(s, data[1:], 4)
		s.Assign(back, front)
		wantValues(t, vector(s, data...), 1, 1, 2, 3, 4)
		s.IntoAll([]ebb.Tensor{s.Zeros(ebb.Float32, 4), front}, func(s ebb.Scope) []ebb.Tensor {
			return []ebb.Tensor{back, s.Neg(back)}
		})
		wantValues(t, vector(s, data...), -1, -2, -3, -4, 4)
	})
}

func TestIntoAllStoresAtOnceOrNotAtAll(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		a, b := vector(s, 1, 2), vector(s, 3, 4)
		both := []ebb.Tensor{a, b}
		s.IntoAll(both, func(ebb.Scope) []ebb.Tensor { return []ebb.Tensor{b, a} })
		s.IntoAll(both, func(s ebb.Scope) []ebb.Tensor { return []ebb.Tensor{s.Add(a, b), s.Sub(a, b)} })
		must(t, s.Err())
		for kind, bad := range map[error][]ebb.Tensor{
			ebb.ErrShape:    {a, vector(s, 1)},
			ebb.ErrDType:    {b, s.Zeros(ebb.Int32, 2)},
			ebb.ErrReleased: {b, {}},
		} {
			wantError(t, s.Do(func(s ebb.Scope) error {
				s.IntoAll(both, func(ebb.Scope) []ebb.Tensor { return bad })
				return nil
			}), kind, "IntoAll")
		}
		s.IntoAll(both, func(ebb.Scope) []ebb.Tensor { return nil })
		wantError(t, s.Err(), ebb.ErrShape, "0 results for 2")
		wantValues(t, a, 4, 6)
		wantValues(t, b, 2, 2)
	})
}

func TestIntoAllRotatesManyTensors(t *testing.T) {
	s := newScope(t)
	dsts := make([]ebb.Tensor, 100)
	for i := range dsts {
		dsts[i] = vector(s, float32(i))
	}
	s.IntoAll(dsts, func(s ebb.Scope) []ebb.Tensor { return append([]ebb.Tensor{vector(s, -1)}, dsts[:len(dsts)-1]...) })
	for i, dst := range dsts {
		wantValues(t, dst, float32(i-1))
	}
}
