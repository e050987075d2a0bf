package loops

import "github.com/ebbml/ebb"

type trainer struct {
	scope ebb.Scope
	total ebb.Tensor
}

func newTrainer() *trainer { return &trainer{scope: ebb.NewScope()} }

func (t *trainer) add(losses []ebb.Tensor) {
	for _, loss := range losses {
		if loss.Len() > 0 {
			t.total = t.scope.Add(t.total, loss) // want "leaves the old t.total in t.scope"
		}
	}
}

func (t *trainer) listen(losses chan ebb.Tensor, done chan bool) {
	for {
		select {
		case loss := <-losses:
			t.total = t.scope.Add(t.total, loss) // want "leaves the old t.total"
		case halve := <-done:
			switch halve {
			case true:
				t.total = t.scope.Scale(t.total, 0.5) // want "leaves the old t.total"
			default:
				t.total = t.scope.Relu(t.total)
				return
			}
		}
	}
}

func grow(x, delta ebb.Tensor) {
	s := ebb.NewScope()
	defer s.Close()
	for range 1000 {
		x = s.Concat(0, x, delta) // want `each iteration leaves the old x in s until a collection: to free it at once, loop with s.Steps\(n, &x\)`
	}
	for i := 0; i < 1000; i++ {
		next := s.Tidy(func(s ebb.Scope) ebb.Tensor { return s.Relu(x) })
		x = next // want "leaves the old x"
	}
	alwaysLongLived(s, x)
}

func alwaysLongLived(s ebb.Scope, x ebb.Tensor) {
	for {
		x = s.Relu(x) // want "leaves the old x"
	}
}

// Nothing below is a mistake.

func mayBeARegion(s ebb.Scope, x ebb.Tensor) ebb.Tensor {
	for range 12 {
		x = s.Relu(x)
	}
	return x
}

func accountedFor(x ebb.Tensor, list []ebb.Tensor) {
	s := ebb.NewScope()
	defer s.Close()
	for range 9 {
		s.Replace(&x, s.Relu(x))
	}
	for range 9 {
		old := x
		x = s.Relu(x)
		old.Release()
	}
	for range 9 {
		x = s.Relu(x)
		list = append(list, x)
	}
	for i := range list {
		list[i] = s.Relu(x)
	}
	for i := range 9 {
		if i == 0 {
			x = s.Zeros(ebb.Float32)
		}
		if i == 5 {
			x = s.Relu(x)
			break
		}
	}
	for range 9 {
		turn := s.Child()
		x = turn.Zeros(ebb.Float32)
		turn.Close()
	}
	s.Tidy(func(s ebb.Scope) ebb.Tensor { return mayBeARegion(s, x) })
	mayBeARegion(s, x)
}
