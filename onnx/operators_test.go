package onnx_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/onnx"
)

// oneNode is a model whose inputs, of any type, are x0, x1 and so on, and whose output is y.
func oneNode(op string, inputs int, attributes ...proto) proto {
	names := ""
	for i := range inputs {
		names += fmt.Sprintf(" x%d", i)
	}
	return modelOf(node(op, names, "y", attributes...), untyped(names), outputs("y"))
}

func wordAttribute(name, word string) proto { return message(5, texts(1, name), texts(4, word)) }

func numberAttribute(name string, v float32) proto {
	return message(5, texts(1, name), binary.LittleEndian.AppendUint32(protowire.AppendTag(nil, 2, protowire.Fixed32Type), math.Float32bits(v)))
}

func runOn[T any](s ebb.Scope, m *onnx.Model, inputs ...T) (ebb.Tensor, error) {
	named := map[string]any{}
	for i, x := range inputs {
		named[fmt.Sprint("x", i)] = x
	}
	results, err := m.Run(s, named)
	y, _ := results["y"].(ebb.Tensor)
	return y, err
}

func TestIndicesOutOfRange(t *testing.T) {
	s := testkit.Scope(t)
	x, one := s.Ones(ebb.Float32, 3, 3), s.Ones(ebb.Float32, 1, 1)
	for _, bad := range []int64{4, -4, 1 << 32, math.MaxInt64, math.MinInt64} {
		at := func(shape ...int) ebb.Tensor { return ebb.FromSlice(s, []int64{bad}, shape...) }
		// Taken as one position, these would name an element of another row.
		pair, triple := ebb.FromSlice(s, []int64{1, bad}, 1, 2), ebb.FromSlice(s, []int64{1, bad, 1}, 3)
		for _, c := range []struct {
			op, reduction string
			inputs        []any
		}{
			{"Gather", "", []any{x, at()}},
			{"GatherElements", "", []any{x, at(1, 1)}},
			{"GatherND", "", []any{x, pair}},
			{"ScatterElements", "none", []any{x, at(1, 1), one}},
			{"ScatterElements", "add", []any{x, at(1, 1), one}},
			{"ScatterElements", "max", []any{x, at(1, 1), one}},
			{"ScatterElements", "mean", []any{x, at(1, 1), one}},
			{"ScatterND", "none", []any{x, pair, s.Ones(ebb.Float32, 1)}},
			{"ReverseSequence", "", []any{x, triple}},
			{"NegativeLogLikelihoodLoss", "sum", []any{x, triple}},
			{"SequenceAt", "", []any{[]any{x, x, x}, at()}},
			{"SequenceInsert", "", []any{[]any{x, x, x}, x, at()}},
			{"TensorScatter", "", []any{s.Ones(ebb.Float32, 1, 3, 1), s.Ones(ebb.Float32, 1, 1, 1), at(1)}},
			{"GroupedMatMul", "", []any{one, s.Ones(ebb.Float32, 3, 1, 1), at(1, 1)}},
			{"RotaryEmbedding", "", []any{s.Ones(ebb.Float32, 1, 1, 1, 6), x, x, at(1, 1)}},
		} {
			var attributes []proto
			if c.reduction != "" {
				attributes = append(attributes, wordAttribute("reduction", c.reduction))
			}
			_, err := runOn(s, loaded(t, s, oneNode(c.op, len(c.inputs), attributes...)), c.inputs...)
			testkit.WantError(t, err, ebb.ErrIndex, c.op)
		}
	}
}

func TestSeedsRepeatAcrossLoadsAndNotAcrossRuns(t *testing.T) {
	s := testkit.Scope(t)
	x := s.Full(ebb.Float32, 0.25, 4000)
	seed := numberAttribute("seed", 7)
	for _, c := range []struct {
		op     string
		seed   proto
		inputs []ebb.Tensor
		mean   float64
	}{
		{"RandomNormalLike", seed, []ebb.Tensor{x}, 0},
		{"RandomUniformLike", seed, []ebb.Tensor{x}, 0.5},
		{"Bernoulli", seed, []ebb.Tensor{x}, 0.25},
		{"Multinomial", seed, []ebb.Tensor{s.BroadcastTo(s.Log(ebb.FromSlice(s, []float32{1, 3}, 2)), 4000, 2)}, 0.75},
		{"Dropout", intAttribute("seed", 7), []ebb.Tensor{s.OnesLike(x), s.Full(ebb.Float32, 0.25), s.Ones(ebb.Bool)}, 1},
	} {
		// The runs race, so only the set of their draws is fixed.
		draws := func(attributes ...proto) []string {
			m, list := loaded(t, s, oneNode(c.op, len(c.inputs), attributes...)), make([]string, 4)
			var runs sync.WaitGroup
			for i := range list {
				runs.Go(func() {
					s := s.Child()
					defer s.Close()
					y, err := runOn(s, m, c.inputs...)
					mean := elements[float64](s, s.Mean(s.Cast(y, ebb.Float64)), ebb.Float64)
					if err != nil || math.Abs(mean[0]-c.mean) > 0.1 {
						t.Errorf("%s: the mean is %v, want %v: %v", c.op, mean, c.mean, err)
					}
					list[i] = fmt.Sprint(elements[float32](s, y, ebb.Float32))
				})
			}
			runs.Wait()
			slices.Sort(list)
			return slices.Compact(list)
		}
		if first := draws(c.seed); len(first) != 4 || !slices.Equal(first, draws(c.seed)) {
			t.Errorf("%s: with a seed, two runs agree or two loads differ", c.op)
		}
		if slices.Equal(draws(), draws()) {
			t.Errorf("%s: with no seed, two loads agree", c.op)
		}
	}
}

// These operators take several steps, any of which could lose the gradient, at 0 most easily.
func TestGradientsOfComposedOperators(t *testing.T) {
	for op := range strings.FieldsSeq(`Asin Acos Atan Sinh Cosh Asinh Atanh Softplus Softsign Elu Celu Mish HardSwish HardSigmoid
		LogCumSumExp LpNormalization ReduceL2 ReduceLogSumExp`) {
		s := testkit.Scope(t)
		m, at := loaded(t, s, oneNode(op, 1)), []float64{-0.9, -0.3, 0, 0.6}
		total := func(s ebb.Scope, x ebb.Tensor) ebb.Tensor { return s.Sum(m.Forward(s, x)) }
		x := ebb.FromSlice(s, at, -1)
		x.RequireGrad()
		s.Backward(func(s ebb.Scope) ebb.Tensor { return total(s, x) })
		got, err := ebb.ToSlice[float64](x.Grad())
		testkit.Must(t, err)
		for i := range at {
			const step = 1e-6
			want := 0.0
			for _, sign := range []float64{1, -1} {
				moved := slices.Clone(at)
				moved[i] += sign * step
				want += sign * elements[float64](s, total(s, ebb.FromSlice(s, moved, -1)), ebb.Float64)[0] / (2 * step)
			}
			if !(math.Abs(got[i]-want) < 1e-5) {
				t.Errorf("%s at %v: the gradient is %v, want %v", op, at[i], got[i], want)
			}
		}
	}
}

// A scatter that records a gradient sorts its indices, and one that does not takes a single pass.
func TestScattersAgreeWhetherOrNotTheyRecord(t *testing.T) {
	s, g := testkit.Scope(t), ebb.NewGenerator(1)
	for _, c := range []struct {
		op          string
		axis        []proto
		at, updates []int
	}{
		{"ScatterElements", nil, []int{9, 4, 9}, []int{9, 4, 9}},
		{"ScatterElements", []proto{intAttribute("axis", 1)}, []int{2, 7, 5}, []int{2, 7, 5}},
		{"ScatterElements", []proto{intAttribute("axis", -1)}, []int{3, 4, 20}, []int{3, 4, 20}},
		{"ScatterND", nil, []int{8, 1}, []int{8, 4, 9}},
		{"ScatterND", nil, []int{5, 6, 3}, []int{5, 6}},
	} {
		for _, reduction := range []string{"max", "min", "mul"} {
			m := loaded(t, s, oneNode(c.op, 3, append(c.axis, wordAttribute("reduction", reduction))...))
			small := func(shape ...int) ebb.Tensor { return s.Cast(s.RandInt(g, ebb.Int32, -3, 4, shape...), ebb.Float64) }
			inputs := []ebb.Tensor{small(3, 4, 9), s.RandInt(g, ebb.Int32, -3, 3, c.at...), small(c.updates...).RequireGrad()}
			got := elements[float64](s, m.ForwardAll(s, inputs, nil)[0], ebb.Float64)
			s.Backward(func(s ebb.Scope) ebb.Tensor {
				y := m.ForwardAll(s, inputs, nil)[0]
				if want := elements[float64](s, y, ebb.Float64); len(got) == 0 || !slices.Equal(got, want) {
					t.Errorf("%s by %s at %v: got %v, want %v", c.op, reduction, c.at, got, want)
				}
				return s.Sum(y)
			})
			testkit.Must(t, s.Err())
		}
	}
}

// Whatever an operator is given, it must not panic or leak.
func TestOperatorsSurviveInputsThatDoNotFit(t *testing.T) {
	page, err := os.ReadFile("../docs/onnx-operators.md")
	testkit.Must(t, err)
	own, _, _ := strings.Cut(string(page), "ai.onnx.preview")
	s, random := testkit.Scope(t, ebb.WithBudget(64<<20)), rand.New(rand.NewPCG(1, 2))
	pool := []any{"tide", []any{}, []any{s.Ones(ebb.Float32, 2)}}
	for _, shape := range [][]int{{}, {0}, {1}, {2}, {2, 0}, {2, 2}, {0, 2, 2}, {1, 2, 2}, {2, 2, 2}, {1, 2, 0, 2}, {1, 2, 2, 2}} {
		pool = append(pool, s.Ones(ebb.Float32, shape...), s.Ones(ebb.Float32, shape...), s.Ones(ebb.Bool, shape...),
			s.Full(ebb.Int64, []float64{0, 1, 2, -1, 1 << 62}[random.IntN(5)], shape...), s.Full(ebb.Int64, float64(random.IntN(3)), shape...))
	}
	needed := map[string][]proto{
		"BitShift": {wordAttribute("direction", "RIGHT")}, "Cast": {intAttribute("to", 8)}, "BitCast": {intAttribute("to", 6)},
		"Concat": {intAttribute("axis", 1)}, "ConcatFromSequence": {intAttribute("axis", 0)},
		"Pack": {intAttribute("bits", 3)}, "Unpack": {intAttribute("bits", 8)},
		"Attention":       {intAttribute("q_num_heads", 2), intAttribute("kv_num_heads", 1), intAttribute("is_causal", 1)},
		"LinearAttention": {intAttribute("q_num_heads", 1), intAttribute("kv_num_heads", 1), wordAttribute("update_rule", "linear")},
	}
	ran := 0
	for _, match := range regexp.MustCompile(`([A-Z]\w+)(,| \|\n)`).FindAllStringSubmatch(own, -1) {
		for count := range 6 {
			s := s.Child()
			m, err := onnx.LoadBytes(s, oneNode(match[1], count, needed[match[1]]...))
			for i := 0; err == nil && i <= 10*count; i++ {
				inputs := make([]any, count)
				for i := range inputs {
					inputs[i] = pool[random.IntN(len(pool))]
				}
				before, run := testkit.Holdings(s.Stats()), s.Child()
				func() {
					defer func() {
						if cause := recover(); cause != nil {
							t.Fatalf("%s%v: %v", match[1], inputs, cause)
						}
					}()
					if _, err := runOn(run, m, inputs...); err == nil {
						ran++
					}
				}()
				if _ = run.Close(); testkit.Holdings(s.Stats()) != before {
					t.Fatalf("%s%v leaks", match[1], inputs)
				}
			}
			_ = s.Close() // it has the error of a load that failed
		}
	}
	if ran < 300 {
		t.Errorf("only %d runs got to their end", ran)
	}
}

// A view may repeat one element any number of times, and Go's own memory is charged to no budget.
func TestAHugeViewIsNeverReadIntoGo(t *testing.T) {
	s := testkit.Scope(t, ebb.WithBudget(64<<20))
	x, ints, floats := s.Ones(ebb.Float64), s.BroadcastTo(s.Ones(ebb.Int64), 1<<24), s.BroadcastTo(s.Ones(ebb.Float64), 1<<24)
	for op, inputs := range map[string][]ebb.Tensor{"Reshape": {x, ints}, "ReduceSum": {x, ints}, "Range": {x, floats, x}} {
		_, err := runOn(s, loaded(t, s, oneNode(op, len(inputs))), inputs...)
		testkit.WantError(t, err, ebb.ErrOutOfMemory, op)
	}
}
