package native_test

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/testkit"
)

func TestFixedInputsDoNotProveTheOutputs(t *testing.T) {
	result := []float32{1, 2, 3}
	for declared, wantBound := range map[int][]bool{2: {false, false}, 3: {false, true}} {
		s := testkit.Scope(t)
		var bound []bool
		m, err := native.Load(s, &native.Program{
			Inputs:       []native.Port{{DType: op.Float32, Shape: []int{1}}},
			Outputs:      []native.Port{{DType: op.Float32, Shape: []int{declared}}},
			VerifyShapes: true,
			Free:         func() {},
			Run: func(c native.Call) error {
				bound = append(bound, c.Bound())
				a, err := native.Array(unsafe.Pointer(&result[0]), op.Float32, []int64{3})
				testkit.Must(t, err)
				return c.Adopt(0, a, op.Handle{})
			},
		})
		testkit.Must(t, err)
		for range wantBound {
			testkit.WantValues(t, (*engine.Model)(m).Forward(s, s.Ones(ebb.Float32, 1)), result...)
		}
		if !slices.Equal(bound, wantBound) {
			t.Errorf("declared as [%d], the runs were bound %v, want %v", declared, bound, wantBound)
		}
	}
}
