package tensorflow_test

import (
	"errors"
	"io"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/engine/tensorflow"
	"github.com/ebbml/ebb/internal/test/enginetest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

var must = testkit.Must

func open(t testing.TB) ebb.Engine {
	t.Helper()
	e, err := tensorflow.Open()
	enginetest.Need(t, err)
	return e
}

func scope(t *testing.T) ebb.Scope { return enginetest.Scope(t, open(t)) }

func BenchmarkAdd(b *testing.B) { enginetest.BenchmarkAdd(b, open(b)) }

func TestEager(t *testing.T) { enginetest.Eager(t, open(t)) }

func TestLayouts(t *testing.T) { enginetest.Layouts(t, open(t)) }

func TestFind(t *testing.T) {
	info, err := tensorflow.Find()
	enginetest.Need(t, err)
	if !strings.HasPrefix(info.Version, "2.") || !strings.Contains(info.Path, "libtensorflow") {
		t.Errorf("found %+v", info)
	}
}

// A handle on a silent copy would go on giving the old values.
func TestLaterWritesAreSeen(t *testing.T) {
	s := scope(t)
	whole := s.Zeros(ebb.Float32, 32)
	for _, c := range []struct {
		start     int
		fallbacks int64
	}{{0, 0}, {16, 0}, {1, 2}} {
		part, counted := s.Slice(whole, 0, c.start, c.start+2), s.Child()
		for _, v := range []float32{1, 2} {
			s.Fill(whole, float64(v))
			testkit.WantValues(t, counted.Neg(part), -v, -v)
		}
		if stats := counted.Stats(); stats.FallbackOps != c.fallbacks || stats.NativeOps != 2-c.fallbacks {
			t.Errorf("from element %d: %+v", c.start, stats)
		}
	}
}

func TestInputsAreNeverForwarded(t *testing.T) {
	s := scope(t)
	ours := ebb.FromSlice(s, []float32{1, 2}, 2, 1)
	for _, x := range []ebb.Tensor{ours, s.Abs(ours)} {
		testkit.WantValues(t, s.Neg(x), float32(-1), -2)
		// TensorFlow answers a sum over one element with the input's own memory.
		s.Fill(s.Sum(x, 1), 7)
		testkit.WantValues(t, x, float32(1), 2)
	}
}

func TestResultsAreAdopted(t *testing.T) {
	s := scope(t)
	x, counted := s.Ones(ebb.Float32, 1024), s.Child()
	s.Neg(x).Release() // which leaves x its handle
	before := ebb.ReadStats().NativeHandles
	y := counted.Neg(x)
	if stats := counted.Stats(); stats.CopiedBytes != 0 || stats.LiveBytes != 4096 {
		t.Errorf("a result gave %+v", stats)
	}
	held := ebb.ReadStats().NativeHandles - before
	if y.Release(); held != 1 || ebb.ReadStats().NativeHandles != before {
		t.Errorf("a result had %d handles, and left %d", held, ebb.ReadStats().NativeHandles-before)
	}
}

func TestSubnormalsSurvive(t *testing.T) {
	s := scope(t)
	small := ebb.FromSlice(s, []float32{0x1p-70}, 1)
	testkit.WantValues(t, s.Mul(small, small), float32(0x1p-140))
	testkit.WantValues(t, s.Scale(ebb.FromSlice(s, []float32{0x1p-60}, 1), 0x1p-80), float32(0x1p-140))
	testkit.WantValues(t, s.Max(ebb.FromSlice(s, []float64{0x1p-1060, -1}, 2)), 0x1p-1060)
	if stats := s.Stats(); stats.FallbackOps != 3 {
		t.Errorf("they gave %+v", stats)
	}
}

// The conformance suite keeps these among subnormals, where they never reach TensorFlow.
func TestSpecialValues(t *testing.T) {
	s := scope(t)
	builtIn := ebb.NewScope()
	defer builtIn.Close()
	special := []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1), 1, -1, 2, -3, 0.5, -0.5, -2.5, 1.5, 20.5, -20.5, -87, 88.5, 89, 710, 1e4, -6e4, 1e38, 1e-15}
	for _, dtype := range []ebb.DType{ebb.Float32, ebb.Float64} {
		row := builtIn.Cast(ebb.FromSlice(builtIn, special, -1), dtype)
		column := builtIn.Unsqueeze(row, 1)
		pairs := builtIn.Stack(-1, builtIn.BroadcastTo(column, len(special), len(special)), builtIn.BroadcastTo(row, len(special), len(special)))
		for names, args := range map[string][]any{
			"Neg Abs Sign Relu Floor Ceil Round Exp Expm1 Log Log1p Sqrt Rsqrt Reciprocal Sin Cos Tan Tanh Erf Sigmoid Softplus IsNaN IsInf IsFinite": {row},
			"Add Sub Mul Div Pow Maximum Minimum Atan2 Equal NotEqual Less LessEqual Greater GreaterEqual":                                            {column, row},
			"Sum Prod Mean Max Min Softmax": {pairs, 2},
			"PowScalar":                     {row, -1.5},
		} {
			for name := range strings.FieldsSeq(names) {
				got, want := apply(t, s, name, args), apply(t, builtIn, name, args)
				for i := range want {
					if !near(got[i], want[i]) {
						t.Errorf("%s in %v: element %d is %v, want %v", name, dtype, i, got[i], want[i])
						break
					}
				}
			}
		}
	}
	if stats := s.Stats(); stats.NativeOps < 80 {
		t.Errorf("they gave %+v", stats)
	}
}

func apply(t *testing.T, s ebb.Scope, method string, args []any) []float64 {
	t.Helper()
	var in []reflect.Value
	for _, arg := range args {
		in = append(in, reflect.ValueOf(arg))
	}
	result := reflect.ValueOf(s).MethodByName(method).Call(in)[0].Interface().(ebb.Tensor)
	values, err := ebb.ToSlice[float64](s.Cast(result, ebb.Float64))
	must(t, err)
	return values
}

func near(got, want float64) bool {
	return got == want || math.IsNaN(got) && math.IsNaN(want) || !math.IsInf(want, 0) && math.Abs(got-want) <= 1e-6*math.Abs(want)+0x1p-126
}

func TestLend(t *testing.T) {
	s := scope(t)
	info, _ := tensorflow.Find()
	symbols, err := native.Open(info.Path)
	must(t, err)
	call := func(name string, args ...uintptr) uintptr { return native.Function(symbols.Need(name)).Call(args...) }
	status := call("TF_NewStatus")
	defer call("TF_DeleteStatus", status)

	x := ebb.FromSlice(s, []int32{4, 5, 6}, 3)
	if err := tensorflow.Lend(s.Slice(s.Clone(x), 0, 1, 3), func(uintptr) error { return nil }); !errors.Is(err, ebb.ErrShape) {
		t.Errorf("an unaligned view gave %v", err)
	}
	err = tensorflow.Lend(x, func(handle uintptr) error {
		x.Release()
		s.Full(ebb.Int32, 9, 3)
		if got := *(*[3]int32)(native.Pointer(call("TFE_TensorHandleDevicePointer", handle, status))); got != [3]int32{4, 5, 6} {
			t.Errorf("the handle holds %v", got)
		}
		return io.EOF
	})
	if !errors.Is(err, io.EOF) {
		t.Errorf("Lend gave %v", err)
	}
}
