package onnx_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/test/resident"
	"github.com/ebbml/ebb/internal/test/testalloc"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/onnx"
)

func loaded(t *testing.T, s ebb.Scope, data proto) *onnx.Model {
	t.Helper()
	m, err := onnx.LoadBytes(s, data)
	testkit.Must(t, err)
	return m
}

const width = 64

// layer gives relu(x w) for x of [rows, width], where w has 1 to 64 along its diagonal.
func layer() proto {
	w := make([]float32, width*width)
	for i := range width {
		w[i*width+i] = float32(i + 1)
	}
	return modelOf(input("x", f32, -1, width), initializer("w", f32, w, width, width), node("MatMul", "x w", "p"), node("Relu", "p", "y"), outputs("y"))
}

// layerRows returns what layer gives for rows that are full of x.
func layerRows(rows int, x float32) []float32 {
	row := ramp(width + 1)[1:]
	for i := range row {
		row[i] *= x
	}
	return slices.Repeat(row, rows)
}

// endless is a Loop whose body turns a into b.
func endless(start proto, body ...proto) proto {
	return modelOf(start, outputs("y"), node("Loop", "_ _ x", "y", graphAttribute("body", untyped("i go a"), slices.Concat(body...), outputs("go b"))))
}

func TestWrongInputs(t *testing.T) {
	s := testkit.Scope(t)
	m := loaded(t, s, lookup(ownTable()))
	released := s.Zeros(ebb.Int64, 1)
	released.Release()
	for _, c := range []struct {
		name string
		x    any
		kind error
		want string
	}{
		{"id", s.Zeros(ebb.Int64, 1), nil, `no input "id": it takes "ids" (int64[?])`},
		{"ids", s.Zeros(ebb.Float32, 1), ebb.ErrDType, "is given float32 [1]"},
		{"ids", s.Zeros(ebb.Int64, 1, 1), ebb.ErrShape, "is given int64 [1 1]"},
		{"ids", s.Full(ebb.Int64, tableRows, 1), ebb.ErrIndex, "Gather"},
		{"ids", s.Full(ebb.Int64, -tableRows-1, 1), ebb.ErrIndex, "Gather"},
		{"ids", released, ebb.ErrReleased, ""},
		{"ids", ebb.Tensor{}, nil, ""},
		{"ids", []int64{1}, ebb.ErrDType, "[]int64"},
		{"ids", "tide", ebb.ErrDType, "string"},
		{"ids", nil, ebb.ErrDType, "nil"},
	} {
		before := testkit.Holdings(s.Stats())
		_, err := m.Run(s, map[string]any{c.name: c.x})
		testkit.WantError(t, err, c.kind, c.want)
		if x, is := c.x.(ebb.Tensor); is {
			testkit.WantError(t, s.Do(func(s ebb.Scope) error {
				_, err := m.ForwardNamed(s, map[string]ebb.Tensor{c.name: x})
				return err
			}), c.kind, c.want)
		}
		if after := testkit.Holdings(s.Stats()); after != before || s.Err() != nil {
			t.Errorf("%q: %+v became %+v, with %v", c.want, before, after, s.Err())
		}
	}
	_, err := m.Run(s, nil)
	testkit.WantError(t, err, nil, `needs the input "ids"`)
	testkit.WantError(t, m.ForwardAll(s.Child(), nil, nil)[0].Err(), ebb.ErrShape, "0 inputs")
	wantLookups(t, s, m)
}

func TestAModelThatWasNeverLoaded(t *testing.T) {
	for _, m := range []*onnx.Model{nil, {}} {
		s := testkit.Scope(t)
		_, runErr := m.Run(s, nil)
		_, namedErr := m.ForwardNamed(s, nil)
		for _, err := range []error{runErr, namedErr, m.Close(), m.Forward(s, s.Ones(ebb.Float32)).Err()} {
			testkit.WantError(t, err, ebb.ErrClosed, "never loaded")
		}
		if m.Inputs() != nil || m.Outputs() != nil || m.Metadata() != nil {
			t.Error("it is not empty")
		}
	}
}

func TestOutputsShareNoMemory(t *testing.T) {
	s := testkit.Scope(t)
	m := loaded(t, s, modelOf(floatInput, initializer("w", f32, ramp(2), 2), initializer("flat", i64, int64(-1), 1),
		node("Reshape", "x flat", "xView"), node("Neg", "x", "y"), node("Reshape", "y flat", "yView"), node("Identity", "y", "yAgain"),
		node("Shape", "x", "shape"), node("Reshape", "w shape", "wView"), outputs("x xView w wView y yView yAgain y")))
	x := ebb.FromSlice(s, ramp(2), 2)
	check := func(s ebb.Scope) error {
		for i, y := range m.ForwardAll(s, []ebb.Tensor{x}, nil) {
			testkit.WantValues(t, y, 0, float32(1-i/4*2))
			s.Fill(y, 7)
		}
		return nil
	}
	for range 2 {
		testkit.Must(t, errors.Join(check(s), s.Do(check)))
	}
	testkit.WantValues(t, x, ramp(2)...)
}

// rows is a translator from a number to the layer's result for a row that is full of it.
type rows struct{}

func (rows) Encode(c infer.Context, batch []float32) ([]ebb.Tensor, error) {
	return c.Tensors(c.BroadcastTo(ebb.FromSlice(c.Scope, batch, -1, 1), len(batch), width)), nil
}

func (rows) Decode(_ infer.Context, _ []float32, outputs []ebb.Tensor, results [][]float32) error {
	values, err := ebb.ToSlice[float32](outputs[0])
	copy(results, slices.Collect(slices.Chunk(values, width)))
	return err
}

func TestWithInferAndInto(t *testing.T) {
	s := testkit.Scope(t)
	var network *onnx.Model
	m, err := infer.NewNetworkModel(s, func(s ebb.Scope) (_ infer.Network, err error) {
		network, err = onnx.LoadBytes(s, layer())
		return network, err
	})
	testkit.Must(t, err)
	defer m.Close()
	p, err := infer.NewPredictor(m, rows{})
	testkit.Must(t, err)
	if got, err := p.PredictBatch(t.Context(), []float32{1, 3}); err != nil || !slices.Equal(got[1], layerRows(1, 3)) {
		t.Errorf("got %v and %v", got, err)
	}
	buffer := make([]float32, 8*width)
	for _, n := range []int{8, 2, 8} {
		used, err := m.Run(t.Context(), []ebb.Tensor{s.Full(ebb.Float32, float64(n), n, width)}, []ebb.Tensor{ebb.Borrow(s, buffer, 8, width)})
		if want := append(layerRows(n, float32(n)), make([]float32, (8-n)*width)...); err != nil || used != n || !slices.Equal(buffer, want) {
			t.Errorf("%d rows gave %d and %v", n, used, err)
		}
	}
	// The budget has no room for a result, so the last node must write straight into its destination.
	x, y := s.Ones(ebb.Float32, 4096, width), s.Zeros(ebb.Float32, 4096, width)
	tight := s.Child(ebb.WithBudget(int64(y.Len())))
	tight.Into(y, func(s ebb.Scope) ebb.Tensor { return network.Forward(s, x) })
	testkit.Must(t, tight.Err())
	testkit.WantValues(t, y, layerRows(4096, 1)...)
}

func TestARunKeepsToItsBudget(t *testing.T) {
	s := testkit.Scope(t)
	m := loaded(t, s, modelOf(input("x", i64, 1), node("ConstantOfShape", "x", "zeros"), node("Exp", "zeros", "y"), outputs("y")))
	work := s.Child(ebb.WithBudget(1 << 20))
	for _, size := range []int64{1 << 20, 1 << 40, 1<<63 - 1, -1} {
		if _, err := m.Run(work, map[string]any{"x": ebb.FromSlice(s, []int64{size}, 1)}); !errors.Is(err, ebb.ErrOutOfMemory) && !errors.Is(err, ebb.ErrShape) {
			t.Errorf("%d elements gave %v", size, err)
		}
	}
	testkit.WantValues(t, m.Forward(work, ebb.FromSlice(s, []int64{2}, 1)), float32(1), 1)

	doubling := loaded(t, s, endless(floatInput, node("Concat", "a a", "b", intAttribute("axis", 0))))
	_, err := doubling.Run(work, map[string]any{"x": s.Ones(ebb.Float32, 1)})
	testkit.WantError(t, err, ebb.ErrOutOfMemory)
	doubling = loaded(t, s, endless(input("x", onnxfile.String, 1), node("StringConcat", "a a", "b")))
	_, err = doubling.Run(work, map[string]any{"x": "tide"})
	testkit.WantError(t, err, ebb.ErrOutOfMemory, "strings")
}

func heapBytes() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAnEndlessLoopStaysFlatAndCanBeCancelled(t *testing.T) {
	for name, body := range map[string]proto{"computing": node("Cos", "a", "b"), "idle": node("Identity", "a", "b")} {
		t.Run(name, func(t *testing.T) {
			s := testkit.Scope(t)
			m, x := loaded(t, s, endless(floatInput, body)), s.Ones(ebb.Float32, 1024)
			ctx, cancel := context.WithCancel(t.Context())
			work, before := s.Child(ebb.WithContext(ctx)), heapBytes()
			var during int64
			time.AfterFunc(200*time.Millisecond, func() { during = heapBytes(); cancel() })
			_, err := m.Run(work, map[string]any{"x": x})
			testkit.WantError(t, err, context.Canceled)
			if stats := work.Stats(); stats.LiveTensors != 0 || stats.PeakBytes > 64<<10 || during-before > 16<<20 {
				t.Errorf("it took %+v, and %d bytes of Go's heap", stats, during-before)
			}
		})
	}
}

func TestClosingDuringRuns(t *testing.T) {
	s := testkit.Scope(t)
	for range 20 {
		m := loaded(t, s, layer())
		var running, ended sync.WaitGroup
		for n := 1; n <= 8; n++ {
			running.Add(1)
			ended.Go(func() {
				started := sync.OnceFunc(running.Done)
				defer started()
				for runs := 0; ; runs++ {
					err := s.Do(func(s ebb.Scope) error {
						got, err := ebb.ToSlice[float32](m.Forward(s, s.Full(ebb.Float32, float64(n), n, width)))
						if err == nil && !slices.Equal(got, layerRows(n, float32(n))) {
							t.Errorf("got %v", got)
						}
						return err
					})
					if err != nil {
						if runs == 0 || !errors.Is(err, ebb.ErrClosed) && !errors.Is(err, ebb.ErrReleased) {
							t.Errorf("run %d gave %v", runs, err)
						}
						return
					}
					started()
					runtime.Gosched()
				}
			})
		}
		running.Wait()
		testkit.Must(t, m.Close())
		if ended.Wait(); s.Stats().LiveTensors != 0 {
			t.Fatalf("closing left %+v", s.Stats())
		}
	}
}

// All runs share a model's constants and its strings.
func TestManyGoroutines(t *testing.T) {
	s := testkit.Scope(t)
	m, err := onnx.Load(s, "testdata/arrays/pipeline.onnx") // from reference/onnx_arrays.py
	testkit.Must(t, err)
	var all sync.WaitGroup
	for i := range 18 {
		all.Go(func() {
			coast, depth, want := []string{"rock", "sand", "marée"}[i%3], []float64{1, 2, 9}[i%3], []string{"crab", "worm", "bœuf de mer"}[i%3]
			s := s.Child()
			defer s.Close()
			for range 20 {
				got, err := m.Run(s, map[string]any{"coast": coast, "depth": s.Full(ebb.Float32, depth, 1, 1)})
				if err != nil || got["output_label"].(onnx.Strings).Values[0] != want || got["output_probability"].([]map[string]float32)[0][want] < 0.5 {
					t.Errorf("%s gave %v and %v", coast, got, err)
					return
				}
			}
		})
	}
	all.Wait()
}

// wantFlat runs steps in a process of its own, and compares its resident size after the first few and after all.
func wantFlat(t *testing.T, first, steps int, step func(s ebb.Scope, i int)) {
	if _, err := resident.Bytes(); err != nil || testalloc.UnderRace() {
		t.Skip("the resident size cannot be measured")
	} else if !testkit.IsAlone() {
		testkit.RunAlone(t)
		return
	}
	s := testkit.Scope(t)
	var sizes []int64
	for i := 1; i <= steps; i++ {
		if step(s, i); i == first || i == steps {
			size, err := resident.InUse()
			testkit.Must(t, err)
			sizes = append(sizes, size)
		}
	}
	if t.Logf("the resident sizes are %v", sizes); sizes[1] > sizes[0]+sizes[0]/20 {
		t.Error("that is over 5% more")
	}
}

func TestInputsOfManyLengthsLevelOff(t *testing.T) {
	var m *onnx.Model
	wantFlat(t, 200, 2000, func(s ebb.Scope, i int) {
		if m == nil {
			m = loaded(t, s, layer())
		}
		testkit.Must(t, s.Do(func(s ebb.Scope) error { return m.Forward(s, s.Ones(ebb.Float32, 1+i*617%2000, width)).Err() }))
	})
}

func TestReloadsStayFlat(t *testing.T) {
	const rows = 3 << 20
	file := folder(t, map[string][]byte{"in/model.onnx": lookup(initializer("table", f32, ramp(rows), rows))})
	wantFlat(t, 10, 200, func(s ebb.Scope, _ int) {
		m, err := onnx.Load(s, file)
		testkit.Must(t, err)
		wantLookups(t, s, m)
		testkit.Must(t, m.Close())
	})
}
