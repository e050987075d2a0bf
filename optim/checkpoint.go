package optim

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/internal/files/checkpointfile"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
)

// A Checkpoint names all that a training run needs to go on as if it had never stopped.
// Rules and schedules are not saved: they come from the program. To load only the
// weights from a checkpoint's file, use [nn.Load].
type Checkpoint struct {
	// Model is a block, or anything else that [nn.State] can look through, such as a
	// slice of tensors. It holds every parameter of the optimizer.
	Model any
	// Optimizer may be nil.
	Optimizer *Optimizer
	// Generators holds those that are not in the model, such as one that shuffles.
	Generators map[string]*ebb.Generator
	// Data, unless it is nil, is the position in the training data, such as a *data.Loader.
	Data interface {
		encoding.TextMarshaler
		encoding.TextUnmarshaler
	}
	// Metadata is your own, such as the epoch. Load replaces it. The key "format" and
	// those that start with "ebb." are taken.
	Metadata map[string]string
}

// Save writes one safetensors file. A failure or a kill leaves the previous file whole.
func (c *Checkpoint) Save(path string) error {
	if err := c.save(path); err != nil {
		return fmt.Errorf("optim: saving %s: %w", path, err)
	}
	return nil
}

func (c *Checkpoint) save(path string) error {
	tensors, generators, prefixes, err := c.contents()
	if err != nil {
		return err
	}
	metadata := checkpointfile.NewMetadata()
	for key, value := range c.Metadata {
		if checkpointfile.IsReserved(key) {
			return fmt.Errorf("the metadata key %q is taken", key)
		}
		metadata[key] = value
	}
	for key, g := range generators {
		text, err := g.MarshalText()
		if err != nil {
			return err
		}
		metadata[key] = string(text)
	}
	if c.Data != nil {
		text, err := c.Data.MarshalText()
		if err != nil {
			return err
		}
		metadata[checkpointfile.DataKey] = string(text)
	}
	// Borrowed step counts are charged to no budget, so a full one cannot stop a save.
	s := ebb.NewScope()
	defer s.Close()
	if o := c.Optimizer; o != nil {
		metadata[checkpointfile.StepsKey] = strconv.Itoa(o.steps)
		for i := range o.slots {
			o.slots[i].list(s, tensors, prefixes[i], o.slots[i].steps)
		}
	}
	return safetensors.SaveWithMetadata(path, tensors, metadata)
}

// list adds to tensors those that a checkpoint holds for p after a number of steps.
func (p *slot) list(s ebb.Scope, tensors map[string]ebb.Tensor, prefix string, steps int) {
	tensors[prefix+"step"] = s.Transfer(ebb.Borrow(s, []int64{int64(steps)}))
	for k, name := range p.rule.states {
		if steps > 0 {
			tensors[prefix+name] = p.state[k]
		}
	}
}

// contents returns the model's tensors, the generators by their keys in the metadata,
// and what the names of each slot's tensors start with.
func (c *Checkpoint) contents() (tensors map[string]ebb.Tensor, generators map[string]*ebb.Generator, prefixes []string, err error) {
	if c == nil {
		return nil, nil, nil, fmt.Errorf("%w: the checkpoint is nil", fs.ErrInvalid)
	}
	if tensors = nn.State(c.Model); len(tensors) == 0 {
		return nil, nil, nil, errors.New("the model has no tensors")
	}
	names := map[ebb.Tensor]string{}
	for name, t := range tensors {
		if err := t.Err(); err != nil {
			return nil, nil, nil, fmt.Errorf("the model's %q: %w", name, err)
		}
		if names[t] = name; strings.HasPrefix(name, checkpointfile.OptimizerPrefix) {
			return nil, nil, nil, fmt.Errorf("the model has %q, but names that start with %q are taken", name, checkpointfile.OptimizerPrefix)
		}
	}
	generators = map[string]*ebb.Generator{}
	for name, g := range nn.Generators(c.Model) {
		generators[checkpointfile.ModelRandomKey+name] = g
	}
	for name, g := range c.Generators {
		if generators[checkpointfile.OthersRandomKey+name] = g; g == nil {
			return nil, nil, nil, fmt.Errorf("the generator %q is nil", name)
		}
	}
	for _, p := range c.Optimizer.orEmpty().slots {
		name, ok := names[p.Tensor]
		if !ok {
			return nil, nil, nil, fmt.Errorf("the optimizer's parameter %q is not in the model, so its values would be lost", p.Name)
		}
		prefixes = append(prefixes, checkpointfile.OptimizerPrefix+name+"/")
	}
	return tensors, generators, prefixes, nil
}

// Load restores what c names from a file that Save wrote. If the file does not fit,
// the error lists the names and shapes that differ, and nothing is changed. If there is
// no file, the error matches [io/fs.ErrNotExist].
func (c *Checkpoint) Load(s ebb.Scope, path string) error {
	if err := s.Do(func(s ebb.Scope) error {
		// A GPU may have no room for the file beside the model and the optimizer.
		return device.OnHost(s, func(host ebb.Scope) error { return c.load(s, host, path) })
	}); err != nil {
		return fmt.Errorf("optim: loading %s: %w", path, err)
	}
	return nil
}

func (c *Checkpoint) load(s, host ebb.Scope, path string) error {
	_, generators, prefixes, err := c.contents()
	if err != nil {
		return err
	}
	saved, metadata, err := safetensors.LoadWithMetadata(host, path)
	if err != nil {
		return err
	}
	if ok, err := checkpointfile.Check(metadata); !ok || err != nil {
		return cmp.Or(err, errors.New("the file is not a training checkpoint; for weights alone, use nn.Load"))
	}
	for _, key := range slices.Sorted(maps.Keys(generators)) {
		text, ok := metadata[key]
		if !ok {
			return fmt.Errorf("the file lacks the generator %q", key)
		}
		if err := new(ebb.Generator).UnmarshalText([]byte(text)); err != nil {
			return fmt.Errorf("the generator %q: %w", key, err)
		}
	}
	moveBack, err := c.moveData(metadata)
	if err != nil {
		return err
	}
	if c.Optimizer == nil {
		checkpointfile.DropOptimizer(saved)
		err = nn.SetState(s, c.Model, saved)
	} else {
		err = c.restore(s, saved, metadata[checkpointfile.StepsKey], prefixes)
	}
	if err != nil {
		return errors.Join(err, moveBack())
	}
	for key, g := range generators {
		_ = g.UnmarshalText([]byte(metadata[key])) // checked above
	}
	maps.DeleteFunc(metadata, func(key, _ string) bool { return checkpointfile.IsReserved(key) })
	c.Metadata = metadata
	return nil
}

// moveData restores the position in the data, and returns a function that undoes that.
func (c *Checkpoint) moveData(metadata map[string]string) (moveBack func() error, err error) {
	if c.Data == nil {
		return func() error { return nil }, nil
	}
	saved, ok := metadata[checkpointfile.DataKey]
	if !ok {
		return nil, errors.New("the file was saved without a position in the data; load it with no Data, to start the data again")
	}
	before, err := c.Data.MarshalText()
	if err != nil {
		// A data file that is missing must not pass for a checkpoint that is.
		return nil, errors.New(err.Error())
	}
	return func() error { return c.Data.UnmarshalText(before) }, c.Data.UnmarshalText([]byte(saved))
}

// As embedded fields, these add nothing to the names of their tensors.
type (
	modelPart     any
	optimizerPart map[string]ebb.Tensor
)

// restore sets the model and the optimizer as one block, so that both change or neither.
func (c *Checkpoint) restore(s ebb.Scope, saved map[string]ebb.Tensor, position string, prefixes []string) error {
	o := c.Optimizer
	if position == "" {
		return errors.New("the file was saved without an optimizer")
	}
	steps, err := strconv.Atoi(position)
	if err != nil || steps < 0 {
		return fmt.Errorf("%.50q is not a number of steps", position)
	}
	counts := map[string]int{}
	for i, p := range o.slots {
		// A count that is missing or malformed reads as 0, and SetState reports it.
		count, _ := ebb.Item[int](saved[prefixes[i]+"step"])
		if counts[p.Name] = count; count < 0 || count > steps {
			return fmt.Errorf("%q is %d, in a run of %d steps", prefixes[i]+"step", count, steps)
		}
	}
	before := slices.Clone(o.slots)
	if err := o.allocate(func(p *slot) bool { return counts[p.Name] > 0 }); err != nil {
		return err
	}
	state := optimizerPart{}
	for i := range o.slots {
		o.slots[i].list(s, state, prefixes[i], counts[o.slots[i].Name])
	}
	err = nn.SetState(s, struct {
		modelPart
		optimizerPart
	}{c.Model, state}, saved)
	for i := range o.slots {
		p := &o.slots[i]
		if err == nil {
			p.steps = counts[p.Name]
		}
		if err == nil && p.steps == 0 || err != nil && before[i].state[0] == none {
			p.dropState()
		}
	}
	if err == nil {
		o.steps = steps
	}
	return err
}

func (p *slot) dropState() {
	for k, t := range p.state {
		t.Release()
		p.state[k] = none
	}
}
