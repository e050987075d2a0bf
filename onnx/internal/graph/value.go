package graph

import (
	"fmt"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/internal/files/onnxfile"
)

// MaxHost is the most elements that a value has in Go. Shapes, axes and the like are far shorter.
const MaxHost = 64

// A Kind is what sort of thing a [Value] is.
type Kind uint8

// The kinds. An optional that holds something is just that thing.
const (
	Tensor   Kind = iota
	Sequence      // of Items
	Map           // from Items[0] to Items[1], which are vectors
	Maps          // a sequence of maps with the same keys: Items[0], and a row of Items[1] for each
	None          // an empty optional
)

func (k Kind) String() string {
	return [...]string{"a tensor", "a sequence", "a map", "a sequence of maps", "an empty optional"}[k]
}

// A Value is what flows along an edge. Its contents never change.
//
// A small integer or bool tensor may be known in Go, so that shapes are worked out without
// running any operation. It gets an ebb tensor only when an operator asks for one.
type Value struct {
	Kind  Kind
	Type  Type
	Items []*Value

	tensor ebb.Tensor
	isHost bool
	shape  []int
	ints   []int64
	floats []float64 // of a small constant

	// prefix is the sequence that this one is an item longer than, and which holds the other items.
	prefix *Value
	// isPrefix says that a longer sequence uses the room after Items.
	isPrefix bool

	// refs counts the edges and the other values that hold it. All runs share a constant, so its
	// count changes only while the model loads.
	refs       int
	isConstant bool
}

// Host returns an integer or bool tensor that is known in Go. It keeps both slices.
func Host(t Type, elements []int64, shape ...int) *Value {
	return &Value{Type: t, isHost: true, ints: elements, shape: shape}
}

// Container returns a value of any kind but Tensor. t is the type of a sequence's elements.
func Container(kind Kind, t Type, items ...*Value) *Value {
	return &Value{Kind: kind, Type: t, Items: items}
}

// Append returns a sequence with one more item. A loop that appends to its last result takes
// constant time for each.
func (v *Value) Append(item *Value) *Value {
	if v.isConstant || v.isPrefix {
		return Container(Sequence, item.Type, append(slices.Clip(v.Items), item)...)
	}
	v.isPrefix = true
	return &Value{Kind: Sequence, Type: item.Type, Items: append(v.Items, item), prefix: v}
}

// ownItems returns the items that v itself has a reference to.
func (v *Value) ownItems() []*Value {
	if v.prefix != nil {
		return v.Items[len(v.prefix.Items):]
	}
	return v.Items
}

// Known returns the elements of an integer or bool tensor, if they are known in Go. v may be nil.
// The caller must not change them.
func (v *Value) Known() (elements []int64, ok bool) {
	if v == nil || !v.isHost {
		return nil, false
	}
	return v.ints, true
}

// Scalar returns the only element of a small constant, if v is one. v may be nil.
func (v *Value) Scalar() (x float64, ok bool) {
	switch {
	case v == nil:
	case len(v.floats) == 1:
		return v.floats[0], true
	case len(v.ints) == 1 && v.Type != onnxfile.Uint64:
		return float64(v.ints[0]), true
	}
	return 0, false
}

// HasFailed reports whether a tensor has failed or been released, and so has no shape.
func (v *Value) HasFailed() bool { return !v.isHost && v.tensor.DType() == 0 }

// Shape returns that of a tensor. The caller must not change it.
func (v *Value) Shape() []int {
	if v.isHost {
		return v.shape
	}
	return v.tensor.Shape()
}

// Rank returns the number of a tensor's axes.
func (v *Value) Rank() int {
	if v.isHost {
		return len(v.shape)
	}
	return v.tensor.Rank()
}

// Len returns the number of a tensor's elements.
func (v *Value) Len() int {
	if v.isHost {
		return len(v.ints)
	}
	return v.tensor.Len()
}

func (v *Value) String() string {
	if v == nil {
		return "nothing"
	} else if v.Kind != Tensor {
		return v.Kind.String()
	}
	return fmt.Sprint(v.Type, v.Shape())
}

// retain counts a reference from a run, or from the model if loading is set.
func (v *Value) retain(loading bool) {
	if v == nil || v.isConstant && !loading {
		return
	}
	if v.refs++; v.refs == 1 {
		v.prefix.retain(loading)
		for _, item := range v.ownItems() {
			item.retain(loading)
		}
	}
}

func (v *Value) release(loading bool) {
	for ; v != nil && (!v.isConstant || loading); v = v.prefix {
		if v.refs--; v.refs != 0 {
			return
		}
		v.tensor.Release()
		for _, item := range v.ownItems() {
			item.release(loading)
		}
	}
}

// materialize gives a value that is known in Go its tensor.
func (v *Value) materialize(s ebb.Scope) ebb.Tensor {
	if v.isHost && v.tensor == (ebb.Tensor{}) {
		switch dt := Carrier(v.Type); dt {
		case ebb.Int64:
			v.tensor = ebb.FromSlice(s, v.ints, v.shape...)
		default:
			wide := ebb.FromSlice(s, v.ints, v.shape...)
			v.tensor = s.Cast(wide, dt)
			wide.Release()
		}
	}
	return v.tensor
}

// read returns the elements of a tensor as T, which stands for dt.
func read[T int64 | float64](s ebb.Scope, t ebb.Tensor, dt ebb.DType) (list []T, err error) {
	if device.IsGPU(s) { // which has no float64
		err = device.OnHost(s, func(host ebb.Scope) error {
			list, err = read[T](host, host.Transfer(host.StopGradient(t)), dt)
			return err
		})
		return list, err
	}
	if t.DType() != dt {
		t = s.Cast(t, dt)
		defer t.Release()
	} else if !t.IsDense() {
		t = s.Contiguous(t) // as in Read
		defer t.Release()
	}
	return ebb.ToSlice[T](t)
}

// A stringTable numbers strings. That of a run extends that of its model, which no longer changes.
type stringTable struct {
	base      *stringTable
	list      []string
	positions map[string]int64
	// bytes is what the strings take of Go's heap, and checked what that was when the budget last had room for it.
	bytes, checked int
}

const (
	entryBytes     = 64
	maxStringBytes = 1 << 30
)

// afford stops a run whose strings would not fit in its budget. They are kept until the run ends.
func (t *stringTable) afford(s ebb.Scope) {
	if t.bytes > maxStringBytes {
		fail("%w: the strings take more than the limit of 1 GiB", ebb.ErrOutOfMemory)
	} else if t.bytes < 2*t.checked+64<<10 {
		return
	}
	t.checked = t.bytes
	if err := s.Do(func(s ebb.Scope) error { return s.Zeros(ebb.Uint8, t.bytes).Err() }); err != nil {
		fail("the strings take %d bytes: %w", t.bytes, err)
	}
}

func (t *stringTable) first() int64 {
	if t.base == nil {
		return 0
	}
	return int64(len(t.base.list))
}

func (t *stringTable) position(s string) int64 {
	if t.base != nil {
		if at, known := t.base.positions[s]; known {
			return at
		}
	}
	at, known := t.positions[s]
	if !known {
		if t.positions == nil {
			t.positions = map[string]int64{}
		}
		at = t.first() + int64(len(t.list))
		t.positions[s], t.list, t.bytes = at, append(t.list, s), t.bytes+len(s)+entryBytes
	}
	return at
}

func (t *stringTable) at(position int64) string {
	if position < t.first() {
		return t.base.list[position]
	}
	return t.list[position-t.first()]
}

func (t *stringTable) tensor(s ebb.Scope, texts []string, shape []int) ebb.Tensor {
	positions := make([]int64, len(texts))
	for i, text := range texts {
		positions[i] = t.position(text)
	}
	return ebb.FromSlice(s, positions, shape...)
}
