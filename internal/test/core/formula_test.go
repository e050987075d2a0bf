package core_test

import (
	"errors"
	"regexp"
	"testing"

	"github.com/ebbml/ebb"
)

func TestErrorsNameTheOutermostFormulaAndTheStep(t *testing.T) {
	product := func(s ebb.Scope, rows, inner int) ebb.Tensor {
		return s.Formula("outer", func(s ebb.Scope) ebb.Tensor {
			one := s.Ones(ebb.Float32)
			return s.Formula("inner", func(s ebb.Scope) ebb.Tensor {
				return s.MatMul(s.BroadcastTo(one, rows, 1), s.BroadcastTo(one, inner, rows))
			})
		})
	}
	named := regexp.MustCompile(`^ebb: outer, in MatMul\(float32.* at .*formula_test.go:\d+: `)
	// The first is found at the call, and the second when the queue runs.
	for want, inner := range map[error]int{ebb.ErrShape: 2, ebb.ErrOutOfMemory: 1} {
		s := ebb.NewScope(ebb.WithBudget(MiB))
		result := product(s, 1024, inner)
		if err := result.Err(); !errors.Is(err, want) || !named.MatchString(err.Error()) {
			t.Errorf("got %v, want %v in a MatMul of outer", err, want)
		}
		if left := s.Stats(); left.LiveTensors != 0 || left.LiveBytes != 0 {
			t.Errorf("the failed formula left %+v", left)
		}
		if err := s.Close(); !errors.Is(err, want) {
			t.Errorf("the scope recorded %v, want %v", err, want)
		}
	}
}
