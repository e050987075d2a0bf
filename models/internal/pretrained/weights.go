package pretrained

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
)

// A Weight is a Float32 tensor that is computed only as it is written, so that saving a quantized
// or adapted model never holds a second copy of it.
type Weight struct {
	Shape   []int
	Compute func(ebb.Scope) ebb.Tensor
}

// Weights are those of a file, by name.
type Weights map[string]Weight

// Held returns the weight that is a tensor as it stands.
func Held(t ebb.Tensor) Weight {
	return Weight{t.Shape(), func(s ebb.Scope) ebb.Tensor { return s.Cast(t, ebb.Float32) }}
}

func shapeOf(q *nn.Quantized) []int {
	if q.Packed.Panels != (ebb.Tensor{}) {
		return []int{q.Packed.Cols, q.Packed.Rows}
	}
	shape := q.Values.Shape()
	if q.Format != 0 && len(shape) == 2 {
		shape[1] = shape[1] / q.Format.Size() * q.Format.Len()
	}
	return shape
}

// Merged returns a layer's weight with an update added, unless that is nil.
func Merged(s ebb.Scope, l *nn.Linear, r *nn.LowRank) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		w := l.Weight
		if l.Quantized != nil {
			if w = l.Quantized.Dense(s); l.Transposed {
				w = s.Transpose(w)
			}
		}
		switch {
		case r == nil:
			return w
		case l.Transposed:
			return s.Add(s.MatMul(s.Transpose(r.A), s.Transpose(s.Scale(r.B, r.Scale))), w)
		}
		return s.Add(s.MatMul(s.Scale(r.B, r.Scale), r.A), w)
	})
}

// Weights lists the model's as a checkpoint has them. If merge is set, they include the updates of
// adapted layers, and such a layer no longer shares its weight with another.
func (o *Origin) Weights(merge bool) (Weights, error) {
	all, seen := Weights{}, map[*nn.Quantized]bool{}
	for name, t := range nn.State(o.Network) {
		all[name] = Held(t)
	}
	for name, q := range nn.Find[nn.Quantized](o.Network) {
		if all[name] = (Weight{shapeOf(q), q.Dense}); seen[q] {
			delete(all, name)
		}
		seen[q] = true
	}
	for name, l := range nn.Find[nn.Linear](o.Network) {
		update := l.Adapter
		if update != nil {
			maps.DeleteFunc(all, func(other string, _ Weight) bool { return strings.HasPrefix(other, name+".lora.") })
		}
		if !merge {
			update = nil
		}
		if _, own := all[name+".weight"]; !own && update == nil {
			continue
		}
		columns, rows := Size(l)
		if l.Transposed {
			columns, rows = rows, columns
		}
		all[name+".weight"] = Weight{[]int{rows, columns}, func(s ebb.Scope) ebb.Tensor { return o.Published(s, l, Merged(s, l, update)) }}
		if bias, ok := all[name+".bias"]; ok {
			all[name+".bias"] = Weight{bias.Shape, func(s ebb.Scope) ebb.Tensor { return o.Published(s, l, l.Bias) }}
		}
	}
	if o.Restore == nil {
		return all, nil
	}
	return all, o.Restore(all)
}

// Save writes a safetensors file, atomically. It refuses values that are not finite, so that a run
// that has diverged does not replace a good file.
func (w Weights) Save(ctx context.Context, from ebb.Device, path string) error {
	var entries []safetensors.Entry
	for _, name := range slices.Sorted(maps.Keys(w)) {
		entries = append(entries, safetensors.Entry{Name: name, DType: ebb.Float32, Shape: w[name].Shape})
	}
	s := ebb.NewScope(ebb.WithContext(ctx), ebb.WithDevice(from), ebb.WithName("saving"))
	defer s.Close()
	return safetensors.SaveEach(s, path, entries, map[string]string{"format": "pt"}, func(s ebb.Scope, name string) ebb.Tensor {
		t := s.Tidy(w[name].Compute)
		if finite, err := ebb.Item[bool](s.All(s.Not(s.IsNaN(s.Scale(t, 0))))); err == nil && !finite {
			return s.Fail("saving", errors.New("it holds NaN or an infinity, so training has diverged; try a lower learning rate"))
		}
		return t
	})
}
