package lora

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/models/internal/peft"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/nn"
)

// Save writes adapter_config.json and adapter_model.safetensors into a folder, which it makes if need
// be. For a classifier it adds a config.json with the labels. It replaces each file atomically.
//
// The folder names the base model: by its name and commit on the hub, or by its absolute path.
func (a *Adapter) Save(ctx context.Context, dir string) error {
	if err := a.save(ctx, dir); err != nil {
		return fmt.Errorf("lora: saving the adapter: %w", err)
	}
	return nil
}

// SaveMerged writes the whole model, with each update added to its layer's weight, as a folder that
// ebb and transformers load with no adapter. The weights are Float32, however they are held, and are
// computed one at a time. The model and the adapter do not change.
func (a *Adapter) SaveMerged(ctx context.Context, dir string) (err error) {
	switch {
	case !a.open():
		err = errClosed
	case a.model.Repo == nil:
		err = fmt.Errorf("it is not a built-in model, so call Merge and then nn.Save: %w", errors.ErrUnsupported)
	default:
		err = a.model.Save(ctx, dir)
	}
	if err != nil {
		return fmt.Errorf("lora: saving the merged model: %w", err)
	}
	return nil
}

func (a *Adapter) save(ctx context.Context, dir string) error {
	switch {
	case !a.open():
		return errClosed
	case ctx == nil:
		return errors.New("the context is nil")
	case !pretrained.Has(dir, peft.ConfigName) && (pretrained.Has(dir, "model.safetensors") || pretrained.Has(dir, "model.safetensors.index.json")):
		return fmt.Errorf("%s holds a model, which would from then on load with the adapter; choose another folder", dir)
	}
	weights, err := a.weights()
	if err != nil {
		return err
	}
	settings, err := a.config(ctx)
	if err != nil {
		return err
	}
	if err := pretrained.MakeFolder(ctx, dir); err != nil {
		return err
	}
	if err := weights.Save(ctx, a.device(), filepath.Join(dir, peft.WeightsName)); err != nil {
		return err
	}
	m := a.model
	// A file that is there already would take the place of the base model's, and the adapter that this
	// one was loaded from may have had its own.
	needed := func(name string) bool {
		if m.Repo != m.Base {
			if _, err := m.Repo.File(ctx, name); err == nil {
				return true
			}
		}
		return pretrained.Has(dir, name)
	}
	if m.Repo != nil && (m.Head != nil || needed("config.json")) {
		if err := pretrained.WriteJSON(filepath.Join(dir, "config.json"), m.SavedConfig()); err != nil {
			return err
		}
	}
	if err := pretrained.WriteJSON(filepath.Join(dir, peft.ConfigName), settings); err != nil {
		return err
	}
	if slices.ContainsFunc(m.Companions, needed) {
		return m.CopyCompanions(ctx, dir)
	}
	return nil
}

func (a *Adapter) device() ebb.Device {
	for _, r := range a.updates {
		if d := r.A.Device(); d != nil {
			return d
		}
	}
	return ebb.CPU() // where saving finds that they are released
}

func (a *Adapter) weights() (pretrained.Weights, error) {
	m, saved := a.model, pretrained.Weights{}
	for name, r := range a.updates {
		saved[peft.Prefix+name+".lora_A.weight"] = pretrained.Held(r.A)
		saved[peft.Prefix+name+".lora_B.weight"] = pretrained.Weight{
			Shape: r.B.Shape(), Compute: func(s ebb.Scope) ebb.Tensor { return m.Published(s, m.layers[name], r.B) },
		}
	}
	if a.whole == nil {
		return saved, nil
	}
	all, err := m.Weights(false)
	if err != nil {
		return nil, err
	}
	for _, name := range a.whole {
		w, ok := all[name]
		if !ok {
			return nil, fmt.Errorf("%q is not a weight that transformers has, so only SaveMerged can save it: %w", name, errors.ErrUnsupported)
		}
		if dot := strings.LastIndex(name, "."); dot > 0 && a.updates[name[:dot]] != nil {
			name = name[:dot] + ".base_layer" + name[dot:]
		}
		saved[peft.Prefix+name] = w
	}
	return saved, nil
}

// tasks has peft's task_type for the ends of the names of classes. It has none for images.
var tasks = map[string]string{"ForCausalLM": "CAUSAL_LM", "LMHeadModel": "CAUSAL_LM", "ForSequenceClassification": "SEQ_CLS"}

// config has only the keys that differ from peft's defaults or that readers look for, so that
// older releases load it too.
func (a *Adapter) config(ctx context.Context) (map[string]any, error) {
	m, layers := a.model, a.Layers()
	alpha := func(r *nn.LowRank) float64 {
		return math.Round(r.Scale/peft.Scale(1, r.A.Dim(0), a.settings.RankStabilized)*1e12) / 1e12
	}
	first := a.updates[layers[0]]
	ranks, alphas, dropout := map[string]int{}, map[string]float64{}, 0.0
	for name, r := range a.updates {
		if r.A.Dim(0) != first.A.Dim(0) {
			ranks["^"+regexp.QuoteMeta(name)] = r.A.Dim(0)
		}
		if alpha(r) != alpha(first) {
			alphas["^"+regexp.QuoteMeta(name)] = alpha(r)
		}
	}
	if first.Dropout != nil {
		dropout = first.Dropout.P
	}
	settings := map[string]any{
		"peft_type": "LORA", "inference_mode": true, "r": first.A.Dim(0), "lora_alpha": alpha(first), "lora_dropout": dropout,
		"use_rslora": a.settings.RankStabilized, "rank_pattern": ranks, "alpha_pattern": alphas, "target_modules": layers,
		"modules_to_save": a.settings.Saved, "bias": a.settings.Bias, "fan_in_fan_out": m.layers[layers[0]].Transposed,
	}
	if m.Repo == nil {
		return settings, nil
	}
	base, commit, err := m.Base.Source(ctx)
	if m.Edited {
		base, commit = "", "" // the adapter would give other results on that model
	}
	if settings["base_model_name_or_path"] = base; commit != "" {
		settings["revision"] = commit
	}
	if task, ok := tasks[m.Suffix]; ok {
		settings["task_type"] = task
	} else {
		settings["auto_mapping"] = map[string]string{"base_model_class": m.Class(), "parent_library": "transformers"}
	}
	return settings, err
}
