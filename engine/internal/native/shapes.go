package native

import (
	"slices"
	"sync"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/op"
)

// A shapeCheck records the input sizes at which a program's results had the shapes that its ports
// declare. Declared shapes are often wrong, because exporters let their users name axes. Real models
// give an output axis the name of an input axis of another length, or declare a batch of 1 that in
// fact varies.
type shapeCheck struct {
	mu sync.Mutex
	// sizes has an entry for each input axis that varies: the one size that was
	// seen, or anySize after two.
	sizes        []int
	ran, refuted bool
}

const anySize = -1

// varying appends the sizes of the inputs that their ports leave open.
func (p *Program) varying(sizes []int, inputs []ebb.Tensor) []int {
	for i, port := range p.Inputs {
		if port.Shape == nil {
			sizes = append(sizes, inputs[i].Len())
		}
		for axis, size := range port.Shape {
			if size < 0 {
				sizes = append(sizes, inputs[i].Dim(axis))
			}
		}
	}
	return sizes
}

// trusts reports whether the declared shapes can be promised for these inputs.
func (l *Loaded) trusts(inputs []ebb.Tensor) bool {
	if !l.program.VerifyShapes {
		return true
	}
	var buf [16]int
	sizes := l.program.varying(buf[:0], inputs)
	l.shapes.mu.Lock()
	defer l.shapes.mu.Unlock()
	return l.shapes.ran && !l.shapes.refuted &&
		slices.EqualFunc(l.shapes.sizes, sizes, func(seen, size int) bool { return seen == anySize || seen == size })
}

// learn compares the results of an unbound run with what was declared.
func (l *Loaded) learn(inputs []ebb.Tensor, declared []op.Array, results []ebb.Tensor) {
	sizes := l.program.varying(nil, inputs)
	l.shapes.mu.Lock()
	defer l.shapes.mu.Unlock()
	for i := range declared {
		l.shapes.refuted = l.shapes.refuted || !slices.Equal(declared[i].Dims(), results[i].Shape())
	}
	for i, seen := range l.shapes.sizes {
		if seen != sizes[i] {
			sizes[i] = anySize
		}
	}
	l.shapes.sizes, l.shapes.ran = sizes, true
}

func (p *shapeCheck) refute() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refuted = true
}
