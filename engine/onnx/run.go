package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

// A session runs an OrtSession, from any number of goroutines.
type session struct {
	handle                  uintptr
	inputNames, outputNames []*byte
	// passed marks the outputs that are inputs too. The runtime hands those back, and
	// would leave a value that was bound to one unwritten.
	passed []bool
}

func newSession(handle uintptr, p *native.Program) *session {
	s, isInput := &session{handle: handle}, map[string]bool{}
	for _, port := range p.Inputs {
		s.inputNames, isInput[port.Name] = append(s.inputNames, native.CString(port.Name)), true
	}
	for _, port := range p.Outputs {
		s.outputNames, s.passed = append(s.outputNames, native.CString(port.Name)), append(s.passed, isInput[port.Name])
	}
	return s
}

// A run is the state of one call. It is reused, with its slices.
type run struct {
	job
	inputs, outputs []uintptr // OrtValues
	dense           op.Array
}

var runs = sync.Pool{New: func() any { return new(run) }}

func (s *session) run(c native.Call) error {
	r := runs.Get().(*run)
	defer func() {
		r.account, r.host, r.dense.Data = nil, nil, nil
		runs.Put(r)
	}()
	if err := s.bind(c, r); err != nil {
		return err
	}
	err := s.execute(c, r)
	for i, value := range r.outputs {
		switch {
		case value == 0 || s.binds(c, i):
		case err == nil:
			err = r.adopt(c, i, value)
		default:
			releaseValue.invoke(value)
		}
	}
	return err
}

// binds reports whether the runtime is told where to write output i.
func (s *session) binds(c native.Call, i int) bool { return c.Bound() && !s.passed[i] }

// bind lists the values of the operands. An output that is left to the runtime has 0.
func (s *session) bind(c native.Call, r *run) (err error) {
	r.inputs = slices.Grow(r.inputs[:0], len(s.inputNames))[:len(s.inputNames)]
	r.outputs = slices.Grow(r.outputs[:0], len(s.outputNames))[:len(s.outputNames)]
	clear(r.outputs)
	for i := range r.inputs {
		if r.dense, err = c.Dense(&c.In[i], uintptr(c.In[i].DType.Size())); err != nil {
			return err
		}
		if r.inputs[i], err = c.Operand(values, &r.dense); err != nil {
			return err
		}
	}
	err = c.Place()
	for i := 0; err == nil && i < len(r.outputs); i++ {
		if s.binds(c, i) {
			r.outputs[i], err = c.Operand(values, &c.Out[i])
		}
	}
	return err
}

// wrongShape matches how releases refuse a bound output, for which they have no code.
var wrongShape = regexp.MustCompile("shape verification failed|pre-allocated output")

func (s *session) execute(c native.Call, r *run) (err error) {
	if r.options, err = createRunOptions.get(); err != nil {
		return err
	}
	defer releaseRunOptions.invoke(r.options)
	r.account, r.host = c.Account(), c.NativeHost
	pool.begin(&r.job)
	err = check(runSession.invoke(s.handle, r.options,
		uintptr(unsafe.Pointer(unsafe.SliceData(s.inputNames))), uintptr(unsafe.Pointer(unsafe.SliceData(r.inputs))), uintptr(len(r.inputs)),
		uintptr(unsafe.Pointer(unsafe.SliceData(s.outputNames))), uintptr(len(r.outputs)), uintptr(unsafe.Pointer(unsafe.SliceData(r.outputs)))))
	pool.end(&r.job)
	if err != nil && c.Bound() && wrongShape.MatchString(err.Error()) {
		err = fmt.Errorf("%w: %w", op.ErrMisdeclared, err)
	} else if rejectsInputs(err) {
		err = op.BlameInputs(err)
	}
	return cmp.Or(r.refusal, err)
}

// rejectsInputs reports whether a node refused its operands. Most kernels give no
// code for that but the general one, which they also give when memory runs out.
func rejectsInputs(err error) bool {
	e, ok := errors.AsType[*runtimeError](err)
	if !ok || e.code == codeNotImplemented || strings.Contains(e.message, "bad_alloc") {
		return false
	}
	return e.code == codeInvalidArgument || strings.Contains(e.message, "returned while running")
}

// adopt takes over a value that the runtime returned for output i.
func (r *run) adopt(c native.Call, i int, value uintptr) error {
	owner := values.Kind.Own(value)
	result, err := unwrap(value)
	if err != nil {
		owner.Free()
		return fmt.Errorf("result %d: %w", i, err)
	}
	if c.Bound() || result.Len() == 0 || pool.madeBy(&r.job, uintptr(result.Data)) {
		return c.Adopt(i, result, owner)
	}
	// The memory is an input's or a weight's, which a result must not share.
	defer owner.Free()
	bytes := result.Bytes()
	block, err := mem.Alloc(len(bytes))
	if err != nil {
		return err
	}
	copy(block.Bytes(), bytes)
	c.Account().Tally(mem.Copied, int64(len(bytes)))
	result.Data = block.Data()
	return c.Adopt(i, result, (&op.HandleKind{Free: func(uintptr) { block.Free() }}).Own(0))
}
