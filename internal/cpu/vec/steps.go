package vec

import "unsafe"

// A StepOp is an operation that costs less than storing its result and loading it again.
type StepOp uintptr

// The operations. Those from StepAdd on take an operand, and each is followed by the one that has its
// operand on the left. The assembly generator repeats their order.
const (
	StepAddScalar StepOp = iota
	StepMulScalar
	StepClamp
	StepRelu
	StepAbs
	StepRound
	StepAdd
	_
	StepSub
	_
	StepMul
	_
	StepDiv
	_
)

// Swapped returns the operation with its operand on the left.
func (op StepOp) Swapped() StepOp { return op + 1 }

// A Step applies an operation to the result of the step before. The assembly generator repeats the order of the fields.
type Step struct {
	Op      StepOp
	Operand *float32
	Store   *float32 // takes the result, unless it is nil
	Scalars [2]float32
}

// HasSteps reports whether RunSteps can run. It has no Go twin, as that would be slower than single operations.
func HasSteps() bool { return onAMD64() }

// RunSteps takes x through at least one step, in registers, and gives the bits that the single operations would.
// Each array has the length of x, and two of them are either the same or apart.
func RunSteps(x []float32, steps []Step) {
	stepsAsm(ptr(x), len(x), (*[4]uintptr)(unsafe.Pointer(&steps[0])), len(steps), wide())
}
