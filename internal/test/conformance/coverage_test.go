package conformance

import (
	"errors"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
)

// notOperations are the methods of Scope that manage scopes, handles and gradients,
// and the updates, which package optim compares with PyTorch. The operations on blocks are
// compared with the gguf package, in blocks_test.go, and those on packed matrices with MatMul, in packed_test.go.
var notOperations = strings.Fields(`
	Child Close Err Fail Room MemoryLimit Stats StatsOn Device Tree AddCache EvictCaches
	Formula Tidy Tidy2 TidyAll Do DoContext Into IntoAll Steps StepsFunc
	Keep Adopt Share Replace Transfer
	Backward Gradient Gradients Jacobian Checkpoint Apply StopGradient ZeroGrad
	SGDUpdate AdamUpdate
	PackMatrix UnpackMatrix PackedMatMul IntegerMatMul
	BlockMatMul DecodeBlocks EncodeBlocks`)

func allCases(t *testing.T) map[string][]*testCase {
	t.Helper()
	cases, err := loadCases()
	if err != nil {
		t.Fatal(err)
	}
	return cases
}

func TestEveryOperationHasCases(t *testing.T) {
	cases := allCases(t)
	for method := range reflect.TypeFor[ebb.Scope]().Methods() {
		if len(cases[method.Name]) == 0 && !slices.Contains(notOperations, method.Name) {
			t.Errorf("Scope.%s has no case: add it to reference/ops_cases.py", method.Name)
		}
	}
}

func TestEveryFloatOperationHasGradientCases(t *testing.T) {
	isFloat := func(a *array) bool { return a.dtype.IsFloat() }
	for name, cases := range allCases(t) {
		for _, dt := range dtypes {
			needed, given := false, false
			for _, c := range cases {
				if c.dtype == dt {
					needed = needed || slices.ContainsFunc(c.inputs, isFloat) && isFloat(c.want[0])
					given = given || slices.ContainsFunc(c.gradients, func(a *array) bool { return slices.ContainsFunc(a.numbers(), isFinite) })
				}
			}
			if needed && !given && name != "Fill" { // which reads nothing
				t.Errorf("Scope.%s has no small case in %v with a finite gradient", name, dt)
			}
		}
	}
}

func TestEveryOperationIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	for name := range allCases(t) {
		if !regexp.MustCompile("(?m)^\\|[^|]*`" + name + "[`(]").Match(page) {
			t.Errorf("docs/operations.md has no row for %s", name)
		}
	}
}

// An operation that accepts a type with no case would go unchecked in that type.
func TestTypesWithoutCasesAreRefused(t *testing.T) {
	for name, cases := range allCases(t) {
		first := cases[0]
		for _, dt := range dtypes {
			if slices.ContainsFunc(cases, func(c *testCase) bool { return c.dtype == dt }) {
				continue
			}
			if c, ok := first.retyped(dt); ok {
				s := ebb.NewScope()
				c.call(s, c.denseInputs(s))
				checkError(t, c.String(), s.Close(), ebb.ErrDType, name, reflectedCall)
			}
		}
	}
}

// retyped returns c with zeros of another type, unless nothing in it has a type.
func (c testCase) retyped(dt ebb.DType) (_ *testCase, ok bool) {
	c.args, c.inputs = slices.Clone(c.args), slices.Clone(c.inputs)
	for i, arg := range c.args {
		if arg == c.dtype {
			c.args[i], ok = dt, true
		}
	}
	for i, a := range c.inputs {
		if a.dtype == c.dtype {
			c.inputs[i], ok = &array{dt, a.shape, make([]byte, dt.Size())}, true
		}
	}
	return &c, ok
}

func (c *testCase) denseInputs(s ebb.Scope) (inputs []ebb.Tensor) {
	for _, a := range c.inputs {
		inputs = append(inputs, a.tensor(s))
	}
	return inputs
}

// reflectedCall is the caller's line in every error from testCase.call.
const reflectedCall = "reflect/value.go:"

func checkError(t *testing.T, what string, err, want error, name, line string) {
	t.Helper()
	switch {
	case err == nil || want != nil && !errors.Is(err, want):
		t.Errorf("%s: got %v, want %v", what, err, want)
	case !regexp.MustCompile(`^ebb: ` + name + `\b`).MatchString(err.Error()):
		t.Errorf("%s: %q does not name %s", what, err, name)
	case !strings.Contains(err.Error(), line):
		t.Errorf("%s: %q does not name the line %s", what, err, line)
	}
}
