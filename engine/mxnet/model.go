package mxnet

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/internal/op"
)

// Load loads a model that Gluon's export or a Module's save_checkpoint wrote, into s.
// The path is that of a NAME-0000.params, or of the NAME-symbol.json beside it, which
// stands for the last epoch.
//
// The inputs are the symbol's variables that are neither parameters nor the label of a
// loss. One that declares no type is float32, or else of the parameters' type.
func Load(s ebb.Scope, path string, opts ...engine.Option) (*engine.Model, error) {
	symbol, parameters, err := locate(path)
	if err != nil {
		return nil, err
	}
	var watched tensorfile.Group
	defer watched.Close()
	if err := watched.Add(symbol, parameters); err != nil {
		return nil, err
	}
	info, err := os.Stat(parameters)
	if err == nil {
		_, err = Find(opts...)
	}
	if err == nil {
		err = native.Afford(s, int(info.Size()))
	}
	if err != nil {
		return nil, err
	}
	m := new(model)
	m.Program = native.Program{Name: strings.TrimSuffix(filepath.Base(symbol), symbolSuffix), Bytes: int(info.Size()), Shapes: m.shapes, Run: m.run, Free: m.free}
	err = m.load(symbol, parameters)
	if err := cmp.Or(watched.Check(), err); err != nil {
		m.free()
		return nil, err
	}
	loaded, err := native.Load(s, &m.Program)
	return (*engine.Model)(loaded), err
}

// A model is a symbol, and the CachedOp that runs it.
type model struct {
	native.Program
	numPy      bool // it has NumPy's shapes, where others take 0 and () to mean unknown
	cachedOp   uintptr
	parameters map[string]parameter
	// variables names the CachedOp's inputs, and arguments those that are not running statistics.
	variables, arguments []string
	labels               map[string]op.DType

	mu     sync.Mutex
	symbol uintptr // 0 once freed
	last   *plan
}

type parameter struct {
	op.Array // with no Data
	handle   uintptr
}

// enter ties the goroutine to its thread, where MXNet keeps errors, lists and the
// meaning of shapes.
func (m *model) enter() (leave func()) {
	runtime.LockOSThread()
	if !m.numPy {
		return runtime.UnlockOSThread
	}
	var before int32
	mx.setNumPy.Call(1, uintptr(unsafe.Pointer(&before)))
	return func() {
		mx.setNumPy.Call(uintptr(before), uintptr(unsafe.Pointer(&before)))
		runtime.UnlockOSThread()
	}
}

func (m *model) load(symbol, parameters string) error {
	text, err := os.ReadFile(symbol)
	if err != nil {
		return fmt.Errorf("%s needs its symbol: %w", parameters, err)
	}
	g, err := parseGraph(text)
	if err != nil {
		return fmt.Errorf("%s: %w", symbol, err)
	}
	m.numPy = g.Attrs.NumPy[1] == 1.0
	defer m.enter()()
	if err = g.countInputs(); err == nil {
		err = m.loadSymbol(string(text))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", symbol, err)
	}
	if err := m.loadParameters(parameters); err != nil {
		return fmt.Errorf("%s: %w", parameters, err)
	}
	if err = m.describePorts(g); err == nil {
		err = check(mx.newCachedOp.Call(m.symbol, uintptr(unsafe.Pointer(&m.cachedOp))))
	}
	if err != nil {
		return fmt.Errorf("%s with %s: %w", symbol, filepath.Base(parameters), err)
	}
	return nil
}

// allInputs asks NNSymbolListInputNames for running statistics too.
const allInputs = 0

func (m *model) loadSymbol(text string) error {
	if err := check(mx.parseSymbol.Call(uintptr(unsafe.Pointer(native.CString(text))), uintptr(unsafe.Pointer(&m.symbol)))); err != nil {
		return err
	}
	var names list[uintptr]
	if err := check(mx.listInputs.Call(m.symbol, allInputs, uintptr(unsafe.Pointer(&names.count)), uintptr(unsafe.Pointer(&names.first)))); err != nil {
		return err
	}
	m.variables = goStrings(&names)
	if err := check(mx.listArguments.Call(m.symbol, uintptr(unsafe.Pointer(&names.count)), uintptr(unsafe.Pointer(&names.first)))); err != nil {
		return err
	}
	m.arguments = goStrings(&names)
	if err := check(mx.listOutputs.Call(m.symbol, uintptr(unsafe.Pointer(&names.count)), uintptr(unsafe.Pointer(&names.first)))); err != nil {
		return err
	}
	for _, name := range goStrings(&names) {
		m.Outputs = append(m.Outputs, native.Port{Name: name})
	}
	return nil
}

func (m *model) loadParameters(path string) error {
	// MXNet would take some relative paths for URLs.
	path, err := filepath.Abs(path)
	if err == nil {
		err = checkSizes(path)
	}
	if err != nil {
		return err
	}
	var loaded, named list[uintptr]
	if err := check(mx.loadArrays.Call(uintptr(unsafe.Pointer(native.CString(path))),
		uintptr(unsafe.Pointer(&loaded.count)), uintptr(unsafe.Pointer(&loaded.first)),
		uintptr(unsafe.Pointer(&named.count)), uintptr(unsafe.Pointer(&named.first)))); err != nil {
		return err
	}
	handles := slices.Clone(loaded.all())
	names := append(goStrings(&named), make([]string, len(handles))...) // a file may hold a bare list
	m.parameters = map[string]parameter{}
	for i, handle := range handles {
		name := strings.TrimPrefix(strings.TrimPrefix(names[i], "arg:"), "aux:")
		if _, twice := m.parameters[name]; err == nil && (twice || !slices.Contains(m.variables, name)) {
			err = fmt.Errorf("the symbol has no place for its array %q; export writes a matching pair of files, and save_parameters does not", name)
		}
		p := parameter{handle: handle}
		if err == nil {
			p.Array, err = describe(handle)
		}
		if err != nil {
			mx.freeArray.Call(handle)
			continue
		}
		m.parameters[name] = p
	}
	return err
}

func (m *model) free() {
	m.mu.Lock()
	defer m.mu.Unlock()
	mx.freeCachedOp.Call(m.cachedOp)
	mx.freeSymbol.Call(m.symbol)
	for _, p := range m.parameters {
		mx.freeArray.Call(p.handle)
	}
	m.symbol, m.last = 0, nil
}
