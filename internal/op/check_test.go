package op

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"testing"
)

func TestCheckValuesFindsABadValueAnywhere(t *testing.T) {
	const n, limit = 11, 5
	for _, dtype := range []DType{Int32, Int64} {
		check := func(code Code, values []int64) error {
			c := Call{Op: code, Args: Along(0), In: []Array{{DType: dtype}, {DType: dtype}}}
			if err := errors.Join(c.In[0].SetDense(limit), c.In[1].SetDense(n)); err != nil {
				t.Fatal(err)
			}
			var memory []byte
			for _, v := range values {
				if dtype == Int32 {
					memory = binary.NativeEndian.AppendUint32(memory, uint32(v))
				} else {
					memory = binary.NativeEndian.AppendUint64(memory, uint64(v))
				}
			}
			return CheckValues(&c, memory)
		}
		for _, c := range []struct {
			code  Code
			value int64
			bad   bool
		}{
			{Take, 0, false}, {Take, limit - 1, false}, {Take, limit, true}, {Take, -1, true}, {Take, math.MinInt32, true},
			{Take, 1 << 32, dtype == Int64}, {Mod, 0, true}, {Mod, -1, false}, {Mod, 1 << 32, dtype == Int32},
		} {
			for at := range n {
				values := slices.Repeat([]int64{1}, n)
				values[at] = c.value
				if err := check(c.code, values); errors.Is(err, ErrIndex) != c.bad {
					t.Errorf("%v of %v with %d at %d: %v", c.code, dtype, c.value, at, err)
				}
			}
		}
	}
}
