package conformance

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/ebbml/ebb"
	_ "github.com/ebbml/ebb/internal/test/testkit" // turns collection off
)

// checkFlat calls f 1,000 times, and fails if the process then holds more than before.
func checkFlat(t *testing.T, what string, f func()) {
	t.Helper()
	calls := 1000
	if testing.Short() {
		calls = 20
	}
	before := ebb.ReadStats()
	for range calls {
		f()
	}
	if after := ebb.ReadStats(); after.LiveTensors != before.LiveTensors || after.LiveBytes != before.LiveBytes {
		t.Errorf("%s: %d calls left %d tensors and %d bytes", what, calls, after.LiveTensors-before.LiveTensors, after.LiveBytes-before.LiveBytes)
	}
}

// smallCase returns an operation's first case, with any long sample cut down.
func smallCase(cases []*testCase) *testCase {
	c := *cases[0]
	if !c.isRandom() {
		return &c
	}
	c.args, c.inputs = slices.Clone(c.args), slices.Clone(c.inputs)
	for i, arg := range c.args {
		if size, ok := arg.(int); ok {
			c.args[i] = min(size, 4)
		}
	}
	for i, a := range c.inputs {
		c.inputs[i] = &array{a.dtype, []int{4, a.shape[1]}, a.data}
	}
	return &c
}

func TestGoodCallsLeakNothing(t *testing.T) {
	for name, cases := range allCases(t) {
		s, c := ebb.NewScope(), smallCase(cases)
		inputs := c.denseInputs(s)
		checkFlat(t, name, func() { release(c.call(s, inputs)) })
		checkFlat(t, name+" in a region", func() {
			s.Tidy(func(s ebb.Scope) ebb.Tensor { return c.call(s, inputs)[0] }).Release()
		})
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	}
}

func TestDeadInputs(t *testing.T) {
	elsewhere := ebb.NewScope()
	released, failed := elsewhere.Zeros(ebb.Float32), elsewhere.Zeros(ebb.Float32, -1)
	cause := elsewhere.Close()
	for name, cases := range allCases(t) {
		c := smallCase(cases)
		for i := range c.inputs {
			for kind, bad := range map[string]ebb.Tensor{"released": released, "zero": {}, "failed": failed} {
				if kind == "zero" && isOptional(cases, i) {
					continue // it means that there is none
				}
				s, what := ebb.NewScope(), fmt.Sprintf("%s with input %d %s", name, i, kind)
				inputs := c.denseInputs(s)
				inputs[i] = bad
				checkFailed(t, what, c, c.call(s, inputs))
				if kind != "failed" {
					checkError(t, what, s.Err(), ebb.ErrReleased, name, reflectedCall)
				} else if !errors.Is(s.Err(), cause) {
					t.Errorf("%s: got %v, want the input's error", what, s.Err())
				}
				if c.writes() && i > 0 {
					checkUnchanged(t, what, c, inputs[0])
				}
				// By the last input, the call has taken hold of all the others.
				if i == len(inputs)-1 && kind != "zero" {
					checkFlat(t, what, func() { c.callAndIgnore(s, inputs) })
				}
				_ = s.Close()
			}
		}
	}
}

// isOptional reports whether an input of the first case lies in options, or is left out by another case.
func isOptional(cases []*testCase, input int) bool {
	at := slices.Index(cases[0].args, any(operand(input)))
	return at < 0 || slices.ContainsFunc(cases, func(c *testCase) bool { return at < len(c.args) && c.args[at] == any(absent) })
}

// callAndIgnore releases only the handle that call itself adds, since a failed
// result needs no release.
func (c *testCase) callAndIgnore(s ebb.Scope, inputs []ebb.Tensor) {
	if results := c.call(s, inputs); c.writes() {
		release(results)
	}
}

func checkUnchanged(t *testing.T, what string, c *testCase, dst ebb.Tensor) {
	t.Helper()
	if got, _ := contents(dst); !slices.Equal(got, c.inputs[0].bytes()) {
		t.Errorf("%s: it changed its destination", what)
	}
}

func checkFailed(t *testing.T, what string, c *testCase, results []ebb.Tensor) {
	t.Helper()
	if len(results) != len(c.want) {
		t.Errorf("%s: got %d results, want %d", what, len(results), len(c.want))
	}
	if !c.writes() && slices.ContainsFunc(results, func(r ebb.Tensor) bool { return r.Err() == nil }) {
		t.Errorf("%s: a result has not failed", what)
	}
}

func TestClosedScopes(t *testing.T) {
	s := ebb.NewScope()
	defer s.Close()
	closed, ended := s.Child(), ebb.Scope{}
	_ = closed.Close()
	_ = s.Do(func(s ebb.Scope) error { ended = s; return nil })
	for name, cases := range allCases(t) {
		c := smallCase(cases)
		inputs := c.denseInputs(s)
		for kind, bad := range map[string]ebb.Scope{"closed": closed, "ended": ended, "zero": {}} {
			what := fmt.Sprintf("%s on the %s scope", name, kind)
			results := c.call(bad, inputs)
			checkFailed(t, what, c, results)
			if !c.writes() {
				checkError(t, what, results[0].Err(), ebb.ErrClosed, name, reflectedCall)
			} else {
				checkUnchanged(t, what, c, inputs[0])
			}
		}
		checkFlat(t, name+" on a closed scope", func() { c.call(closed, inputs) })
	}
	if err := s.Err(); err != nil {
		t.Errorf("the inputs' scope recorded %v", err)
	}
}

// accepts reports whether a case has the input types of the first, but dt for one input.
func accepts(cases []*testCase, input int, dt ebb.DType) bool {
	changed := slices.Clone(cases[0].inputs)
	changed[input] = &array{dtype: dt}
	return slices.ContainsFunc(cases, func(c *testCase) bool {
		return slices.EqualFunc(c.inputs, changed, func(a, b *array) bool { return a.dtype == b.dtype })
	})
}

// Any two operands that must agree are made to differ in type, and then in shape.
func TestMismatchedOperands(t *testing.T) {
	for name, cases := range allCases(t) {
		c := smallCase(cases)
		if len(c.inputs) < 2 {
			continue
		}
		for i, a := range c.inputs {
			mismatches := map[error]*array{}
			for _, dt := range []ebb.DType{ebb.Uint8, ebb.Int8} {
				if !accepts(cases, i, dt) {
					mismatches[ebb.ErrDType] = &array{dt, a.shape, []byte{0}}
				}
			}
			if !c.AnyShapes {
				mismatches[ebb.ErrShape] = &array{a.dtype, []int{7, 7}, make([]byte, a.dtype.Size())}
			}
			for want, wrong := range mismatches {
				s, changed := ebb.NewScope(), *c
				changed.inputs = slices.Clone(c.inputs)
				changed.inputs[i] = wrong
				inputs := changed.denseInputs(s)
				checkFailed(t, changed.String(), c, c.call(s, inputs))
				checkError(t, changed.String(), s.Err(), want, name, reflectedCall)
				checkFlat(t, changed.String(), func() { c.callAndIgnore(s, inputs) })
				_ = s.Close()
			}
		}
	}
}

func TestBadArguments(t *testing.T) {
	operands := ebb.NewScope()
	for _, bad := range badCalls(operands) {
		pc := reflect.ValueOf(bad.call).Pointer()
		file, number := runtime.FuncForPC(pc).FileLine(pc)
		line := fmt.Sprintf("%s:%d:", filepath.Base(file), number)

		s := ebb.NewScope()
		// The region opens on another line, which only an error found late may name.
		inRegion := func() error { return s.Do(func(s ebb.Scope) error { bad.call(s); return nil }) }
		if errors.Is(bad.want, ebb.ErrOutOfMemory) {
			checkError(t, line+" in a region", inRegion(), bad.want, bad.name, "_test.go:")
		} else {
			checkError(t, line+" in a region", inRegion(), bad.want, bad.name, line)
		}
		bad.call(s)
		checkError(t, line, s.Err(), bad.want, bad.name, line)
		checkFlat(t, line, func() { bad.call(s) })
		checkFlat(t, line+" in a region", func() { _ = inRegion() })
		_ = s.Close()
	}
	if err := operands.Close(); err != nil {
		t.Errorf("the operands' scope recorded %v", err)
	}
}
