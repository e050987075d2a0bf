package cpu

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/testalloc"
)

var (
	errCancelled = errors.New("cancelled")
	nan, inf     = math.NaN(), math.Inf(1)
)

// A testHost lends garbage, and allocates nothing once it has served a call.
type testHost struct {
	pieces   [][]byte
	lent     int
	temp     int // bytes charged
	refuse   error
	polls    atomic.Int64
	cancelAt int64 // if not 0, the poll that first fails
	clean    bool  // lend what is there, for benchmarks
}

func (h *testHost) Workspace(n int) ([]byte, error) {
	if h.refuse != nil {
		return nil, h.refuse
	}
	if h.lent == len(h.pieces) {
		h.pieces = append(h.pieces, nil)
	}
	piece := &h.pieces[h.lent]
	if h.lent++; len(*piece) < n+64 {
		*piece = make([]byte, n+64)
	}
	memory := (*piece)[-uintptr(unsafe.Pointer(&(*piece)[0]))%64:][:n:n]
	if !h.clean {
		repeat(memory, garbage)
	}
	return memory, nil
}

func (h *testHost) Temp(n int) ([]byte, error) {
	h.temp += n
	return h.Workspace(n)
}

func (h *testHost) Err() error {
	if h.cancelAt > 0 && h.polls.Add(1) >= h.cancelAt {
		return errCancelled
	}
	return nil
}

// numbers holds arguments for the tests that try many operations alike.
type numbers struct {
	axis, count   int
	first, second float64
}

// of returns the arguments in the type that an operation takes.
func (n numbers) of(code op.Code) op.Args {
	switch {
	case code == op.Arange:
		return op.Pack(op.ArangeArgs{Start: n.first, Step: n.second})
	case code == op.Uniform || code == op.RandInt || code == op.Permutation:
		return op.Pack(op.UniformArgs{Low: n.first, High: n.second})
	case code == op.Normal:
		return op.Pack(op.NormalArgs{Mean: n.first, Std: n.second})
	case code == op.Clamp:
		return op.Pack(op.ClampArgs{Low: n.first, High: n.second})
	case code <= op.Where:
		return op.Scalar(n.first)
	case code <= op.ArgMin:
		return op.Pack(op.ReduceArgs{Axes: 1 << n.axis, Correction: n.first})
	case code == op.Sort || code == op.TopK:
		return op.Pack(op.SortArgs{Axis: n.axis, Count: n.count})
	case code == op.LayerNorm || code == op.RMSNorm:
		return op.Pack(op.NormArgs{Epsilon: n.first})
	case code == op.Rotary:
		return op.Pack(op.RotaryArgs{Interleaved: n.axis == 1})
	case code == op.Triu || code == op.Tril:
		return op.Pack(op.TriangleArgs{Diagonal: n.count})
	}
	return op.Along(n.axis)
}

func reducing(axes op.AxisSet) op.Args { return op.Pack(op.ReduceArgs{Axes: axes}) }

// A trial is a call with the memory of its operands.
type trial struct {
	op.Call
	host    testHost
	inputs  []tensor // before broadcasting
	outputs []tensor
}

// prepare infers a call, and allocates its outputs unless given one.
func prepare(t testing.TB, code op.Code, args op.Args, out *tensor, in ...tensor) *trial {
	t.Helper()
	c := &trial{Call: op.Call{Op: code, Args: args, Out: make([]op.Array, 1+code.Spec().ExtraOutputs)}, inputs: in}
	c.Host = &c.host
	for _, x := range in {
		c.In = append(c.In, x.Array)
	}
	if out != nil {
		c.Out[0], c.outputs = out.Array, []tensor{*out}
	}
	if err := op.Infer(&c.Call); err != nil {
		t.Fatalf("%v: %v", c, err)
	}
	for i := len(c.outputs); i < len(c.Out); i++ {
		c.outputs = append(c.outputs, allocate(c.Out[i], 0))
		c.Out[i] = c.outputs[i].Array
	}
	return c
}

func (c *trial) String() string {
	s := fmt.Sprintf("%v %+v", c.Op, c.Args)
	for _, a := range slices.Concat(c.In, c.Out) {
		s += fmt.Sprintf(" %v%v/%v", a.DType, a.Dims(), a.Strides[:a.Rank])
	}
	return s
}

func (c *trial) try() error {
	if c.host.lent = 0; c.Out[0].Len() == 0 {
		return nil
	}
	return Engine{}.Run(&c.Call)
}

// run runs the call, checks that it wrote only to its outputs, and returns the first.
func (c *trial) run(t testing.TB) tensor {
	t.Helper()
	var before [][]byte
	for _, x := range c.inputs {
		before = append(before, slices.Clone(x.memory))
	}
	if err := c.try(); err != nil {
		t.Fatalf("%v: %v", c, err)
	}
	for i, x := range c.inputs {
		if x.Data != c.Out[0].Data && !bytes.Equal(x.memory, before[i]) {
			t.Fatalf("%v changed input %d", c, i)
		}
	}
	c.checkGaps(t)
	return c.outputs[0]
}

func (c *trial) checkGaps(t testing.TB) {
	t.Helper()
	for _, out := range c.outputs {
		gaps, size := out.clone(0), out.DType.Size()
		if out.IsDense() {
			gaps.memory = slices.Delete(gaps.memory, margin, margin+out.Len()*size)
		} else {
			for i := range out.Len() {
				repeat(slice[byte](gaps.address(i), size), garbage)
			}
		}
		if bytes.Count(gaps.memory, []byte{garbage}) != len(gaps.memory) {
			t.Fatalf("%v wrote outside its output", c)
		}
	}
}

func apply(t testing.TB, code op.Code, args op.Args, in ...tensor) tensor {
	t.Helper()
	return prepare(t, code, args, nil, in...).run(t)
}

func identical(a, b float64) bool {
	return math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b)
}

// expect requires got to hold want after rounding, exactly if ulps is 0. Values
// below 1 have the tolerance of 1.
func expect(t testing.TB, what fmt.Stringer, got tensor, want []float64, ulps float64) {
	t.Helper()
	epsilon := [op.NumDTypes]float64{op.Float32: 0x1p-23, op.Float64: 0x1p-43, op.Float16: 0x1p-13, op.BFloat16: 0x1p-10}[got.DType]
	if got.Len() != len(want) {
		t.Fatalf("%v: got %d elements, want %d", what, got.Len(), len(want))
	}
	for i, v := range got.raw() {
		w := rounded(got.DType, want[i])
		if !identical(v, w) && (ulps == 0 || !isFinite(w) || !(math.Abs(v-w) <= ulps*epsilon*max(math.Abs(w), 1))) {
			t.Fatalf("%v: element %d is %v, want %v", what, i, v, w)
		}
	}
}

// randomShape is mostly small, but reaches past blocks and chunks.
func randomShape(r *rand.Rand, minRank int) []int {
	shape, room := make([]int, minRank+r.IntN(5-minRank)), 3000
	if r.IntN(50) == 0 {
		shape = make([]int, op.MaxRank)
	}
	if r.IntN(8) == 0 {
		room = 100000
	}
	for _, axis := range r.Perm(len(shape)) {
		shape[axis] = 1 + r.IntN(min(room, []int{1, 3, 6, 20, 100, 300, room}[r.IntN(7)]))
		room /= shape[axis]
	}
	if len(shape) > 0 && r.IntN(20) == 0 {
		shape[r.IntN(len(shape))] = 0
	}
	return shape
}

func typesOf(code op.Code) (types []op.DType) {
	for d := range op.NumDTypes {
		if code.Spec().Types.Has(d) {
			types = append(types, d)
		}
	}
	return types
}

// forRandomCases calls f several times for each operation and each of its types.
func forRandomCases(t *testing.T, rounds int, codes []op.Code, f func(t *testing.T, r *rand.Rand, code op.Code, d op.DType)) {
	if testing.Short() || testalloc.UnderRace() {
		rounds = ceilDiv(rounds, 8)
	}
	for _, code := range codes {
		t.Run(code.String(), func(t *testing.T) {
			r := rand.New(rand.NewPCG(uint64(code), 1))
			for _, d := range typesOf(code) {
				for range rounds {
					f(t, r, code, d)
				}
			}
		})
	}
}

func codesFrom(first, last op.Code) (codes []op.Code) {
	for code := first; code <= last; code++ {
		codes = append(codes, code)
	}
	return codes
}
