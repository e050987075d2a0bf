package lora

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/models/internal/peft"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/nn"
)

// Load is [New] for an adapter that was saved, by ebb or by peft, and leaves it in evaluation mode.
// It disregards which base model the adapter names, so the model may be another copy of that, such
// as a GGUF file. If the adapter does not fit, the model is unchanged.
//
// If the adapter has a setting that ebb cannot follow, the error matches [errors.ErrUnsupported].
func Load(ctx context.Context, s ebb.Scope, model any, repo *hub.Repo) (*Adapter, error) {
	a, err := load(ctx, s, model, repo)
	if err != nil {
		return nil, fmt.Errorf("lora: %w", err)
	}
	return a, nil
}

func load(ctx context.Context, s ebb.Scope, block any, repo *hub.Repo) (*Adapter, error) {
	m, err := unadapted(block)
	if err != nil {
		return nil, err
	} else if ctx == nil {
		return nil, errors.New("the context is nil")
	}
	f, err := peft.Open(ctx, repo)
	if err != nil {
		return nil, err
	} else if f == nil {
		return nil, fmt.Errorf("the folder has no %s, so it is not an adapter", peft.ConfigName)
	}
	defer f.Close()
	st, layers := m.stateFor(f.Settings), map[string]*nn.Linear{}
	for name, l := range m.layers {
		layers[m.RenameModule(name)] = l
	}
	err = s.DoContext(ctx, func(s ebb.Scope) error {
		updates, err := m.Updates(s, f, layers)
		if err != nil {
			return err
		}
		for name, l := range m.layers {
			if updates[l] != nil {
				st.updates[name] = updates[l]
			}
		}
		if len(st.updates) == 0 {
			return f.Blame(errors.New("the model has none of the layers that it adapts"))
		}
		if st.whole, err = m.replace(s, f); err != nil {
			return f.Blame(err)
		}
		return st.keep(s)
	})
	if err != nil {
		return nil, err
	}
	return st.attach(ctx), nil
}

// replace sets the weights that the adapter has whole, and returns their names in the model.
func (m *model) replace(s ebb.Scope, f *peft.File) ([]string, error) {
	known := map[string]nn.Parameter{}
	for _, p := range nn.Parameters(m.Network) {
		known[m.Rename(p.Name)] = p
	}
	targets, values := map[string]ebb.Tensor{}, map[string]ebb.Tensor{}
	for _, name := range slices.Sorted(maps.Keys(f.Whole)) {
		e, head := f.Whole[name], m.layers["lm_head"]
		switch p, ok := known[m.Rename(name)]; {
		// peft saves the frozen weight of an adapted head too.
		case e.Name == peft.Prefix+"lm_head.base_layer.weight" && head != nil:
		case !ok && pretrained.IsSpare(m.Rename(name)) && name != "lm_head.weight":
		case !ok || m.isTied(p.Tensor) || p.Tensor.DType() == 0:
			return nil, fmt.Errorf("it replaces %.200q, which the model lacks, shares between layers or holds quantized; load the adapter's folder as the model", name)
		default:
			targets[p.Name], values[p.Name] = p.Tensor, f.Read(s, e.Name)
		}
	}
	if len(targets) == 0 {
		return nil, nil
	}
	return slices.Sorted(maps.Keys(targets)), nn.SetState(s, targets, values)
}

func (m *model) stateFor(settings *peft.Settings) state {
	return state{model: m, settings: *cmp.Or(settings, &peft.Settings{Bias: "none"}), updates: map[string]*nn.LowRank{}}
}

// Of returns the adapter that a model has, such as one that was loaded from an adapter's folder. As
// [New] does, it freezes the model's other weights.
func Of(model any) (*Adapter, error) {
	m, err := inspect(model)
	if err != nil {
		return nil, fmt.Errorf("lora: %w", err)
	}
	st := m.stateFor(m.Adapter)
	for name, l := range m.layers {
		if l.Adapter != nil {
			st.updates[name] = l.Adapter
		}
	}
	if len(st.updates) == 0 {
		return nil, errors.New("lora: the model has no adapter; add one with lora.New or lora.Load")
	}
	for _, p := range nn.Parameters(m.Network) {
		// peft saves the frozen weight of an adapted head too.
		if slices.Contains(m.Replaced, m.Rename(p.Name)) && (p.Name != "lm_head.weight" || st.updates["lm_head"] == nil) {
			st.whole = append(st.whole, p.Name)
		}
	}
	return st.attach(context.Background()), nil
}
