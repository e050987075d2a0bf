package cpu

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

// A block is n dense elements of an output and of up to two inputs.
type block struct {
	dst, a, b unsafe.Pointer
	n         int
}

// args holds the rest of what a loop may need. It is apart from block so that
// both stay in registers.
type args struct {
	c unsafe.Pointer // the third input
	*op.Args
}

// A loop does an elementwise operation on a block. The output may be an input.
type loop func(block, args)

// longRow is the length from which a row is worth a call of a loop by itself.
const longRow = 128

func runElementwise(c *op.Call) error {
	out, dtype := &c.Out[0], c.In[len(c.In)-1].DType
	n, loop := out.Len(), loops[dtype][c.Op]
	direct := computeType(dtype) == dtype && n*costs[c.Op] <= chunkWork
	for i := range c.In {
		direct = direct && c.In[i].IsDense()
	}
	if !direct {
		return withJob(c, planElementwise)
	}
	last := len(c.In) - 1
	loop(block{out.Data, c.In[0].Data, c.In[min(1, last)].Data, n}, args{c.In[last].Data, &c.Args})
	return nil
}

// ComputesIn reports whether elements of a type are worked on as they lie in memory.
func ComputesIn(dtype op.DType) bool { return computeType(dtype) == dtype }

// RunDense runs an elementwise operation with one or two inputs, on the calling
// thread, for n dense elements of a type that the engine computes in.
func RunDense(code op.Code, dtype op.DType, dst, a, b unsafe.Pointer, n int, arguments *op.Args) {
	loops[dtype][code](block{dst, a, b, n}, args{Args: arguments})
}

func planElementwise(j *job) error {
	last := len(j.In) - 1
	dtype := j.In[last].DType
	j.walk.over(allAxes, &j.In[0].Layout, &j.In[min(1, last)].Layout, &j.In[last].Layout)
	row := &j.walk.axes[0]
	if j.loop = rowLoop(dtype, j.Op, row.steps); j.loop != nil && row.size >= longRow {
		return j.run(plan{units: j.walk.len, cost: costs[j.Op], body: mapRows})
	}
	j.loop = loops[dtype][j.Op]
	return j.run(plan{units: j.walk.len, cost: costs[j.Op], buffered: true, body: mapTiles})
}

// rowLoop returns a loop that works on rows with the given steps where they lie, or nil.
func rowLoop(dtype op.DType, code op.Code, s steps) loop {
	dense, repeated := s == steps{1, 1, 1}, s == steps{1, 0, 0}
	switch {
	case code == op.Where:
		return nil
	case dense && ComputesIn(dtype):
		return loops[dtype][code]
	case dense:
		return storedLoop(dtype, code)
	case repeated && dtype == op.Float32:
		return repeatingLoops[code]
	}
	return nil
}

// mapRows works on rows where they lie.
func mapRows(j *job, _ thread, from, to int) error {
	out, first, last := operandOf(&j.Out[0]), operandOf(&j.In[0]), operandOf(&j.In[len(j.In)-1])
	var c cursor
	for c.start(&j.walk, from, to); c.next(to - from); {
		dst, a, b := out.at(c.pos), c.tile(0, first), c.tile(2, last)
		for row := range c.rows {
			j.loop(block{dst.at(row * c.cols).data, a.at(row * a.rowStep).data, b.at(row * b.rowStep).data, c.cols}, args{Args: &j.Args})
		}
	}
	return nil
}

func mapTiles(j *job, t thread, from, to int) error {
	var (
		c      cursor
		loaded [3]tile // so that a broadcast input is loaded once
		in     [3]unsafe.Pointer
	)
	out := operandOf(&j.Out[0])
	for c.start(&j.walk, from, to); c.next(blockLen); {
		for k := range j.In {
			if src := c.tile(k, operandOf(&j.In[k])); src != loaded[k] {
				loaded[k], in[k] = src, t.load(t.in[k].data(), &src)
			}
		}
		dst := out.at(c.pos).row(c.rows * c.cols)
		result := t.target(&dst)
		j.loop(block{result, in[0], in[1], dst.cols}, args{in[2], &j.Args})
		t.store(&dst, result)
	}
	return nil
}

// costs holds the rough work of each elementwise operation on one element.
var costs = func() (costs [op.NumCodes]int) {
	for code := range op.NumCodes {
		switch code {
		case op.Add, op.Sub, op.Mul, op.Div, op.Scale, op.AddScalar, op.Neg, op.Abs, op.Relu, op.Maximum, op.Minimum:
			costs[code] = 1
		case op.PowScalar, op.Tan, op.Softplus, op.FloorDiv, op.Mod, op.Pow, op.Atan2:
			costs[code] = 16
		default:
			costs[code] = 4
		}
	}
	return costs
}()

// The compiler inlines these, and then the function literal that each is given.

func map1[T, R any](b block, f func(T) R) {
	dst := unsafe.Slice((*R)(b.dst), b.n)
	for i, x := range unsafe.Slice((*T)(b.a), b.n) {
		dst[i] = f(x)
	}
}

func map2[T, R any](b block, f func(x, y T) R) {
	dst, y := unsafe.Slice((*R)(b.dst), b.n), unsafe.Slice((*T)(b.b), b.n)
	for i, x := range unsafe.Slice((*T)(b.a), b.n) {
		dst[i] = f(x, y[i])
	}
}

// vector1 and vector2 make loops of the kernels in vec. The compiler inlines nothing into
// the literal of an inlined function, and the short rows of a product notice those calls.

//go:noinline
func vector1[T any](f func(dst, x []T)) loop {
	return func(b block, _ args) { f(slice[T](b.dst, b.n), slice[T](b.a, b.n)) }
}

//go:noinline
func vector2[T any](f func(dst, a, b []T)) loop {
	return func(b block, _ args) { f(slice[T](b.dst, b.n), slice[T](b.a, b.n), slice[T](b.b, b.n)) }
}
