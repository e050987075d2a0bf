package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// Strings is a tensor of strings, in row-major order.
type Strings struct {
	Values []string
	Shape  []int
}

// toValue converts an input, and checks it against its declared type, which may be nil.
func toValue(c *graph.Call, name string, declared *onnxfile.ValueType, x any) *graph.Value {
	if declared != nil && declared.Kind == onnxfile.OptionalKind {
		if x == nil || x == any(ebb.Tensor{}) {
			return graph.Container(graph.None, 0)
		}
		declared = declared.Item
	}
	var v *graph.Value
	switch x := x.(type) {
	case ebb.Tensor:
		v = tensorValue(c, name, declared, x)
	case string:
		v = stringsValue(c, declared, []string{x})
	case []string:
		v = stringsValue(c, declared, x)
	case Strings:
		v = c.NewStrings(x.Values, x.Shape...)
	case []any:
		v = sequenceValue(c, name, declared, x)
	case []ebb.Tensor:
		v = sequenceValue(c, name, declared, x)
	default:
		if v = cmp.Or(mapValue[string](c, x), mapValue[int64](c, x)); v == nil {
			c.Stop(ebb.ErrDType, "its input %q is %v, and is given a %T", name, declared, x)
		}
	}
	if kind := mismatch(declared, v); kind != nil {
		c.Stop(kind, "its input %q is %v, and is given %v", name, declared, v)
	}
	return v
}

// mismatch returns the kind of error, if a value is not as declared.
func mismatch(declared *onnxfile.ValueType, v *graph.Value) error {
	kinds := [graph.None + 1]onnxfile.Kind{graph.Tensor: onnxfile.TensorKind, graph.Sequence: onnxfile.SequenceKind, graph.Map: onnxfile.MapKind}
	switch {
	case declared == nil:
		return nil
	case declared.Kind != kinds[v.Kind], v.Kind != graph.Sequence && declared.Element != 0 && declared.Element != v.Type,
		v.Kind == graph.Map && declared.Item != nil && declared.Item.Element != v.Items[1].Type:
		return ebb.ErrDType
	case v.Kind == graph.Tensor && declared.Shape != nil &&
		!slices.EqualFunc(declared.Shape, v.Shape(), func(want, got int) bool { return want < 0 || want == got }):
		return ebb.ErrShape
	}
	return nil
}

func tensorValue(c *graph.Call, name string, declared *onnxfile.ValueType, t ebb.Tensor) *graph.Value {
	element := graph.TypeOf(t.DType())
	if declared == nil || declared.Element == element || declared.Element == onnxfile.String || graph.Carrier(declared.Element) != t.DType() {
		return c.NewValue(element, t)
	}
	if element = declared.Element; graph.IsInteger(element) && element != onnxfile.Uint64 {
		low, high := graph.Range(element)
		if graph.Read[bool](c, c.Any(c.NotEqual(t, c.Clamp(t, low, high))))[0] {
			c.Stop(ebb.ErrIndex, "its input %q has a value that %v cannot hold", name, element)
		}
	}
	return c.NewValue(element, t)
}

// stringsValue gives a list of strings the declared axes, as scikit-learn's are often [?, 1].
func stringsValue(c *graph.Call, declared *onnxfile.ValueType, texts []string) *graph.Value {
	shape := []int{len(texts)}
	if declared != nil && declared.Shape != nil && !slices.Contains(declared.Shape[min(1, len(declared.Shape)):], -1) {
		width := 1
		for _, size := range declared.Shape[min(1, len(declared.Shape)):] {
			width *= size
		}
		if len(declared.Shape) == 0 && len(texts) == 1 {
			shape = nil
		} else if len(declared.Shape) > 0 && width > 0 && len(texts)%width == 0 {
			shape = append([]int{len(texts) / width}, declared.Shape[1:]...)
		}
	}
	return c.NewStrings(texts, shape...)
}

func sequenceValue[T any](c *graph.Call, name string, declared *onnxfile.ValueType, list []T) *graph.Value {
	v := graph.Container(graph.Sequence, 0)
	var item *onnxfile.ValueType
	if declared != nil && declared.Item != nil {
		// Runtimes do not hold the items to their declared shape, and exporters rely on that.
		item = &onnxfile.ValueType{Kind: declared.Item.Kind, Element: declared.Item.Element, Item: declared.Item.Item}
		v.Type = item.Element
	}
	for i, x := range list {
		if _, isList := any(x).([]any); isList && item == nil {
			c.Stop(ebb.ErrDType, "its input %q is %v, and is given a sequence of sequences", name, declared)
		}
		v.Items = append(v.Items, toValue(c, fmt.Sprintf("%s[%d]", name, i), item, x))
	}
	return v
}

// mapValue returns nil unless x is a map with keys of type K.
func mapValue[K string | int64](c *graph.Call, x any) *graph.Value {
	switch x := x.(type) {
	case map[K]float32:
		return entries(c, x)
	case map[K]float64:
		return entries(c, x)
	case map[K]int64:
		return entries(c, x)
	case map[K]string:
		return entries(c, x)
	}
	return nil
}

func entries[K string | int64, V any](c *graph.Call, m map[K]V) *graph.Value {
	keys, values := slices.Sorted(maps.Keys(m)), make([]V, len(m))
	for i, key := range keys {
		values[i] = m[key]
	}
	first := vector(c, keys)
	return graph.Container(graph.Map, first.Type, first, vector(c, values))
}

func vector(c *graph.Call, list any) *graph.Value {
	var t ebb.Tensor
	switch list := list.(type) {
	case []string:
		return c.NewStrings(list, len(list))
	case []int64:
		t = ebb.FromSlice(c.Scope, list, len(list))
	case []float32:
		t = ebb.FromSlice(c.Scope, list, len(list))
	case []float64:
		t = ebb.FromSlice(c.Scope, list, len(list))
	}
	return c.NewValue(graph.TypeOf(t.DType()), t)
}

// fromValue converts an output, and adds the tensors that it makes to a list.
func fromValue(c *graph.Call, v *graph.Value, tensors *[]ebb.Tensor) any {
	switch {
	case v.Kind == graph.None:
		return nil
	case v.Kind == graph.Sequence:
		list := make([]any, len(v.Items))
		for i, item := range v.Items {
			list[i] = fromValue(c, item, tensors)
		}
		return list
	case v.Kind == graph.Maps && v.Items[0].Type == onnxfile.String:
		return rows(c, c.StringsOf(v.Items[0]), v.Items[1])
	case v.Kind == graph.Maps:
		return rows(c, c.Int64sOf(v.Items[0]), v.Items[1])
	case v.Kind == graph.Map:
		c.Stop(ebb.ErrDType, "an output is a map, which only an input may be")
	case v.Type == onnxfile.String:
		return Strings{c.StringsOf(v), slices.Clone(v.Shape())}
	}
	t := c.Result(v)
	*tensors = append(*tensors, t)
	return t
}

func rows[K comparable](c *graph.Call, keys []K, table *graph.Value) []map[K]float32 {
	values := graph.Read[float32](c, c.TensorOf(table))
	list := make([]map[K]float32, table.Shape()[0])
	for i := range list {
		list[i] = make(map[K]float32, len(keys))
		for j, key := range keys {
			list[i][key] = values[i*len(keys)+j]
		}
	}
	return list
}
