package library

import "github.com/ebbml/ebb"

type Output struct{ Logits ebb.Tensor }

type Model struct{ Weight ebb.Tensor }

func (m *Model) Forward(s ebb.Scope, x ebb.Tensor) Output {
	return Output{Logits: s.MatMul(x, m.Weight)}
}

func (m *Model) Table(ebb.Scope) ebb.Tensor { return m.Weight }

func Second(_, s ebb.Scope, x ebb.Tensor) (t ebb.Tensor) {
	t = s.Relu(x)
	return
}

func KeepAll(s ebb.Scope, ts ...ebb.Tensor) {
	for _, t := range ts {
		s.Keep(t)
	}
}

func Size(t ebb.Tensor) int { return t.Len() }

func Warm(s ebb.Scope) error { return s.Zeros(ebb.Float32).Err() }

func Finish(s ebb.Scope) error { return s.Close() }
