package torch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/engine/torch/internal/ompguard"
	"github.com/ebbml/ebb/engine/torch/internal/pt2"
	"github.com/ebbml/ebb/internal/files/atomicfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/internal/op"
)

// Load loads a .pt2 package that AOTInductor compiled for the processor. The model is
// freed with s, which is charged the size of its code and weights.
//
// A package holds machine code, which loading runs: load only one that you trust.
func Load(s ebb.Scope, path string, opts ...engine.Option) (*engine.Model, error) {
	o := native.Apply(opts)
	var watched tensorfile.Group
	defer watched.Close()
	if err := watched.Add(path); err != nil {
		return nil, fmt.Errorf("torch: %w", err)
	}
	archive, err := pt2.Open(path)
	if err != nil {
		return nil, fmt.Errorf("torch: %s: %w", path, err)
	}
	defer archive.Close()
	if _, _, err := library.Load(o); err != nil {
		return nil, err
	}
	m := &model{Signature: archive.Signature, backend: newBackend(o.Threads)}
	if err = native.Afford(s, archive.Size()); err == nil {
		err = m.backend.pool.Do(func() error { return m.load(archive, &watched) })
	}
	if err != nil {
		return nil, fmt.Errorf("torch: %s: %w", path, err)
	}
	loaded, err := native.Load(s, &native.Program{
		Name: filepath.Base(path), Inputs: m.Inputs, Outputs: m.Outputs, Bytes: archive.Size(), Run: m.run, Free: m.free,
	})
	return (*engine.Model)(loaded), err
}

// A model is the container in a package's shared library.
type model struct {
	pt2.Signature
	backend                    *backend
	code                       *native.Symbols
	container                  uintptr
	execute, delete, lastError uintptr
}

// openUmbrella loads libtorch itself, which every package names but none can find. It is
// left until now because it loads CUDA's libraries, if the build has them.
var openUmbrella = sync.OnceValue(func() error {
	folder, file := filepath.Split(api.symbols.Path)
	_, err := native.Open(folder + "libtorch" + filepath.Ext(file))
	return err
})

func (m *model) load(archive *pt2.Archive, watched *tensorfile.Group) error {
	// A name of its own keeps the loader from taking this library for an earlier one.
	folder, remove, err := atomicfile.MkdirTemp(os.TempDir())
	if err != nil {
		return err
	}
	defer remove() // the container has mapped what it needs by then
	file := filepath.Join(folder, "model.so")
	err = errors.Join(archive.Extract(file), openUmbrella())
	if err := cmp.Or(watched.Check(), err); err != nil {
		return err
	}
	if m.code, err = native.Open(file); err != nil {
		return fmt.Errorf("its code does not load, perhaps as it was compiled for another system or a later libtorch: %w", err)
	}
	create := m.code.Need("AOTInductorModelContainerCreateWithDevice")
	m.execute, m.delete = m.code.Need("AOTInductorModelContainerRun"), m.code.Need("AOTInductorModelContainerDelete")
	m.lastError = m.code.Optional("AOTInductorGetLastError")

	c := callers.Get().(*caller)
	defer callers.Put(c)
	if c.fail(m.code.Err()); c.err == nil {
		c.fail(ompguard.Install(m.code))
	}
	if c.err == nil {
		c.name = append(append(c.name[:0], "cpu"...), 0)
		c.fail(m.check(c, raw(create, c.result(), uintptr(m.backend.callers), address(&c.name[0]), 0)))
		m.container = c.returned
	}
	if err := c.end(); err != nil {
		return errors.Join(err, m.code.Close())
	}
	m.completeOutputs(c)
	return nil
}

func (m *model) free() {
	raw(m.delete, m.container)
	_ = m.code.Close()
}

func (m *model) check(c *caller, status uintptr) error {
	if int32(status) == 0 {
		return nil
	}
	if m.lastError != 0 && int32(raw(m.lastError, c.result())) == 0 {
		return explainFailure(native.GoString(c.returned))
	}
	return native.ClassifyByText(errors.New("the compiled model failed, and wrote why to standard error"))
}

// completeOutputs runs the model on zeros, if its source left out the type or rank of an output.
func (m *model) completeOutputs(c *caller) {
	if !slices.ContainsFunc(m.Outputs, func(p native.Port) bool { return p.DType == 0 || p.Shape == nil }) {
		return
	}
	defer func() { _ = c.end() }() // a model that refuses zeros may still run on real inputs
	var inputs []tensor
	for i, shape := range m.Example() {
		inputs = append(inputs, c.call("zero_", c.allocate(m.Inputs[i].DType, shape...)))
	}
	for i, t := range m.call(c, inputs) {
		if a, port := c.describe(t), &m.Outputs[i]; c.err == nil {
			if port.DType = a.DType; port.Shape == nil {
				port.Shape = slices.Repeat([]int{-1}, a.Rank)
			}
		}
	}
}

// call returns a temporary handle for each output, or nil.
func (m *model) call(c *caller, inputs []tensor) (outputs []tensor) {
	c.useThreads(m.backend.threads)
	c.handles = c.handles[:0]
	for _, t := range inputs {
		c.handles = append(c.handles, c.box(t)) // which the model consumes
	}
	c.handles = append(c.handles, make([]uintptr, m.Results+1)...)
	if c.err != nil {
		return nil
	}
	results := c.handles[len(inputs):]
	m.runLock().Lock()
	status := raw(m.execute, m.container, address(&c.handles[0]), uintptr(len(inputs)), address(&results[0]), uintptr(m.Results), 0, 0)
	m.runLock().Unlock()
	err := m.check(c, status)
	for slot, handle := range results {
		// A tensor that is returned twice has one handle.
		if handle != 0 && !slices.Contains(results[:slot], handle) {
			c.temp(handle)
		}
	}
	if c.fail(err); c.err != nil {
		return nil
	}
	for _, slot := range m.Slots {
		outputs = append(outputs, tensor(results[slot]))
	}
	return outputs
}

func (m *model) run(call native.Call) error {
	if err := m.Check(call.In); err != nil {
		return err
	}
	if call.Bound() && !call.Reuse() {
		if err := call.Charge(); err != nil {
			return err
		}
	}
	return m.backend.pool.DoUnlessCancelled(call.NativeHost, func() error {
		f := m.backend.newFrame(call)
		m.runIn(f)
		return f.end()
	})
}

// alignment is what compiled kernels may assume of an input.
const alignment = 16

func (m *model) runIn(f *frame) {
	taken := make([]op.Array, len(f.In), len(f.In)+len(m.Outputs)) // the memory that has an owner
	inputs := make([]tensor, len(f.In))
	for i := 0; i < len(f.In) && f.err == nil; i++ {
		if m.Writes[i] {
			taken[i], f.err = f.Copy(&f.In[i]) // other runs may be reading it
		} else {
			taken[i], f.err = f.Dense(&f.In[i], alignment)
		}
		inputs[i] = f.operand(&taken[i])
	}
	if f.err == nil {
		f.err = m.CheckIndices(taken)
	}
	for i, t := range m.call(&f.caller, inputs) {
		// A result may be a view of an input, of another result, or of a larger temporary.
		a := f.describe(t)
		if !f.isDense(t) || int(f.get(api.storageSize, uintptr(t))) > a.Len()*a.DType.Size() ||
			slices.ContainsFunc(taken, func(b op.Array) bool { return a.Overlaps(&b) }) {
			own := f.allocate(a.DType, a.Dims()...)
			f.copy(own, t)
			t, a = own, f.describe(own)
		}
		if owner := f.temp(f.box(t)); f.err == nil {
			taken = append(taken, a)
			f.fail(f.Adopt(i, a, f.keep(owner)))
		}
	}
}
