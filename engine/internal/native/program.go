package native

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/internal/op"
)

// A Port describes an input or output of a Program.
type Port struct {
	Name  string
	DType op.DType
	// Shape has -1 where a size varies, and is nil if the rank does.
	Shape []int
	// Symbols, if not nil, names the sizes that vary. An output's size is taken to be
	// that of the inputs' axes with the same name.
	Symbols []string
}

// A Program is an exported model that an engine has loaded.
type Program struct {
	Name            string // for errors
	Inputs, Outputs []Port
	// Bytes is what the engine holds for the model, which its scope is charged.
	Bytes int
	// VerifyShapes says that the outputs' declared shapes may be wrong. Runs then allocate their own
	// results, and write into ebb's memory only once the declared shapes have proved right.
	VerifyShapes bool
	// Shapes, if not nil, stands in for the outputs' ports. It gives the results of
	// inputs that have no Data, or none if it cannot tell, and may be called after Free.
	Shapes func(ins []op.Array) ([]op.Array, error)
	// Run is called, from many goroutines at once, with inputs that suit their ports
	// but may be strided. It ends early if it can once c.Err is not nil.
	Run Kernel
	// Free is called after the last run.
	Free func()
}

// A Loaded program belongs to a scope. A *Loaded converts to an *engine.Model, which
// has the methods for users, so it must export no field.
type Loaded struct {
	program *Program
	anchor  ebb.Tensor
	shapes  shapeCheck
}

// empty is the layout of a tensor that only holds a charge.
var empty = op.Array{DType: op.Uint8, Layout: op.Layout{Rank: 1}}

// CheckDevice refuses a scope on a GPU.
func CheckDevice(s ebb.Scope) error {
	if device.IsGPU(s) {
		return fmt.Errorf("%w: a native library works only on the cpu, and the scope runs on %s", ebb.ErrDevice, s.Device().Name())
	}
	return nil
}

// Afford fails if s is closed, is on a GPU or has no room for a model of this size. Call it before
// spending time on loading.
func Afford(s ebb.Scope, bytes int) error {
	if err := CheckDevice(s); err != nil {
		return err
	}
	return s.Do(func(s ebb.Scope) error { return Core.Adopt(s, "Load", empty, bytes, op.Handle{}).Err() })
}

// Load hands p to s, or frees it if it cannot.
func Load(s ebb.Scope, p *Program) (*Loaded, error) {
	err := CheckDevice(s)
	if len(p.Outputs) == 0 {
		err = fmt.Errorf("%s has no output", p.Name)
	}
	if err != nil {
		p.Free()
		return nil, err
	}
	kind := &op.HandleKind{Free: func(uintptr) { p.Free() }}
	anchor := Core.Adopt(s, p.Name, empty, p.Bytes, kind.Own(0))
	if anchor.DType() == 0 {
		return nil, anchor.Err()
	}
	return &Loaded{program: p, anchor: anchor}, nil
}

// Program returns what was loaded.
func (l *Loaded) Program() *Program { return l.program }

// RunBy returns the same program with another Run.
func (l *Loaded) RunBy(run Kernel) *Loaded {
	p := *l.program
	p.Run = run
	return &Loaded{program: &p, anchor: l.anchor}
}

// outputLists spares a warm run its one Go allocation.
var outputLists = sync.Pool{New: func() any { return new([4]op.Array) }}

// Call appends the program's results to results. It is an ordinary operation if their
// shapes follow from those of the inputs, and otherwise runs at once.
func (l *Loaded) Call(s ebb.Scope, inputs, results []ebb.Tensor) []ebb.Tensor {
	first := len(results)
	buf := outputLists.Get().(*[4]op.Array)
	defer outputLists.Put(buf)
	outs, err := l.program.resolve(inputs, buf[:0])
	switch {
	case err != nil:
	case len(outs) == len(l.program.Outputs) && l.trusts(inputs):
		results, err = Core.Run(s, l.program.Name, (*boundRun)(l), l.anchor, inputs, outs, results)
	default:
		results = append(results, make([]ebb.Tensor, len(l.program.Outputs))...)
		_, err = Core.Run(s, l.program.Name, &unboundRun{l.program, s, results[first:], nil}, l.anchor, inputs, nil, nil)
		if err == nil && len(outs) == len(l.program.Outputs) {
			l.learn(inputs, outs, results[first:])
		}
	}
	if err == nil {
		return results
	}
	for _, t := range results[first:] {
		t.Release()
	}
	return append(results[:first], slices.Repeat([]ebb.Tensor{s.Fail(l.program.Name, err, inputs...)}, len(l.program.Outputs))...)
}

type boundRun Loaded

func (r *boundRun) RunModel(c *op.Call) error {
	err := r.program.run(newCall(c))
	if errors.Is(err, op.ErrMisdeclared) {
		r.shapes.refute()
	}
	return err
}

func (p *Program) run(c Call) error {
	c.Count(true)
	err := p.Run(c)
	if cancelled := c.Err(); cancelled != nil {
		return cancelled
	}
	return err
}

type unboundRun struct {
	*Program
	scope   ebb.Scope
	results []ebb.Tensor
	taken   []op.Array // the memory that has an owner already
}

func (r *unboundRun) RunModel(call *op.Call) error {
	c := newCall(call)
	c.unbound, r.taken = r.adopt, slices.Clone(call.In)
	return r.run(c)
}

func (r *unboundRun) adopt(i int, result op.Array, owner op.Handle) error {
	if slices.ContainsFunc(r.taken, func(a op.Array) bool { return result.Overlaps(&a) }) {
		r.results[i] = Core.Copy(r.scope, r.Name, result)
		owner.Free()
	} else {
		r.taken = append(r.taken, result)
		r.results[i] = Core.Adopt(r.scope, r.Name, result, len(result.Bytes()), owner)
	}
	if r.results[i].DType() == 0 {
		return r.results[i].Err()
	}
	return nil
}

// Array describes dense memory that an engine returned, if ebb can hold its shape.
func Array(data unsafe.Pointer, dtype op.DType, shape []int64) (op.Array, error) {
	var buf [op.MaxRank]int
	sizes := buf[:0]
	for _, size := range shape {
		sizes = append(sizes, int(size))
	}
	a := op.Array{Data: data, DType: dtype}
	return a, a.SetDense(sizes...)
}
