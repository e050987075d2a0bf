package onnx_test

import (
	"bufio"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/onnx"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/npy"
)

// BenchmarkAgainstPython times runs that each make new results and drop them, in turns
// with the same from the python3 on the path, on as many threads. It reports the median
// of the turns' ratios, where under 1 is faster than Python.
func BenchmarkAgainstPython(b *testing.B) {
	need(b)
	s := ebb.NewScope()
	defer s.Close()
	b.Run("layers", func(b *testing.B) {
		race(b, s, "testdata/layers.onnx", 2000, map[string]ebb.Tensor{"x": s.Ones(ebb.Float32, 5, 8), "shift": s.Ones(ebb.Float32, 5, 3)})
	})
	for _, c := range []struct{ texts, tokens, runs int }{{1, 16, 15}, {1, 128, 4}, {8, 128, 1}} {
		b.Run(fmt.Sprintf("MiniLM/%dx%d", c.texts, c.tokens), func(b *testing.B) {
			ids := s.Reshape(s.Arange(ebb.Int64, 0, float64(c.texts*c.tokens), 1), c.texts, c.tokens)
			race(b, s, testmodel.File(b, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), c.runs,
				map[string]ebb.Tensor{"input_ids": ids, "attention_mask": s.OnesLike(ids), "token_type_ids": s.ZerosLike(ids)})
		})
	}
}

func race(b *testing.B, s ebb.Scope, path string, runs int, named map[string]ebb.Tensor) {
	s = s.Child()
	defer s.Close()
	model, feeds := must(onnx.Load(s, path)), filepath.Join(b.TempDir(), "inputs.npz")
	var inputs, outputs []ebb.Tensor
	for _, port := range model.Inputs() {
		inputs = append(inputs, named[port.Name])
	}
	timeGo := func() float64 {
		start := time.Now()
		for range runs {
			outputs = model.ForwardAll(s, inputs, outputs[:0])
			for _, t := range outputs {
				t.Release()
			}
		}
		return time.Since(start).Seconds()
	}

	peer := exec.CommandContext(b.Context(), "python3", "../../reference/onnx_speed.py", path, feeds, fmt.Sprint(ebb.Threads()))
	requests, replies := must(peer.StdinPipe()), bufio.NewReader(must(peer.StdoutPipe()))
	if err := errors.Join(npy.SaveNPZ(feeds, named), peer.Start()); err != nil {
		b.Fatal(err)
	}
	defer func() { _, _ = requests.Close(), peer.Wait() }()
	timePython := func() (seconds float64) {
		fmt.Fprintln(requests, runs)
		if _, err := fmt.Fscanln(replies, &seconds); err != nil {
			b.Fatalf("python3 needs onnxruntime: %v", err)
		}
		return seconds
	}

	timePython()
	timeGo()
	var ours, theirs, ratios []float64
	for b.Loop() {
		their, our := timePython(), timeGo()
		time.Sleep(10 * time.Millisecond) // as Python does, until its threads have stopped spinning
		ours, theirs, ratios = append(ours, our), append(theirs, their), append(ratios, our/their)
	}
	if err := s.Err(); err != nil {
		b.Fatal(err)
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	b.ReportMetric(median(ours)*1e9/float64(runs), "ns/op")
	b.ReportMetric(median(theirs)*1e9/float64(runs), "python-ns/op")
	b.ReportMetric(median(ratios), "x-python")
}
