package core_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"runtime"
	"testing"

	"github.com/ebbml/ebb"
)

// nextLine returns the file and line after the caller's.
func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d:", file, line+1)
}

func TestErrorNamesTheCallTheShapesAndTheLine(t *testing.T) {
	bothModes(t, func(t *testing.T, s ebb.Scope) {
		a, b := s.Ones(ebb.Float32, 2, 3), s.Ones(ebb.Float32, 4, 5)
		var line string
		y := s.Tidy(func(s ebb.Scope) ebb.Tensor {
			line = nextLine()
			product := s.MatMul(a, b)
			return s.Relu(s.Transpose(product))
		})
		wantError(t, y.Err(), ebb.ErrShape, "MatMul(float32[2 3], float32[4 5])", line)
		equal(t, "the scope's error", s.Err(), y.Err())
		s.Assign(a, y)
		s.Into(a, func(ebb.Scope) ebb.Tensor { return y })
		wantAll(t, a, 1)
		wantAll(t, s.Add(a, a), 2)
		equal(t, "Close", s.Close(), y.Err())
		equal(t, "Close again", s.Close(), y.Err())
	})
}

func TestLateErrorNamesItsRegionAndComesFirst(t *testing.T) {
	root := newScope(t)
	s, dst := root.Child(ebb.WithBudget(KiB), ebb.WithName("request")), ones(root, MiB)
	line := nextLine()
	y := s.Tidy(func(s ebb.Scope) ebb.Tensor {
		big := s.Neg(ones(s, MiB))
		s.Zeros(ebb.Float32, -3)
		s.Assign(dst, big)
		return big
	})
	wantError(t, s.Err(), ebb.ErrOutOfMemory, "Ones(float32[262144])", line, "1 MiB", `"request" is 1 KiB`)
	equal(t, "the result's error", y.Err(), s.Err())
	equal(t, "holdings", holdings(s.Stats()), ebb.Stats{})
	wantAll(t, dst, 1)

	other := root.Child(ebb.WithBudget(0))
	line = nextLine()
	for _, s := range other.Steps(1) {
		ones(s, KiB)
	}
	wantError(t, other.Err(), ebb.ErrOutOfMemory, line)
	must(t, root.Err())
}

func TestSizesThatCannotBe(t *testing.T) {
	s := newScope(t)
	wantError(t, s.Zeros(ebb.Float32, math.MaxInt, 2).Err(), ebb.ErrShape, "overflows")
	wantError(t, s.Zeros(ebb.Float32, 1<<32, 1<<32, 0).Err(), ebb.ErrShape, "overflows")
	wantError(t, s.Zeros(ebb.Float64, 1<<55).Err(), ebb.ErrOutOfMemory, "256 PiB", "process limit")
	wantError(t, s.Zeros(ebb.Float32, 1, 1, 1, 1, 1, 1, 1, 1, 1).Err(), ebb.ErrShape, "limit is 8")
	equal(t, "statistics", s.Stats(), ebb.Stats{})
}

func TestStaleHandleLeavesItsSuccessorAlone(t *testing.T) {
	s := newScope(t)
	first := ones(s, KiB)
	first.Release()
	second := s.Full(ebb.Float32, 2, KiB/4)
	s.Fill(first, 9)
	wantError(t, s.Err(), ebb.ErrReleased, "Fill")
	wantError(t, s.Neg(first).Err(), ebb.ErrReleased)
	wantError(t, s.Adopt(first).Err(), ebb.ErrReleased)
	first.Detach().Release()
	if first.Shape() != nil || first.DType() != 0 || first.Len() != 0 {
		t.Fatal("a released tensor still describes something")
	}
	wantAll(t, second, 2)
	equal(t, "tensors", s.Stats().LiveTensors, 1)
}

func TestClosedAndZeroScopes(t *testing.T) {
	root := newScope(t)
	x, closed := vector(root, 1), root.Child()
	ones(closed, KiB)
	must(t, closed.Close())
	equal(t, "statistics after Close", memoryStats(closed), ebb.Stats{PeakBytes: KiB, Allocations: 1})
	never := func(ebb.Scope) ebb.Tensor { panic("the region ran") }
	for _, s := range []ebb.Scope{closed, {}, closed.Child()} {
		wantError(t, s.Neg(x).Err(), ebb.ErrClosed)
		wantError(t, vector(s, 1).Err(), ebb.ErrClosed)
		wantError(t, s.Tidy(never).Err(), ebb.ErrClosed)
		wantError(t, s.Do(func(s ebb.Scope) error { return never(s).Err() }), ebb.ErrClosed)
		wantError(t, s.Adopt(x).Err(), ebb.ErrClosed)
		s.Into(x, never)
		s.Fill(x, 2)
		s.Replace(&x, vector(root, 3))
		for _, s := range s.Steps(1) {
			never(s)
		}
		wantError(t, s.Err(), ebb.ErrClosed)
	}
	must(t, closed.Close())
	wantValues(t, x, 1)
}

func TestNilArgumentsGiveErrors(t *testing.T) {
	root := newScope(t)
	x := vector(root, 1)
	for name, call := range map[string]func(ebb.Scope) error{
		"Tidy":    func(s ebb.Scope) error { return s.Tidy(nil).Err() },
		"Do":      func(s ebb.Scope) error { return s.Do(nil) },
		"Into":    func(s ebb.Scope) error { s.Into(x, nil); return nil },
		"Replace": func(s ebb.Scope) error { s.Replace(nil, x); return nil },
		"With":    func(ebb.Scope) error { return ebb.With[float32](x, nil) },
		"Uniform": func(s ebb.Scope) error { return s.Uniform(nil, ebb.Float32, 0, 1).Err() },
		"engine":  func(s ebb.Scope) error { return s.Child(nil, ebb.WithEngine(nil)).Err() },
		"context": func(s ebb.Scope) error { return s.Child(ebb.WithContext(nil)).Err() }, //nolint:staticcheck // The misuse under test.
		"MapFile": func(s ebb.Scope) error { _, err := ebb.MapFile(s, nil); return err },
	} {
		if err := root.Do(call); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("%s: %v", name, err)
		}
	}
	wantError(t, root.Child(ebb.WithBudget(-1)).Err(), ebb.ErrIndex, "negative")
}
