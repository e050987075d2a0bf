package onnx_test

import (
	"context"
	"flag"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/onnx"
)

var mutations = flag.Int("mutations", 3000, "how many damaged models TestDamagedModels tries")

// smallModels returns models with most of the operators between them, and inputs for those that have any.
func smallModels(t testing.TB) (cases []testCase) {
	cases = []testCase{
		{Model: lookup(ownTable())},
		{Model: slices.Concat(modelOf(floatInput, node("F", "x", "y"), outputs("y")), function("F", node("Neg", "x", "y")))},
	}
	files, _ := filepath.Glob("testdata/arrays/*.onnx")
	for _, file := range files {
		data, err := os.ReadFile(file)
		if testkit.Must(t, err); !strings.Contains(file, "endless") {
			cases = append(cases, testCase{Model: data})
		}
	}
	files, _ = filepath.Glob("testdata/*.jsonl.gz")
	for _, file := range files {
		cases = append(cases, slices.DeleteFunc(readCases(t, file), func(c testCase) bool { return c.Model == nil || len(c.Model) > 2000 })...)
	}
	return cases
}

// loadAndRun runs a model if it loads, with ones for the inputs that are not given. Nothing may panic, hang or leak.
func loadAndRun(t *testing.T, data []byte, inputs map[string]*stored) (ran bool) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	s := ebb.NewScope(ebb.WithBudget(8<<20), ebb.WithContext(ctx))
	defer s.Close()
	m, err := onnx.LoadBytes(s, data)
	loaded := s.Stats().LiveTensors
	if err != nil {
		if loaded != 0 {
			t.Errorf("%v left %d tensors: %q", err, loaded, data)
		}
		return false
	}
	work, given := s.Child(), map[string]any{}
	for _, p := range m.Inputs() {
		for i, size := range p.Shape {
			if size < 0 {
				p.Shape[i] = 2 + len(data)%3
			}
		}
		if v := inputs[p.Name]; v != nil {
			given[p.Name] = v.value(work)
		} else if given[p.Name] = []string{"rock", "a b"}; p.DType != 0 {
			given[p.Name] = work.Ones(p.DType, p.Shape...)
		}
	}
	before := work.Stats().LiveTensors
	if _, err = m.Run(work, given); err != nil && work.Stats().LiveTensors != before {
		t.Errorf("%v left %d tensors: %q", err, work.Stats().LiveTensors-before, data)
	}
	if _ = work.Close(); s.Stats().LiveTensors != loaded {
		t.Errorf("a run left %d tensors in the model: %q", s.Stats().LiveTensors-loaded, data)
	}
	return err == nil
}

func FuzzLoad(f *testing.F) {
	for i, c := range smallModels(f) {
		if i < 10 || i%10 == 0 {
			f.Add(c.Model)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		testkit.CheckHoldings(t)
		loadAndRun(t, data, nil)
	})
}

// Changing bytes in place keeps a file's structure more often than a fuzzer does, and so reaches the operators.
func TestDamagedModels(t *testing.T) {
	testkit.CheckHoldings(t)
	cases, random, ran := smallModels(t), rand.New(rand.NewPCG(1, 2)), 0
	for range *mutations {
		c := cases[random.IntN(len(cases))]
		data := slices.Clone(c.Model)
		for range 1 + random.IntN(2) {
			at := random.IntN(len(data))
			data[at] = []byte{0, 1, 2, 0x7f, 0xff, data[at] + 1, data[at] - 1, byte(random.Uint32())}[random.IntN(8)]
		}
		var inputs map[string]*stored
		if len(c.Runs) > 0 {
			inputs = c.Runs[random.IntN(len(c.Runs))].Inputs
		}
		if loadAndRun(t, data, inputs) {
			ran++
		}
	}
	if t.Logf("%d ran to their end", ran); ran == 0 {
		t.Error("none reached the operators")
	}
}

func TestEmptyInputs(t *testing.T) {
	testkit.CheckHoldings(t)
	for _, c := range smallModels(t) {
		if len(c.Runs) == 0 {
			continue
		}
		for axis := range 3 {
			all := maps.Clone(c.Runs[0].Inputs)
			for name, v := range c.Runs[0].Inputs {
				if v == nil || axis >= len(v.Shape) {
					continue
				}
				empty, one := &stored{Type: v.Type, Shape: slices.Clone(v.Shape)}, maps.Clone(c.Runs[0].Inputs)
				empty.Shape[axis], one[name], all[name] = 0, empty, empty
				loadAndRun(t, c.Model, one)
			}
			loadAndRun(t, c.Model, all)
		}
	}
}

// A server's clients choose the values of the inputs, which may be sizes, counts and scales.
func TestAbsurdInputs(t *testing.T) {
	testkit.CheckHoldings(t)
	cases := smallModels(t)
	if os.Getenv("EBB_LONG_TESTS") != "" {
		cases = append(cases, generated(t, "onnx_node_cases.py")...)
	}
	absurd := map[string][]any{
		"int64":   {int64(1 << 27), int64(1 << 40), int64(math.MaxInt64), int64(math.MinInt64)},
		"int32":   {int32(1 << 27), int32(math.MinInt32)},
		"float32": {float32(1 << 24), float32(math.Inf(1)), float32(math.NaN())},
	}
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	for _, c := range cases {
		if len(c.Runs) == 0 || len(c.Model) > 2000 {
			continue
		}
		for name, v := range c.Runs[0].Inputs {
			// A long loop rightly makes garbage until it is cancelled.
			if v == nil || len(v.Data) == 0 || len(v.Data) > 64 || name == "trip_count" {
				continue
			}
			for _, value := range absurd[v.Type] {
				changed, inputs, last := *v, maps.Clone(c.Runs[0].Inputs), littleEndian(value)
				changed.Data, inputs[name] = slices.Concat(v.Data[:len(v.Data)-len(last)], last), &changed
				before := allocated()
				if loadAndRun(t, c.Model, inputs); allocated()-before > 64<<20 {
					t.Errorf("%s took %d MiB of Go's heap with %v in %s", c.Name, (allocated()-before)>>20, value, name)
				}
			}
		}
	}
}
