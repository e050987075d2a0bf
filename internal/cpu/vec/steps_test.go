package vec

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestStepsGiveTheBitsOfSingleOperations(t *testing.T) {
	const low, high, longest = -0.7, 1.3, 1 << 11
	singles := map[StepOp]func(dst, x, operand []float32){
		StepAddScalar: func(dst, x, _ []float32) { AddScalar(dst, x, low) },
		StepMulScalar: func(dst, x, _ []float32) { MulScalar(dst, x, low) },
		StepClamp:     func(dst, x, _ []float32) { Clamp(dst, x, low, high) },
		StepRelu:      func(dst, x, _ []float32) { Relu(dst, x) },
		StepAbs:       func(dst, x, _ []float32) { Abs(dst, x) },
		StepRound:     func(dst, x, _ []float32) { Round(dst, x) },
	}
	for op, f := range map[StepOp]func(dst, a, b []float32){StepAdd: Add[float32], StepSub: Sub[float32], StepMul: Mul[float32], StepDiv: Div[float32]} {
		singles[op], singles[op.Swapped()] = f, func(dst, x, operand []float32) { f(dst, operand, x) }
	}
	r := rand.New(rand.NewPCG(1, 2))
	random := func() []float32 {
		x := make([]float32, longest)
		for i := range x {
			nan := math.Float32frombits(r.Uint32() | 0x7fc00000)
			x[i] = []float32{nan, float32(math.Inf(1)), 0, 2.5, r.Float32(), 3 * r.Float32()}[r.IntN(6)] * float32(1-2*r.IntN(2))
		}
		return x
	}
	sameBits := func(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }
	start, operand, fence := random(), random(), newFence(t)
	atEveryLevel(t, func(t *testing.T) {
		if !HasSteps() {
			t.Skip("this level has no steps")
		}
		check := func(n, gap int) {
			x, between := place[float32](fence, n, gap), make([]float32, n+1)
			copy(x, start)
			want, wantBetween := slices.Clone(x), make([]float32, n+1)
			steps := make([]Step, 3)
			for i := range steps {
				steps[i] = Step{Op: StepOp(r.IntN(len(singles))), Operand: &operand[0], Scalars: [2]float32{low, high}}
				if singles[steps[i].Op](want, want, operand); i == 0 {
					copy(wantBetween, want)
				}
			}
			steps[0].Store, steps[2].Store = &between[0], ptr(x)
			RunSteps(x, steps)
			if fence.check(t, 4*n, gap); !slices.EqualFunc(x, want, sameBits) || !slices.EqualFunc(between, wantBetween, sameBits) {
				t.Fatalf("length %d differs for %+v", n, steps)
			}
		}
		atEveryLength(check)
		for range 300 {
			check(128+r.IntN(150), 0)
		}
	})
}
