package nn

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/ebbml/ebb"
)

// Functional returns the tensors of a block's [Parameters], and a function that returns a copy of the
// block with others in their place. That lets [ebb.Scope.Gradients] differentiate by a block's parameters.
//
// The block itself never changes. A copy shares its buffers and generators, so a [BatchNorm] in training
// still updates its statistics. If the weights differ in number or shape, the copy's Forward fails.
func Functional[B any](block B) (weights []ebb.Tensor, with func(weights []ebb.Tensor) B) {
	parameters := Parameters(block)
	for _, p := range parameters {
		weights = append(weights, p.Tensor)
	}
	return weights, func(weights []ebb.Tensor) B {
		c := copier{newContents(), map[ebb.Tensor]ebb.Tensor{}, map[reference]reflect.Value{}}
		if err := checkWeights(parameters, weights); err != nil {
			weights = slices.Repeat([]ebb.Tensor{ebb.Scope{}.Fail("nn.Functional", err)}, len(parameters))
		}
		for i, p := range parameters {
			c.replacements[p.Tensor] = weights[i]
		}
		copied := block
		c.replaceIn(reflect.ValueOf(&copied).Elem())
		return copied
	}
}

func checkWeights(parameters []Parameter, weights []ebb.Tensor) error {
	if len(weights) != len(parameters) {
		return fmt.Errorf("%w: there are %d weights for %d parameters", ebb.ErrShape, len(weights), len(parameters))
	}
	for i, p := range parameters {
		if w := weights[i]; w.DType() == 0 {
			return fmt.Errorf("the weight for %q: %w", p.Name, w.Err())
		} else if !slices.Equal(w.Shape(), p.Tensor.Shape()) {
			return fmt.Errorf("%w: the weight for %q is %s, but the block has %s", ebb.ErrShape, p.Name, describe(w), describe(p.Tensor))
		}
	}
	return nil
}

// A copier copies those parts of a block that lead to a tensor that it replaces, and shares the rest.
type copier struct {
	types        *contents
	replacements map[ebb.Tensor]ebb.Tensor
	copies       map[reference]reflect.Value // of pointers and maps, so that shared parts stay shared
}

// replaceIn changes v, which is settable, and nothing that v refers to. It reports whether it did.
func (c copier) replaceIn(v reflect.Value) (changed bool) {
	// A generator may be in use on another goroutine.
	if !c.types.typeMayHold(v.Type()) || v.Type() == reflect.PointerTo(generatorType) || v.IsZero() {
		return false
	}
	switch v.Kind() {
	case reflect.Struct:
		if t, ok := v.Addr().Interface().(*ebb.Tensor); ok {
			other, found := c.replacements[*t]
			if found {
				*t = other
			}
			return found
		}
		eachField(v, func(field reflect.Value, _, _ string) { changed = c.replaceIn(field) || changed })
	case reflect.Array:
		changed = c.replaceInEach(v)
	case reflect.Slice:
		copied := reflect.AppendSlice(reflect.Zero(v.Type()), v)
		if changed = c.replaceInEach(copied); changed {
			v.Set(copied)
		}
	case reflect.Interface:
		copied := pointerToCopy(v.Elem()).Elem()
		if changed = c.replaceIn(copied); changed {
			v.Set(copied)
		}
	default:
		copied := c.copyOf(v)
		if changed = copied.Pointer() != v.Pointer(); changed {
			v.Set(copied)
		}
	}
	return changed
}

func (c copier) replaceInEach(list reflect.Value) (changed bool) {
	for i := range list.Len() {
		changed = c.replaceIn(list.Index(i)) || changed
	}
	return changed
}

// copyOf returns a pointer or a map itself, if it leads to nothing that is replaced.
func (c copier) copyOf(v reflect.Value) reflect.Value {
	ref, changed := reference{v.Pointer(), v.Type()}, false
	if copied, ok := c.copies[ref]; ok {
		return copied
	}
	if v.Kind() == reflect.Pointer {
		c.copies[ref] = pointerToCopy(v.Elem())
		changed = c.replaceIn(c.copies[ref].Elem())
	} else {
		c.copies[ref] = reflect.MakeMap(v.Type())
		for key, value := range v.Seq2() {
			value = pointerToCopy(value).Elem()
			changed = c.replaceIn(value) || changed
			c.copies[ref].SetMapIndex(key, value)
		}
	}
	if !changed {
		c.copies[ref] = pointerToCopy(v).Elem()
	}
	return c.copies[ref]
}
