// Package lora fine-tunes a model by low-rank adaptation. It freezes the model's weights, which may
// be quantized, and trains two thin matrices beside each chosen linear layer.
//
//	model, err := llama.Load(ctx, s, repo)
//	adapter, err := lora.New(s, model, lora.Config{Rank: 16, Targets: []string{"q_proj", "v_proj"}})
//	opt, err := optim.New(s, nn.Parameters(adapter), optim.AdamW{LR: 2e-4})
//	...
//	err = adapter.Save(ctx, "my-adapter")
//
// Adapters are saved as Python's peft library saves them. Every loader of a built-in model takes an
// adapter's folder in place of a model's, and loads the base model with the adapter on it.
package lora

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/edits"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/models/internal/peft"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/nn"
)

// A Config describes a new adapter. The zero value adapts every linear layer at rank 8.
type Config struct {
	// Rank is the inner size of each update, peft's r. 0 means 8.
	Rank int
	// Alpha scales each update by Alpha / Rank. 0 means Rank.
	Alpha float64
	// RankStabilized makes that Alpha / sqrt(Rank), as peft's use_rslora does.
	RankStabilized bool
	// Dropout is the share of an update's inputs that is dropped in training mode.
	Dropout float64
	// Targets chooses the layers as peft's target_modules does: each is the name of a layer in
	// transformers, or its last parts, such as "q_proj". None means all but the model's head.
	Targets []string
	// AlsoTrain names modules in the same way, whose own weights are trained and saved with the
	// adapter, as peft's modules_to_save does. A head from package models always is.
	AlsoTrain []string
	// Seed seeds the starting values and the dropout.
	Seed uint64
}

// An Adapter is the part of a model that LoRA trains. Give it to [nn.Parameters], and to a checkpoint
// as its Model. [nn.Train] and [nn.Eval] turn its dropout on and off.
//
// A model must not be running while an adapter is added to it, trained or removed.
type Adapter struct {
	trained
	state `nn:"-"`
}

// trained has the updates and the whole tensors, by their names in the model.
type trained map[string]any

type state struct {
	model    *model
	settings peft.Settings
	updates  map[string]*nn.LowRank // by layer
	whole    []string               // weights that are saved as they are
}

var (
	core      = ebb.Internal(op.Key{})
	errClosed = fmt.Errorf("the adapter is nil, or has been merged or closed: %w", ebb.ErrClosed)
)

// New adds an adapter to a model, in training mode, and freezes the model's other weights. The model
// computes the same as before until the adapter is trained. The adapter's tensors belong to s.
//
// The model is one that a built-in package has loaded, or any block that has [nn.Linear] layers.
func New(s ebb.Scope, model any, c Config) (*Adapter, error) {
	a, err := newAdapter(s, model, c)
	if err != nil {
		return nil, fmt.Errorf("lora: %w", err)
	}
	return a, nil
}

func newAdapter(s ebb.Scope, block any, c Config) (*Adapter, error) {
	c.Rank = cmp.Or(c.Rank, 8)
	c.Alpha = cmp.Or(c.Alpha, float64(c.Rank))
	switch {
	case c.Rank < 1 || c.Rank > peft.MaxRank:
		return nil, fmt.Errorf("the rank is %d, and must be from 1 to %d", c.Rank, peft.MaxRank)
	case !(c.Alpha > 0) || math.IsInf(c.Alpha, 0):
		return nil, fmt.Errorf("alpha is %v, and must be a positive number", c.Alpha)
	case !(c.Dropout >= 0 && c.Dropout < 1):
		return nil, fmt.Errorf("the dropout is %v, and must be at least 0 and below 1", c.Dropout)
	}
	m, err := unadapted(block)
	if err != nil {
		return nil, err
	}
	st := m.stateFor(&peft.Settings{Bias: "none", RankStabilized: c.RankStabilized})
	if st.settings.Saved, st.whole, err = m.chooseWhole(c.AlsoTrain); err != nil {
		return nil, err
	}
	names, err := m.chooseLayers(c.Targets, st.settings.Saved)
	if err != nil {
		return nil, err
	}
	random := ebb.NewGenerator(c.Seed)
	err = s.Do(func(s ebb.Scope) error {
		for _, name := range names {
			in, out := pretrained.Size(m.layers[name])
			if in == 0 {
				return fmt.Errorf("the layer %q has no weight; has the model been closed?", name)
			}
			bound := 1 / math.Sqrt(float64(in)) // as in peft
			r := &nn.LowRank{
				A: s.Uniform(random, ebb.Float32, -bound, bound, c.Rank, in), B: s.Zeros(ebb.Float32, out, c.Rank),
				Scale: peft.Scale(c.Alpha, c.Rank, c.RankStabilized),
			}
			if st.updates[name] = r; c.Dropout > 0 {
				r.Dropout = nn.NewDropout(random, c.Dropout)
			}
		}
		return st.keep(s)
	})
	if err != nil {
		return nil, err
	}
	return st.attach(context.Background()), nil
}

// keep moves the updates out of the region that made them, unless any has failed.
func (st *state) keep(s ebb.Scope) error {
	for _, r := range st.updates {
		if err := cmp.Or(r.A.Err(), r.B.Err()); err != nil {
			return err
		}
	}
	for _, r := range st.updates {
		s.Keep(r.A)
		s.Keep(r.B)
	}
	return nil
}

// attach puts the updates on their layers, and leaves only the adapter's tensors wanting gradients.
func (st *state) attach(ctx context.Context) *Adapter {
	st.addNewHead()
	a, m := &Adapter{trained{}, *st}, st.model
	m.Adapter, m.Replaced = new(st.settings), nil
	for _, name := range st.whole {
		m.Replaced = append(m.Replaced, m.Rename(name))
	}
	for name, r := range st.updates {
		a.trained[name+".lora"] = r
	}
	for _, p := range nn.Parameters(st.model.Network) {
		if slices.Contains(st.whole, p.Name) && p.Tensor.DType() != 0 {
			a.trained[p.Name] = p.Tensor
		}
	}
	own := map[ebb.Tensor]bool{}
	for _, p := range nn.Parameters(a) {
		own[p.Tensor.RequireGrad()] = true
	}
	for _, p := range nn.Parameters(st.model.Network) {
		if core.SetFrozen(p.Tensor, !own[p.Tensor]); !own[p.Tensor] && p.Tensor.RequiresGrad() {
			p.Tensor.DropGrad()
		}
	}
	for name, r := range st.updates {
		st.model.layers[name].Adapter = r
	}
	if st.model.Repo != nil {
		st.model.ReadCompanions(ctx)
	}
	edits.Note()
	return a
}

// addNewHead has the adapter hold each module of the head that no file has, or it would be lost.
func (st *state) addNewHead() {
	m := st.model
	for _, module := range m.Head {
		if !slices.ContainsFunc(m.Drawn, func(name string) bool { return pretrained.Within(name, []string{m.RenameModule(module)}) }) {
			continue
		}
		if !slices.ContainsFunc(st.settings.Saved, func(name string) bool { return peft.Names(name, module) }) {
			st.settings.Saved = append(slices.Clip(st.settings.Saved), module)
		}
		for _, p := range nn.Parameters(m.Network) {
			if pretrained.Within(p.Name, []string{module}) && !slices.Contains(st.whole, p.Name) {
				st.whole = append(st.whole, p.Name)
			}
		}
	}
}

func (a *Adapter) open() bool { return a != nil && a.model != nil }

// Layers returns the names of the layers that are adapted, sorted.
func (a *Adapter) Layers() []string {
	if !a.open() {
		return nil
	}
	return slices.Sorted(maps.Keys(a.updates))
}

// Merge adds each update to its layer's weight, and closes the adapter. The model then computes the
// same at the speed that it had without one. It needs Float32 weights: for others, see
// [Adapter.SaveMerged]. If it refuses, the model is unchanged.
func (a *Adapter) Merge(s ebb.Scope) error {
	if !a.open() {
		return fmt.Errorf("lora: %w", errClosed)
	}
	tensors := nn.State(a.model.Network)
	for _, name := range a.Layers() {
		if l := a.model.layers[name]; l.Quantized != nil || a.model.isTied(l.Weight) || tensors[name+".weight"] != l.Weight {
			return fmt.Errorf("lora: the weight of %q is not Float32, is packed or is shared, so it cannot change in place; "+
				"use SaveMerged, or load the model with task.WithWeights(ebb.Float32) and without task.Frozen: %w", name, errors.ErrUnsupported)
		}
	}
	for _, name := range a.Layers() {
		l, r := a.model.layers[name], a.updates[name]
		if err := s.Do(func(s ebb.Scope) error {
			s.Assign(l.Weight, pretrained.Merged(s, l, r))
			return nil
		}); err != nil {
			return fmt.Errorf("lora: merging stopped at %q, and the adapter still has the layers from there on: %w", name, err)
		}
		a.model.Edited = true
		a.remove(name)
	}
	return a.Close()
}

func (a *Adapter) remove(name string) {
	r := a.updates[name]
	if l := a.model.layers[name]; l.Adapter == r {
		l.Adapter = nil
	}
	r.A.Release()
	r.B.Release()
	delete(a.updates, name)
	delete(a.trained, name+".lora")
	edits.Note()
}

// Close takes the updates off the model, and frees them. Weights that were trained in full keep their values.
func (a *Adapter) Close() error {
	if a.open() {
		for _, name := range a.Layers() {
			a.remove(name)
		}
		m := a.model
		for _, p := range nn.Parameters(m.Network) {
			core.SetFrozen(p.Tensor, false)
		}
		m.Edited, m.Adapter, m.Replaced = m.Edited || a.whole != nil, nil, nil
		*a = Adapter{}
	}
	return nil
}
