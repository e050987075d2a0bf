package enginetest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/npy"
)

// A ModelCase is an exported model, and what its own runtime makes of it.
type ModelCase struct {
	Load            func(ebb.Scope) (*engine.Model, error)
	Inputs, Outputs []ebb.Port
	// Reference is an .npz file with in0, in1, ... and out0, ... in the order of the ports.
	Reference string
	// Binds says that the engine writes straight into a destination.
	Binds bool
}

// A trial is a loaded case.
type trial struct {
	ModelCase
	s            ebb.Scope
	model        *engine.Model
	inputs, want []ebb.Tensor
}

// Model tests an exported model.
func Model(t *testing.T, c ModelCase) {
	for _, test := range []struct {
		name string
		run  func(*trial, *testing.T)
	}{
		{"ports", (*trial).ports}, {"agreement", (*trial).agreement}, {"predictor", (*trial).predictor},
		{"bound output", (*trial).boundOutput}, {"wrong inputs", (*trial).wrongInputs}, {"goroutines", (*trial).goroutines},
		{"cancel", (*trial).cancel}, {"close", (*trial).close}, {"reloads", (*trial).reloads}, {"collection", (*trial).collection},
	} {
		t.Run(test.name, func(t *testing.T) {
			Check(t)
			r := &trial{ModelCase: c, s: newScope(t)}
			arrays, err := npy.LoadNPZ(r.s, c.Reference)
			must(t, err)
			for i := range c.Inputs {
				r.inputs = append(r.inputs, arrays[fmt.Sprint("in", i)])
			}
			for i := range c.Outputs {
				r.want = append(r.want, arrays[fmt.Sprint("out", i)])
			}
			r.model, err = c.Load(r.s)
			must(t, err)
			test.run(r, t)
		})
	}
}

func (r *trial) check(outputs []ebb.Tensor) error {
	if len(outputs) != len(r.want) {
		return fmt.Errorf("got %d outputs, want %d", len(outputs), len(r.want))
	}
	for i, output := range outputs {
		if err := compare(output, r.want[i]); err != nil {
			return fmt.Errorf("%s: %w", r.Outputs[i].Name, err)
		}
	}
	return nil
}

func (r *trial) run(s ebb.Scope, m *engine.Model, inputs []ebb.Tensor) error {
	return s.Do(func(s ebb.Scope) error { return r.check(m.ForwardAll(s, inputs, nil)) })
}

// collection runs models at their last use, whose scopes nobody holds.
func (r *trial) collection(t *testing.T) {
	parent := r.s.Child()
	defer parent.Close()
	testkit.KeepCollecting(t)
	for range 3 {
		m, err := r.Load(parent.Child()) //ebbvet:ignore a collection closes it
		must(t, err)
		ebb.Collect()
		must(t, r.run(parent, m, r.inputs))
	}
	ebb.Collect()
	if left := parent.Stats(); left.LiveTensors != 0 || left.LiveBytes != 0 {
		t.Errorf("the dropped models left %+v", left)
	}
}

func (r *trial) named() map[string]ebb.Tensor {
	named := map[string]ebb.Tensor{}
	for i, port := range r.Inputs {
		named[port.Name] = r.inputs[i]
	}
	return named
}

func (r *trial) ports(t *testing.T) {
	if in, out := r.model.Inputs(), r.model.Outputs(); !reflect.DeepEqual(in, r.Inputs) || !reflect.DeepEqual(out, r.Outputs) {
		t.Errorf("it lists %v and %v, want %v and %v", in, out, r.Inputs, r.Outputs)
	}
}

func (r *trial) agreement(t *testing.T) {
	must(t, r.check(r.model.ForwardAll(r.s, r.inputs, nil)))

	var strided []ebb.Tensor
	for _, x := range r.inputs {
		strided = append(strided, r.s.Select(r.s.Stack(-1, r.s.ZerosLike(x), x), -1, 1))
	}
	must(t, r.run(r.s, r.model, strided))

	outputs, err := r.model.ForwardNamed(r.s, r.named())
	must(t, err)
	for i, port := range r.Outputs {
		must(t, compare(outputs[port.Name], r.want[i]))
	}
}

// Encode and Decode make a trial a translator, which checks what it is given.
func (r *trial) Encode(infer.Context, []int) ([]ebb.Tensor, error) { return r.inputs, nil }

func (r *trial) Decode(_ infer.Context, _ []int, outputs []ebb.Tensor, results []int) error {
	results[0] = len(outputs)
	return r.check(outputs)
}

func (r *trial) predictor(t *testing.T) {
	m, err := infer.NewNetworkModel(r.s, func(s ebb.Scope) (infer.Network, error) { return r.Load(s) })
	must(t, err)
	p, err := infer.NewPredictor[int, int](m, r)
	must(t, err)
	defer p.Close()
	if decoded, err := p.Predict(t.Context(), 0); err != nil || decoded != len(r.want) {
		t.Errorf("it decoded %d outputs: %v", decoded, err)
	}
}

func (r *trial) boundOutput(t *testing.T) {
	var dsts []ebb.Tensor
	var addresses []uintptr
	for i, want := range r.want {
		dsts = append(dsts, r.s.ZerosLike(want))
		addresses = append(addresses, addressOf(t, dsts[i]))
	}
	// An engine may bind outputs only once a run has borne out their declared shapes.
	must(t, r.run(r.s, r.model, r.inputs))
	s := r.s.Child()
	defer s.Close()
	for range 3 {
		s.IntoAll(dsts, func(s ebb.Scope) []ebb.Tensor { return r.model.ForwardAll(s, r.inputs, nil) })
		must(t, s.Err())
		must(t, r.check(dsts))
		for i, dst := range dsts {
			if addressOf(t, dst) != addresses[i] {
				t.Errorf("%s moved", r.Outputs[i].Name)
			}
			r.s.Fill(dst, 0)
		}
	}
	if stats := s.Stats(); stats.LiveBytes != 0 || r.Binds && stats.Allocations+stats.CopiedBytes != 0 {
		t.Errorf("runs into a destination gave %+v", stats)
	}
}

func (r *trial) wrongInputs(t *testing.T) {
	s := r.s
	refuse := func(kind error, i int, x ebb.Tensor) {
		t.Helper()
		inputs := slices.Clone(r.inputs)
		inputs[i] = x
		if err := r.run(s, r.model, inputs); !errors.Is(err, kind) || !strings.Contains(err.Error(), r.Inputs[i].Name) {
			t.Errorf("%v%v for %s gave %v", x.DType(), x.Shape(), r.Inputs[i].Name, err)
		}
	}
	for i, x := range r.inputs {
		other := ebb.Int8
		if x.DType() == other {
			other = ebb.Int32
		}
		refuse(ebb.ErrDType, i, s.Cast(x, other))
		if r.Inputs[i].Shape != nil {
			refuse(ebb.ErrShape, i, s.Unsqueeze(x, 0))
		}
		for axis, size := range r.Inputs[i].Shape {
			if size > 0 {
				refuse(ebb.ErrShape, i, s.Concat(axis, x, x))
			}
		}
	}
	if err := r.run(s, r.model, r.inputs[1:]); !errors.Is(err, ebb.ErrShape) {
		t.Errorf("too few inputs gave %v", err)
	}
	named := r.named()
	named["unheard_of"] = r.inputs[0]
	if _, err := r.model.ForwardNamed(s, named); err == nil || !strings.Contains(err.Error(), "unheard_of") {
		t.Errorf("a wrong name gave %v", err)
	}
	must(t, r.run(s, r.model, r.inputs))
}

func (r *trial) goroutines(t *testing.T) {
	checkThreads(t, func() error { return r.run(r.s, r.model, r.inputs) })
}

func (r *trial) cancel(t *testing.T) {
	for turn := range 10 {
		ctx, cancel := context.WithCancel(t.Context())
		s := r.s.Child(ebb.WithContext(ctx))
		if err := interrupt(turn, func() error { return r.run(s, r.model, r.inputs) }, cancel); !errors.Is(err, context.Canceled) {
			t.Errorf("cancelling gave %v", err)
		}
		_ = s.Close()
	}
	must(t, r.run(r.s, r.model, r.inputs))
}

func (r *trial) close(t *testing.T) {
	for turn := range 5 {
		owner := r.s.Child()
		m, err := r.Load(owner)
		must(t, err)
		together(3, func() {
			if err := interrupt(turn+1, func() error { return r.run(r.s, m, r.inputs) }, func() { _ = owner.Close() }); !isClosed(err) {
				t.Errorf("closing gave %v", err)
			}
		})
	}

	// A run that is queued keeps the model, and its results outlive it.
	owner := r.s.Child()
	m, err := r.Load(owner)
	must(t, err)
	must(t, r.s.Do(func(s ebb.Scope) error {
		outputs := m.ForwardAll(s, r.inputs, nil)
		return errors.Join(owner.Close(), r.check(outputs))
	}))
}

func (r *trial) reloads(t *testing.T) {
	count := 200
	if testing.Short() {
		count = 10
	}
	checkFlat(t, count, 8<<20, func() {
		s := ebb.NewScope()
		defer s.Close()
		m, err := r.Load(s)
		must(t, err)
		must(t, r.run(s, m, r.inputs))
	})
}

// Corrupt loads damaged copies of a model's file, and one that is missing.
func Corrupt(t *testing.T, path string, load func(s ebb.Scope, path string) (*engine.Model, error)) {
	Check(t)
	whole, err := os.ReadFile(path)
	must(t, err)
	s := newScope(t)
	for name, contents := range map[string][]byte{
		"missing": nil, "empty": {}, "truncated": whole[:len(whole)/2], "garbage": slices.Repeat([]byte("\xff\x00not a model"), 100),
	} {
		damaged := filepath.Join(t.TempDir(), filepath.Base(path))
		if contents != nil {
			must(t, os.WriteFile(damaged, contents, 0o600))
		}
		if _, err := load(s, damaged); err == nil || !strings.Contains(err.Error(), filepath.Base(path)) {
			t.Errorf("a file that is %s gave %v", name, err)
		}
	}
	_, err = load(s, path)
	must(t, err)
}
