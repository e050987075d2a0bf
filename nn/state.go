package nn

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/internal/edits"
	"github.com/ebbml/ebb/internal/files/checkpointfile"
	"github.com/ebbml/ebb/safetensors"
)

// differencesShown keeps the error for a wholly different model readable.
const differencesShown = 12

// A Parameter is a tensor of a block, with its name.
type Parameter struct {
	Name   string
	Tensor ebb.Tensor
}

// Parameters lists the float tensors of a block that training changes, in the order
// of its fields. A tensor that appears twice, such as a tied weight, is listed once.
//
// It looks through fields, exported or not, and through pointers, interfaces, slices
// and maps. A name is the path to the tensor with fields in snake case, such as
// "layers.0.self_attn.in_proj_weight". An embedded field adds nothing to the path.
// A field's tag changes that:
//
//	Norm   *nn.LayerNorm `nn:"ln_1"`    // another name
//	Counts ebb.Tensor    `nn:",buffer"` // saved, but not trained
//	Cache  ebb.Tensor    `nn:"-"`       // left out
//	Inner  *nn.Linear    `nn:",inline"` // adds no name to the path
func Parameters(block any) []Parameter {
	var parameters []Parameter
	for _, f := range contentsOf(block).tensors {
		// A failed tensor stays in, so that its error reaches whoever uses the list.
		if d := f.Tensor.DType(); !f.buffer && !f.tied && (d.IsFloat() || d == 0) {
			parameters = append(parameters, f.Parameter)
		}
	}
	return parameters
}

// Generators returns the sources of random numbers in a block, such as those of
// [Dropout], named as [Parameters] describes.
func Generators(block any) map[string]*ebb.Generator { return contentsOf(block).generators }

// Find yields each struct of type T in a block, such as each [Linear], with the name that
// [Parameters] describes. One that appears twice is yielded under both names.
func Find[T any](block any) iter.Seq2[string, *T] {
	return func(yield func(string, *T) bool) {
		c, wanted := newContents(), true
		c.mayHold[reflect.TypeFor[T]()] = true
		c.see = func(name string, pointer any) {
			if found, ok := pointer.(*T); ok && wanted {
				wanted = yield(name, found)
			}
		}
		c.visit(reflect.ValueOf(block), "", false)
	}
}

// State returns a block's parameters and buffers by name, as PyTorch's state_dict
// does. The handles are the block's own. A tied tensor has only its first name, and a
// name that two tensors claim has a failed tensor.
func State(block any) map[string]ebb.Tensor {
	state := map[string]ebb.Tensor{}
	for _, f := range contentsOf(block).tensors {
		if !f.tied {
			state[f.Name] = f.Tensor
		}
	}
	return state
}

// SetState copies values into a block's parameters and buffers, converting between
// float types. If a name is missing or left over, or a shape or type differs, the
// error lists them and the block is unchanged. A tied tensor needs only one name, and
// must have the same values under each that it is given.
//
// The block is on the device of s. The values may all be on another, and then move one at a time.
func SetState(s ebb.Scope, block any, state map[string]ebb.Tensor) error {
	targets := contentsOf(block).tensors
	defer edits.Note()
	return s.Do(func(s ebb.Scope) error {
		sources, err := match(s, targets, state)
		if err != nil {
			return err
		}
		var dsts []ebb.Tensor
		for _, f := range targets {
			if !f.tied {
				dsts = append(dsts, f.Tensor)
			}
		}
		if !slices.ContainsFunc(dsts, func(dst ebb.Tensor) bool {
			return dst.Device() != s.Device() || sources[dst].Tensor.Device() == s.Device()
		}) {
			return transferState(s, dsts, sources)
		}
		// All at once, since the state may hold the block's own tensors under other names.
		s.IntoAll(dsts, func(s ebb.Scope) []ebb.Tensor {
			values := make([]ebb.Tensor, len(dsts))
			for i, dst := range dsts {
				values[i] = s.Cast(s.StopGradient(sources[dst].Tensor), dst.DType())
			}
			return values
		})
		return nil
	})
}

// transferState needs room for only one value. It starts with the one that needs the most, so that
// a lack of room changes nothing.
func transferState(s ebb.Scope, dsts []ebb.Tensor, sources map[ebb.Tensor]Parameter) (err error) {
	room := func(dst ebb.Tensor) int {
		if from := sources[dst].Tensor.DType(); from != dst.DType() {
			return dst.Len() * (from.Size() + dst.DType().Size())
		}
		return dst.Len() * dst.DType().Size()
	}
	slices.SortStableFunc(dsts, func(a, b ebb.Tensor) int { return cmp.Compare(room(b), room(a)) })
	for i := 0; err == nil && i < len(dsts); i++ {
		err = s.Do(func(s ebb.Scope) error {
			s.Assign(dsts[i], s.Cast(s.Transfer(s.StopGradient(sources[dsts[i]].Tensor)), dsts[i].DType()))
			return nil
		})
	}
	return err
}

// match pairs each target with its new value.
func match(s ebb.Scope, targets []found, state map[string]ebb.Tensor) (map[ebb.Tensor]Parameter, error) {
	sources, unused := map[ebb.Tensor]Parameter{}, maps.Clone(state)
	var differences []string
	for _, f := range targets {
		src, ok := state[f.Name]
		delete(unused, f.Name)
		if err := f.Tensor.Err(); err != nil {
			return nil, fmt.Errorf("the block's %q: %w", f.Name, err)
		}
		if !ok {
			continue
		}
		if err := src.Err(); err != nil {
			return nil, fmt.Errorf("the new %q: %w", f.Name, err)
		}
		from, to := src.DType(), f.Tensor.DType()
		if !slices.Equal(src.Shape(), f.Tensor.Shape()) || from != to && (!from.IsFloat() || !to.IsFloat()) {
			differences = append(differences, fmt.Sprintf("%q is %s, but the block has %s", f.Name, describe(src), describe(f.Tensor)))
		}
		if first, tied := sources[f.Tensor]; !tied {
			sources[f.Tensor] = Parameter{f.Name, src}
		} else if differences == nil && first.Tensor != src && differ(s, first.Tensor, src) {
			differences = append(differences, fmt.Sprintf("%q and %q differ, but are one tensor in the block", first.Name, f.Name))
		}
	}
	for _, f := range targets {
		if _, ok := sources[f.Tensor]; !ok && !f.tied {
			differences = append(differences, fmt.Sprintf("%q, %s, is missing", f.Name, describe(f.Tensor)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		differences = append(differences, fmt.Sprintf("%q, %s, is not in the block", name, describe(unused[name])))
	}
	if more := len(differences) - differencesShown; more > 0 {
		differences = append(differences[:differencesShown], fmt.Sprintf("and %d more", more))
	}
	if differences != nil {
		return nil, fmt.Errorf("%w: the tensors do not fit the block: %s", ebb.ErrShape, strings.Join(differences, "; "))
	}
	return sources, nil
}

// differ reports whether two tensors of one shape do. If it fails, s records that.
func differ(s ebb.Scope, a, b ebb.Tensor) bool {
	same, _ := ebb.Item[bool](s.Tidy(func(s ebb.Scope) ebb.Tensor {
		a, b := s.Transfer(s.StopGradient(a)), s.Transfer(s.StopGradient(b))
		return s.All(s.Or(s.Equal(a, s.Cast(b, a.DType())), s.And(s.IsNaN(a), s.IsNaN(b))))
	}))
	return !same
}

func describe(t ebb.Tensor) string { return fmt.Sprintf("%v%v", t.DType(), t.Shape()) }

// Save writes a block's [State] to a safetensors file, atomically.
func Save(path string, block any) error {
	state := State(block)
	if len(state) == 0 {
		return errors.New("nn: the block has no tensors to save")
	}
	return safetensors.Save(path, state)
}

// Load is [SetState] from a safetensors file. From a training checkpoint, it takes
// only the weights.
func Load(s ebb.Scope, path string, block any) error {
	return s.Do(func(s ebb.Scope) error {
		// A GPU may have no room for the file beside the block.
		return device.OnHost(s, func(host ebb.Scope) error { return load(s, host, path, block) })
	})
}

func load(s, host ebb.Scope, path string, block any) error {
	state, metadata, err := safetensors.LoadWithMetadata(host, path)
	if err != nil {
		return err
	}
	isCheckpoint, err := checkpointfile.Check(metadata)
	if isCheckpoint {
		checkpointfile.DropOptimizer(state)
	}
	if err == nil {
		err = SetState(s, block, state)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
