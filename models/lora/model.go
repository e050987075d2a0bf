package lora

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/models/internal/peft"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/nn"
)

// A model is a block that is seen as peft would see it. One of the user's own has an origin with no Repo.
type model struct {
	*pretrained.Origin
	layers map[string]*nn.Linear
}

func inspect(block any) (*model, error) {
	m := &model{layers: map[string]*nn.Linear{}}
	for _, o := range nn.Find[pretrained.Origin](block) {
		if m.Origin != nil && m.Origin != o {
			return nil, errors.New("the block holds several pretrained models; give each an adapter of its own")
		}
		m.Origin = o
	}
	if m.Origin == nil {
		m.Origin = pretrained.New(pretrained.Description{Network: block})
		m.Rename = func(name string) string { return name }
	}
	seen := map[*nn.Linear]bool{}
	for name, l := range nn.Find[nn.Linear](m.Network) {
		if !seen[l] {
			m.layers[name], seen[l] = l, true
		}
	}
	if len(m.layers) == 0 {
		return nil, fmt.Errorf("the model, a %T, has no linear layer", block)
	}
	return m, nil
}

func unadapted(block any) (*model, error) {
	m, err := inspect(block)
	if err != nil {
		return nil, err
	}
	for _, l := range m.layers {
		if l.Adapter != nil {
			return nil, errors.New("the model already has an adapter; get it with lora.Of, to train, merge or close it")
		}
	}
	return m, nil
}

// chooseLayers returns the names of those that the targets stand for, outside the modules that are trained whole.
func (m *model) chooseLayers(targets, whole []string) (chosen []string, err error) {
	free := slices.DeleteFunc(slices.Sorted(maps.Keys(m.layers)), func(name string) bool { return pretrained.Within(name, whole) })
	if len(targets) == 0 || slices.Equal(targets, []string{"all-linear"}) {
		if chosen = slices.DeleteFunc(free, func(name string) bool { return name == "lm_head" }); len(chosen) == 0 {
			return nil, errors.New("the model has no linear layer outside its head; train the head alone, or the whole model")
		}
		return chosen, nil
	}
	for _, target := range targets {
		before := len(chosen)
		for _, name := range free {
			if peft.Names(target, name) || m.Aliases[target] != "" && peft.Names(m.Aliases[target], name) {
				chosen = append(chosen, name)
			}
		}
		if len(chosen) == before {
			return nil, fmt.Errorf("no linear layer that can be adapted is named %.80q; there are %.500s", target, shortNames(free))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(chosen))), nil
}

// shortNames lists the last part of each name, with the one before it if it is a number.
func shortNames(names []string) string {
	var short []string
	for _, name := range names {
		parts := strings.Split(name, ".")
		from := len(parts) - 1
		if from > 0 && strings.Trim(parts[from], "0123456789") == "" {
			from--
		}
		short = append(short, strings.Join(parts[from:], "."))
	}
	if short == nil {
		return "none"
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(short))), ", ")
}

// chooseWhole returns the modules that are trained in full, and the names of their weights.
func (m *model) chooseWhole(names []string) (modules, weights []string, err error) {
	parameters := nn.Parameters(m.Network)
	modules = slices.Clone(m.Head)
	for _, name := range names {
		before := len(modules)
		for _, p := range parameters {
			for i, c := range p.Name {
				if c == '.' && peft.Names(name, p.Name[:i]) {
					modules = append(modules, p.Name[:i])
				}
			}
		}
		if len(modules) == before {
			return nil, nil, fmt.Errorf("AlsoTrain has %.80q, and no module with weights of its own has that name", name)
		}
	}
	modules = slices.Compact(slices.Sorted(slices.Values(modules)))
	// peft cannot wrap a module within one that it has wrapped.
	outer := slices.Clone(modules)
	modules = slices.DeleteFunc(modules, func(name string) bool {
		return slices.ContainsFunc(outer, func(other string) bool { return strings.HasPrefix(name, other+".") })
	})
	for _, p := range parameters {
		if !pretrained.Within(p.Name, modules) {
			continue
		} else if err := p.Tensor.Err(); err != nil {
			return nil, nil, fmt.Errorf("%q cannot be trained in full: %w", p.Name, err)
		} else if m.isTied(p.Tensor) {
			return nil, nil, fmt.Errorf("%q is shared with another layer, and peft would train a copy for one of them: %w", p.Name, errors.ErrUnsupported)
		}
		weights = append(weights, p.Name)
	}
	return modules, weights, nil
}

func (m *model) isTied(weight ebb.Tensor) bool {
	uses := 0
	for _, t := range nn.Find[ebb.Tensor](m.Network) {
		if *t == weight {
			uses++
		}
	}
	return uses > 1
}
