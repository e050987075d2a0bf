package ops

import (
	"slices"

	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// A shortcut computes an operator in Go, on the small integers that exporters build shapes from. So
// working out a shape never waits for the operations that are queued. It takes only the usual cases,
// and returns nil to leave the others, and all errors, to the kernel.
type shortcut = func(in []*graph.Value) *graph.Value

var shortcuts = map[string]func(*graph.Node) shortcut{
	"Add":            arithmetic(func(a, b int64) int64 { return a + b }),
	"Sub":            arithmetic(func(a, b int64) int64 { return a - b }),
	"Mul":            arithmetic(func(a, b int64) int64 { return a * b }),
	"Min":            arithmetic(func(a, b int64) int64 { return min(a, b) }),
	"Max":            arithmetic(func(a, b int64) int64 { return max(a, b) }),
	"Div":            division(func(a, b int64) int64 { return a / b }),
	"Mod":            division(func(a, b int64) int64 { return a % b }),
	"Equal":          comparison(func(a, b int64) bool { return a == b }),
	"Less":           comparison(func(a, b int64) bool { return a < b }),
	"LessOrEqual":    comparison(func(a, b int64) bool { return a <= b }),
	"Greater":        comparison(func(a, b int64) bool { return a > b }),
	"GreaterOrEqual": comparison(func(a, b int64) bool { return a >= b }),
	"And":            onBools(2, func(x []int64) int64 { return x[0] & x[1] }),
	"Or":             onBools(2, func(x []int64) int64 { return x[0] | x[1] }),
	"Not":            onBools(1, func(x []int64) int64 { return 1 - x[0] }),

	"Where":           whereInGo,
	"Cast":            castInGo,
	"ConstantOfShape": fillInGo,
	"Concat":          concatInGo,
	"Gather":          gatherInGo,
	"Slice":           sliceInGo,
	"Transpose":       transposeInGo,
}

func knownAt(in []*graph.Value, i int) ([]int64, bool) {
	if i >= len(in) {
		return nil, false
	}
	return in[i].Known()
}

func allKnown(in []*graph.Value) bool {
	return len(in) > 0 && in[0] != nil && !slices.ContainsFunc(in, func(v *graph.Value) bool {
		_, known := v.Known()
		return v != nil && !known
	})
}

// intsAt returns a copy of an input that is known, or nil if it is left out.
func intsAt(in []*graph.Value, i int) []int {
	list, known := knownAt(in, i)
	if !known {
		return nil
	}
	return graph.ToInts(list)
}

// elementwiseInGo applies f to inputs of the given types that have one shape, or one element.
func elementwiseInGo(in []*graph.Value, result graph.Type, f func([]int64) int64, types ...graph.Type) *graph.Value {
	if len(in) != len(types) {
		return nil
	}
	var shape []int
	var lists [3][]int64
	for i, v := range in {
		var ok bool
		if lists[i], ok = v.Known(); !ok || v.Type != types[i] || v.Rank() > 1 {
			return nil
		}
		var err error
		if shape, err = op.BroadcastShapes(shape, v.Shape()); err != nil {
			return nil
		}
	}
	out, operands := make([]int64, op.Count(shape)), make([]int64, len(in))
	for at := range out {
		for i := range operands {
			operands[i] = lists[i][at%len(lists[i])]
		}
		out[at] = f(operands)
	}
	return graph.Host(result, out, shape...)
}

func always(f shortcut) func(*graph.Node) shortcut { return func(*graph.Node) shortcut { return f } }

func arithmetic(f func(a, b int64) int64) func(*graph.Node) shortcut {
	return always(func(in []*graph.Value) *graph.Value {
		return elementwiseInGo(in, onnxfile.Int64, func(x []int64) int64 { return f(x[0], x[1]) }, onnxfile.Int64, onnxfile.Int64)
	})
}

// division takes only sizes, for which every way to round is the same.
func division(f func(a, b int64) int64) func(*graph.Node) shortcut {
	divide := arithmetic(f)(nil)
	return always(func(in []*graph.Value) *graph.Value {
		a, _ := knownAt(in, 0)
		b, _ := knownAt(in, 1)
		if len(a) == 0 || len(b) == 0 || slices.Min(a) < 0 || slices.Min(b) <= 0 {
			return nil
		}
		return divide(in)
	})
}

func oneIf(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func comparison(f func(a, b int64) bool) func(*graph.Node) shortcut {
	return always(func(in []*graph.Value) *graph.Value {
		return elementwiseInGo(in, onnxfile.Bool, func(x []int64) int64 { return oneIf(f(x[0], x[1])) }, onnxfile.Int64, onnxfile.Int64)
	})
}

func onBools(inputs int, f func([]int64) int64) func(*graph.Node) shortcut {
	types := slices.Repeat([]graph.Type{onnxfile.Bool}, inputs)
	return always(func(in []*graph.Value) *graph.Value { return elementwiseInGo(in, onnxfile.Bool, f, types...) })
}

func whereInGo(*graph.Node) shortcut {
	return func(in []*graph.Value) *graph.Value {
		return elementwiseInGo(in, onnxfile.Int64, func(x []int64) int64 { return x[2-x[0]] }, onnxfile.Bool, onnxfile.Int64, onnxfile.Int64)
	}
}

func castInGo(n *graph.Node) shortcut {
	to := n.Type("to", 0)
	convert := map[graph.Type]func([]int64) int64{
		onnxfile.Int64: func(x []int64) int64 { return x[0] },
		onnxfile.Int32: func(x []int64) int64 { return int64(int32(x[0])) },
		onnxfile.Bool:  func(x []int64) int64 { return oneIf(x[0] != 0) },
	}[to]
	return func(in []*graph.Value) *graph.Value {
		if len(in) != 1 || !isTensor(in) {
			return nil
		} else if in[0].Type == to && !graph.IsMinifloat(to) {
			return in[0]
		} else if convert == nil {
			return nil
		}
		return elementwiseInGo(in, to, convert, in[0].Type)
	}
}

func fillInGo(n *graph.Node) shortcut {
	value := n.Tensor("value")
	element, known := value.Known()
	if !known || len(element) != 1 {
		return nil
	}
	return func(in []*graph.Value) *graph.Value {
		if shape, known := knownAt(in, 0); known && len(shape) == 1 && shape[0] >= 0 && shape[0] <= graph.MaxHost {
			return graph.Host(value.Type, slices.Repeat(element, int(shape[0])), int(shape[0]))
		}
		return nil
	}
}

func concatInGo(n *graph.Node) shortcut {
	axis := n.Int("axis", 0)
	return func(in []*graph.Value) *graph.Value {
		var all []int64
		for _, v := range in {
			list, known := v.Known()
			if all = append(all, list...); !known || v.Rank() != 1 || v.Type != in[0].Type || len(all) > graph.MaxHost {
				return nil
			}
		}
		if len(in) == 0 || axis != 0 && axis != -1 {
			return nil
		}
		return graph.Host(in[0].Type, all, len(all))
	}
}

func gatherInGo(n *graph.Node) shortcut {
	axis := n.Int("axis", 0)
	return func(in []*graph.Value) *graph.Value {
		list, _ := knownAt(in, 0)
		indices, _ := knownAt(in, 1)
		if len(list) == 0 || len(indices) == 0 || in[0].Rank() != 1 || in[1].Type != onnxfile.Int64 || axis != 0 && axis != -1 {
			return nil
		}
		picked, size := make([]int64, len(indices)), int64(len(list))
		for i, at := range indices {
			if at < -size || at >= size {
				return nil
			}
			picked[i] = list[(at+size)%size]
		}
		return graph.Host(in[0].Type, picked, in[1].Shape()...)
	}
}

// sliceInGo takes rows of a matrix too, which is how PyTorch reorders the sizes for Pad.
func sliceInGo(*graph.Node) shortcut {
	return func(in []*graph.Value) *graph.Value {
		if !allKnown(in) || in[0].Rank() == 0 {
			return nil
		}
		starts, ends, axes, steps := intsAt(in, 1), intsAt(in, 2), intsAt(in, 3), intsAt(in, 4)
		if steps == nil {
			steps = []int{1}
		}
		if len(starts) != 1 || len(ends) != 1 || axes != nil && !slices.Equal(axes, []int{0}) || len(steps) != 1 || steps[0] != 1 && steps[0] != -1 {
			return nil
		}
		list, _ := in[0].Known()
		shape := slices.Clone(in[0].Shape())
		first, count := sliceRange(shape[0], starts[0], ends[0], steps[0])
		width, picked := op.Count(shape[1:]), []int64{}
		for i := 0; i < count && width > 0; i++ {
			picked = append(picked, list[(first+i*steps[0])*width:][:width]...)
		}
		shape[0] = count
		return graph.Host(in[0].Type, picked, shape...)
	}
}

func transposeInGo(n *graph.Node) shortcut {
	if !slices.Equal(n.Ints("perm"), []int{1, 0}) {
		return nil
	}
	return func(in []*graph.Value) *graph.Value {
		list, known := knownAt(in, 0)
		if !known || in[0].Rank() != 2 {
			return nil
		}
		rows, cols, moved := in[0].Shape()[0], in[0].Shape()[1], make([]int64, len(list))
		for i, v := range list {
			moved[i%cols*rows+i/cols] = v
		}
		return graph.Host(in[0].Type, moved, cols, rows)
	}
}
