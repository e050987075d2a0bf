package cpu

import (
	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// This file runs consecutive cheap stages of a chain as steps, which hand their values on in registers.

// leastStepsLen is the length from which steps are faster than a call for each stage.
const leastStepsLen = 512

// A step is a stage in that form.
type step struct {
	op      vec.StepOp
	scalars [2]float32
	// count is how many stages run together from this one on, or 0 if it is no step.
	count int
	// carried is the input that arrives in registers. stores says that the result is needed in memory too.
	carried int
	stores  bool
}

func stepOf(l *op.Link) (s step, ok bool) {
	switch l.Op {
	case op.AddScalar:
		s.op, s.scalars[0] = vec.StepAddScalar, float32(l.Args.Scalar())
	case op.Scale:
		s.op, s.scalars[0] = vec.StepMulScalar, float32(l.Args.Scalar())
	case op.Neg:
		s.op, s.scalars[0] = vec.StepMulScalar, -1
	case op.Clamp:
		s.op, s.scalars = vec.StepClamp, [2]float32{float32(l.Args.Clamp().Low), float32(l.Args.Clamp().High)}
	case op.Relu:
		s.op = vec.StepRelu
	case op.Abs:
		s.op = vec.StepAbs
	case op.Round:
		s.op = vec.StepRound
	case op.Add:
		s.op = vec.StepAdd
	case op.Sub:
		s.op = vec.StepSub
	case op.Mul:
		s.op = vec.StepMul
	case op.Div:
		s.op = vec.StepDiv
	default:
		return s, false
	}
	return s, true
}

// findSteps gives each stage its step. The stages are the links from first on.
func (ch *chain) findSteps(links []op.Link, first int, lastReader *[op.MaxChain]int) {
	able := ch.out.dtype == op.Float32 && vec.HasSteps() && links[len(links)-1].Out[0].Len() >= leastStepsLen
	next := new(step)
	for i := len(links) - 1; i >= first; i-- {
		s, ok := step{}, false
		if able {
			s, ok = stepOf(&links[i])
		}
		if ok {
			s.count, s.stores = 1, true
		}
		if ok && next.count > 0 {
			reader := &links[i+1]
			left, right := reader.From[0] == i, len(reader.In) > 1 && reader.From[1] == i
			if !left && right {
				next.op, next.carried = next.op.Swapped(), 1
			}
			if left || right {
				s.count, s.stores = next.count+1, left && right || lastReader[i] > i+1
			}
		}
		next = &ch.stages[i-first].step
		*next = s
	}
}

// runSteps computes an area of one row.
func (p *pass) runSteps(stages []stage, a *area) {
	var steps [op.MaxChain]vec.Step
	x := p.locate(&stages[0].in[stages[0].step.carried], a)
	for i := range stages {
		s := &stages[i]
		steps[i].Op, steps[i].Scalars = s.step.op, s.step.scalars
		if s.inputs > 1 {
			steps[i].Operand = (*float32)(p.locate(&s.in[1-s.step.carried], a).data)
		}
		if s.step.stores {
			steps[i].Store = (*float32)(p.locate(&s.out, a).data)
		}
	}
	vec.RunSteps(slice[float32](x.data, a.cols), steps[:len(stages)])
}
