package ops

import (
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/onnx/internal/graph"
)

// These read or write the elements that a tensor of indices names.
var indexingOps = table{
	"GatherElements":  buildGatherElements,
	"GatherND":        buildGatherND,
	"Scatter":         buildScatterElements,
	"ScatterElements": buildScatterElements,
	"ScatterND":       buildScatterND,
}

// needWithin stops the run with an [ebb.ErrIndex] unless every integer lies in [low, high].
func needWithin(c *graph.Call, what string, t ebb.Tensor, low, high int) {
	if t.Len() == 0 {
		return
	}
	for _, v := range graph.Read[int64](c, c.Cast(c.Stack(0, c.Min(t), c.Max(t)), ebb.Int64)) {
		if v < int64(low) || v > int64(high) {
			c.Stop(ebb.ErrIndex, "the %s %d is outside [%d, %d]", what, v, low, high)
		}
	}
}

// needCorner stops the run unless the indices fit within the data on every axis but one.
func needCorner(c *graph.Call, data, indices ebb.Tensor, axis int) {
	fits := data.Rank() == indices.Rank()
	for i := range data.Rank() {
		fits = fits && (i == axis || indices.Dim(i) <= data.Dim(i))
	}
	c.Need(fits, "the indices %v do not fit %v", c.In[1], c.In[0])
}

func buildGatherElements(n *graph.Node) graph.Kernel {
	given := n.Int("axis", 0)
	return func(c *graph.Call) {
		t, at := c.Tensor(0), c.Tensor(1)
		axis := c.Axis(given, t.Rank())
		needCorner(c, t, at, axis)
		for i := range t.Rank() {
			if i != axis && at.Dim(i) < t.Dim(i) {
				t = c.Slice(t, i, 0, at.Dim(i))
			}
		}
		c.Return(c.Gather(t, axis, fromEnd(c, at, t.Dim(axis))))
	}
}

// rowsNamed turns each tuple of the second input, which indexes axes of the given sizes, into a
// row-major position among them.
func rowsNamed(c *graph.Call, sizes []int) ebb.Tensor {
	tuples, shape := c.Tensor(1), c.Shape(1)
	rows := c.Zeros(ebb.Int64, shape[:len(shape)-1]...)
	for i, size := range sizes {
		at := c.Select(tuples, -1, i)
		from := c.Cast(fromEnd(c, at, size), ebb.Int64)
		// Within a sum, an index that is out of range could name some other row.
		needWithin(c, "index", at, -size, size-1)
		rows = c.Add(c.Scale(rows, float64(size)), from)
	}
	return rows
}

func buildGatherND(n *graph.Node) graph.Kernel {
	batch := n.Int("batch_dims", 0)
	return func(c *graph.Call) {
		shape, tuples := c.Shape(0), c.Shape(1)
		last := len(tuples) - 1
		c.Need(batch >= 0 && batch <= last && tuples[last] <= len(shape)-batch && slices.Equal(shape[:batch], tuples[:batch]),
			"the indices %v do not fit %v with %d batch axes", c.In[1], c.In[0], batch)
		end := batch + tuples[last]
		rows := rowsNamed(c, shape[batch:end])
		if batch > 0 {
			firsts := c.Scale(countTo(c, op.Count(shape[:batch])), float64(op.Count(shape[batch:end])))
			rows = c.Add(rows, withAxesKept(c, firsts, tuples[:last], axesBetween(batch, last)))
		}
		c.Return(c.Take(c.Reshape(c.Tensor(0), append([]int{op.Count(shape[:end])}, shape[end:]...)...), 0, rows))
	}
}

// A scatterMode says how updates combine with what they land on.
type scatterMode string

func scatterModeOf(n *graph.Node) scatterMode {
	return scatterMode(n.Choice("reduction", "none", "add", "mul", "max", "min", "mean"))
}

func buildScatterElements(n *graph.Node) graph.Kernel {
	given, mode := n.Int("axis", 0), scatterModeOf(n)
	return func(c *graph.Call) {
		t, at := c.Tensor(0), c.Tensor(1)
		axis := c.Axis(given, t.Rank())
		needCorner(c, t, at, axis)
		c.Need(slices.Equal(c.Shape(1), c.Shape(2)), "its indices are %v, and its updates %v", c.In[1], c.In[2])
		returnWrapped(c, mode.intoCorner(c, t, axis, fromEnd(c, at, t.Dim(axis)), c.Tensor(2)))
	}
}

// intoCorner leaves alone the part of t that lies beyond the indices on the other axes.
func (mode scatterMode) intoCorner(c *graph.Call, t ebb.Tensor, axis int, at, updates ebb.Tensor) ebb.Tensor {
	for i := range t.Rank() {
		if size := at.Dim(i); i != axis && size < t.Dim(i) {
			return c.Concat(i, mode.intoCorner(c, c.Slice(t, i, 0, size), axis, at, updates), c.Slice(t, i, size, t.Dim(i)))
		}
	}
	return mode.scatter(c, t, axis, at, updates)
}

func buildScatterND(n *graph.Node) graph.Kernel {
	mode := scatterModeOf(n)
	return func(c *graph.Call) {
		shape, tuples := c.Shape(0), c.Shape(1)
		last := len(tuples) - 1
		c.Need(last >= 0 && tuples[last] <= len(shape) && slices.Equal(c.Shape(2), slices.Concat(tuples[:last], shape[tuples[last]:])),
			"the indices %v and the updates %v do not fit %v", c.In[1], c.In[2], c.In[0])
		indexed, count, width := shape[:tuples[last]], op.Count(tuples[:last]), op.Count(shape[tuples[last]:])
		t := c.Reshape(c.Tensor(0), op.Count(indexed), width)
		t = mode.scatter(c, t, 0, c.Reshape(rowsNamed(c, indexed), count, 1), c.Reshape(c.Tensor(2), count, width))
		returnWrapped(c, c.Reshape(t, shape...))
	}
}

// scatter is [ebb.Scope.Scatter] with a mode, for tensors of the types of the inputs 0 and 2.
func (mode scatterMode) scatter(c *graph.Call, t ebb.Tensor, axis int, at, updates ebb.Tensor) ebb.Tensor {
	as := commonType(c, 0, 2)
	if mode == "none" {
		return c.Scatter(t, axis, at, updates)
	}
	numericType(c, 0, 2)
	var combine func(a, b ebb.Tensor) ebb.Tensor
	switch isBool := as == onnxfile.Bool; {
	case mode == "mean":
		return scatterMean(c, t, axis, at, updates)
	case mode != "add" && (t.DType() == ebb.Float32 || t.DType() == ebb.Float64) && t.Len() > 0 && mayLoop(c):
		return mode.inOnePass(c, t, axis, at, updates)
	case mode == "max", mode == "add" && isBool:
		combine = func(a, b ebb.Tensor) ebb.Tensor { return inOrder(c, ebb.Scope.Maximum, a, b, as) }
	case mode == "min", isBool:
		combine = func(a, b ebb.Tensor) ebb.Tensor { return inOrder(c, ebb.Scope.Minimum, a, b, as) }
	case mode == "mul":
		combine = c.Mul
	default:
		return c.ScatterAdd(t, axis, at, updates)
	}
	// Once the indices are sorted, the last of each run can gather up the run, and the last write wins.
	at, order := c.Sort(at, axis, ebb.Ascending)
	size := at.Dim(axis)
	totals := prefixes(c, c.Gather(updates, axis, order), axis, func(earlier, later ebb.Tensor, distance int) ebb.Tensor {
		inOneRun := c.Equal(c.Slice(at, axis, 0, size-distance), c.Slice(at, axis, distance, size))
		if !graph.Read[bool](c, c.Any(inOneRun))[0] {
			return ebb.Tensor{}
		}
		return c.Where(inOneRun, combine(earlier, later), later)
	})
	return c.Scatter(t, axis, at, combine(c.Gather(t, axis, at), totals))
}

// mayLoop reports whether a loop in Go would lose nothing: no gradient, and no work that a device or another engine could do.
func mayLoop(c *graph.Call) bool {
	internal := ebb.Internal(op.Key{})
	return internal.IsBuiltIn(c.Scope) && !internal.IsRecording(c.Scope)
}

// inOnePass scatters floats by max, min or mul. It is many times faster than sorting, but has no gradient.
func (mode scatterMode) inOnePass(c *graph.Call, t ebb.Tensor, axis int, at, updates ebb.Tensor) ebb.Tensor {
	loop := func(k *op.Call) error { return combineInto[float32](k, axis, mode) }
	if t.DType() == ebb.Float64 {
		loop = func(k *op.Call) error { return combineInto[float64](k, axis, mode) }
	}
	return c.Loop(loop, t.DType(), t.Shape(), t, inType(c, at, ebb.Int64), updates)
}

// combineInto takes a position for each update, or for each run of them along the axes after axis.
func combineInto[T vec.Float](k *op.Call, axis int, mode scatterMode) error {
	out, positions, updates := graph.Elements[T](&k.Out[0]), graph.Elements[int64](&k.In[1]), graph.Elements[T](&k.In[2])
	if copy(out, graph.Elements[T](&k.In[0])); len(updates) == 0 {
		return nil
	}
	size, width, run := k.In[0].Shape[axis], op.Count(k.In[0].Dims()[axis+1:]), len(updates)/len(positions)
	combine, isMax, isMin := map[scatterMode]func(dst, a, b []T){"max": vec.Maximum[T], "min": vec.Minimum[T], "mul": vec.Mul[T]}[mode], mode == "max", mode == "min"
	table, column, left := out, 0, k.In[2].Shape[axis]
	for i, position := range positions {
		if uint64(position) >= uint64(size) {
			return op.Errorf(ebb.ErrIndex, "the index %d is outside axis %d, whose size is %d", position, axis, size)
		} else if i%4096 == 0 && k.Host.Err() != nil {
			return k.Host.Err()
		}
		switch at := int(position)*width + column; {
		case run > 1:
			combine(table[at:at+run], table[at:], updates[i*run:])
		case isMax:
			table[at] = max(table[at], updates[i])
		case isMin:
			table[at] = min(table[at], updates[i])
		default:
			table[at] *= updates[i]
		}
		if column += run; column == width {
			if column, left = 0, left-1; left == 0 {
				table, left = table[size*width:], k.In[2].Shape[axis]
			}
		}
	}
	return nil
}

func scatterMean(c *graph.Call, t ebb.Tensor, axis int, at, updates ebb.Tensor) ebb.Tensor {
	dt, as := t.DType(), c.Type(0)
	counts := c.ScatterAdd(c.Ones(ebb.Int64, t.Shape()...), axis, at, c.Ones(ebb.Int64))
	if dt.IsFloat() {
		t, updates, counts = c.Cast(t, ebb.Float64), c.Cast(updates, ebb.Float64), c.Cast(counts, ebb.Float64)
		mean := c.Div(c.ScatterAdd(t, axis, at, updates), counts)
		// Dividing first rounds more, but cannot overflow.
		safe := c.ScatterAdd(c.Div(t, counts), axis, at, c.Div(updates, c.Gather(counts, axis, at)))
		return c.Cast(c.Where(c.IsFinite(mean), mean, safe), dt)
	}
	// The sum may overflow where the mean does not, so quotients and remainders are summed apart.
	divide := func(t, by ebb.Tensor) (quotient, rest ebb.Tensor) {
		t = c.Cast(t, ebb.Int64)
		quotient = floorQuotient(c, t, by, as)
		return quotient, c.Sub(t, c.Mul(quotient, by))
	}
	quotient, rest := divide(t, counts)
	quotients, rests := divide(updates, c.Gather(counts, axis, at))
	return c.Cast(c.Add(c.ScatterAdd(quotient, axis, at, quotients), c.FloorDiv(c.ScatterAdd(rest, axis, at, rests), counts)), dt)
}
