package main

import (
	"archive/zip"
	"context"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/npy"
)

const (
	arrayCases  = "../../onnx/testdata/arrays/" // from reference/onnx_arrays.py
	engineCases = "../../engine/"
)

func runModel(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	testkit.CheckHoldings(t)
	var out, errs strings.Builder
	code = run(t.Context(), append([]string{"run"}, args...), &out, &errs)
	return code, out.String(), errs.String()
}

// members returns the bytes of each array in an .npz file.
func members(t *testing.T, path string) map[string]string {
	t.Helper()
	archive, err := zip.OpenReader(path)
	testkit.Must(t, err)
	defer archive.Close()
	all := map[string]string{}
	for _, f := range archive.File {
		r, err := f.Open()
		testkit.Must(t, err)
		data, err := io.ReadAll(r)
		testkit.Must(t, err)
		all[strings.TrimSuffix(f.Name, ".npy")] = string(data)
	}
	return all
}

func savedArray[T ebb.Element](t *testing.T, name string, values []T, shape ...int) string {
	s, path := ebb.NewScope(), filepath.Join(t.TempDir(), name)
	defer s.Close()
	testkit.Must(t, npy.Save(path, ebb.FromSlice(s, values, shape...)))
	return path
}

func wantNear(t *testing.T, got, want ebb.Tensor) {
	t.Helper()
	s := ebb.NewScope()
	defer s.Close()
	worst, err := ebb.ToSlice[float64](s.Max(s.Abs(s.Sub(s.Cast(got, ebb.Float64), s.Cast(want, ebb.Float64)))))
	if err != nil || got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()) || !(worst[0] <= 1e-5) {
		t.Errorf("got %v, want %v (%v)", got, want, err)
	}
}

func TestRunWritesWhatNumPyWould(t *testing.T) {
	hideEngines(t)
	want := members(t, arrayCases+"types_out.npz")
	for _, given := range []string{"types_in.npz", "types_converted.npz", "types_bytes.npz"} {
		output := filepath.Join(t.TempDir(), "out.npz")
		if code, _, stderr := runModel(t, arrayCases+"types.onnx", "--input", arrayCases+given, "--output", output); code != 0 {
			t.Fatalf("%s: exit %d with %s", given, code, stderr)
		}
		if got := members(t, output); !maps.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", given, got, want)
		}
	}
}

func TestRunAScikitLearnPipeline(t *testing.T) {
	output, expected := filepath.Join(t.TempDir(), "out.npz"), arrayCases+"pipeline_out.npz"
	code, _, stderr := runModel(t, arrayCases+"pipeline.onnx", arrayCases+"pipeline_in.npz", "-o", output)
	if code != 0 || !strings.Contains(stderr, `no use for the arrays ["ids"]`) {
		t.Fatalf("exit %d with %s", code, stderr)
	}
	got, want := members(t, output), members(t, expected)
	const probabilities = "output_probability"
	if got[probabilities] = want[probabilities]; !maps.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	s := testkit.Scope(t)
	tables := make([]ebb.Tensor, 2)
	for i, path := range []string{output, expected} {
		arrays, err := npy.LoadArrays(s, path, probabilities)
		testkit.Must(t, err)
		tables[i] = arrays[probabilities]
	}
	wantNear(t, tables[0], tables[1])
}

func TestRunOnEachEngine(t *testing.T) {
	for name, c := range map[string]struct{ model, sample, inputs, outputs, flags string }{
		"interpreter": {"onnx/testdata/layers.onnx", "onnx/testdata/layers.npz", "x shift", "scores best", ""},
		"external":    {"onnx/testdata/lookup.onnx", "onnx/testdata/lookup.npz", "ids", "rows", "--budget=1MiB"},
		"onnx":        {"onnx/testdata/layers.onnx", "onnx/testdata/layers.npz", "x shift", "scores best", "--engine=onnx"},
		"tensorflow":  {"tensorflow/testdata/scorer", "tensorflow/testdata/scorer.npz", "ids x", "best scores", ""},
	} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && name == "tensorflow" {
				t.Skip("-short: loads a large library")
			}
			s, dir := testkit.Scope(t), t.TempDir()
			sample, err := npy.LoadNPZ(s, engineCases+c.sample)
			testkit.Must(t, err)
			args := append([]string{"run", engineCases + c.model, "--output", dir + "/out.npz"}, strings.Fields(c.flags)...)
			for i, name := range strings.Fields(c.inputs) {
				file := filepath.Join(dir, "a=b"+name+".npy")
				testkit.Must(t, npy.Save(file, sample["in"+string(rune('0'+i))]))
				args = append(args, "--input", name+"="+file)
			}
			succeed(t, "", args...)
			got, err := npy.LoadNPZ(s, dir+"/out.npz")
			testkit.Must(t, err)
			for i, name := range strings.Fields(c.outputs) {
				wantNear(t, got[name], sample["out"+string(rune('0'+i))])
			}
		})
	}
}

func TestRunPrintsWithoutAnOutput(t *testing.T) {
	three, long := savedArray(t, "x.npy", []float64{1, 2.5, 3}, 3), savedArray(t, "last.npy", make([]int32, 30), 30)
	ids := savedArray(t, "ids.npy", []int32{2, 5, 3}, 1, 3)
	for want, args := range map[string][]string{
		"parts.0  float32 [2]\n  1 2.5\nparts.1  float32 [1]\n  3\n": {arrayCases + "split.onnx", three, "-i", "sizes=" + savedArray(t, "a.npy", []uint8{2, 1}, 2)},
		"longer.0  float32 [3]\n  1 2.5 3\nlonger.1  float32 [30]\n  " + strings.Repeat("0 ", shownValues) + "...\n": {
			arrayCases + "sequences.onnx", "-i", "items.0=" + three, "-i", long},
		"y  float32 [1 3]\n  0 2.5 1\n": {
			arrayCases + "words.onnx", "-i", "counts=" + three, "-i", "counts.keys=" + arrayCases + "keys.npy"},
		"  1 18446744073709551615\n":      {arrayCases + "types.onnx", arrayCases + "types_in.npz"},
		"rows  float32 [2 4]\n":           {engineCases + "onnx/testdata/lookup.onnx", "-i", savedArray(t, "any=thing.npy", []int32{9, 0}, 2)},
		"last_hidden_state  float32 [1 3": {tinyBERT, "-i", "input_ids=" + ids, "-i", "attention_mask=" + ids, "-i", "token_type_ids=" + savedArray(t, "t.npy", make([]bool, 3), 1, 3)},
	} {
		if code, stdout, stderr := runModel(t, args...); code != 0 || !strings.Contains(stdout, want) {
			t.Errorf("%q: exit %d with %q and %s, want %q", args, code, stdout, stderr, want)
		}
	}
}

func TestRunNamesTheCauseAndWritesNothing(t *testing.T) {
	lookup, layers := engineCases+"onnx/testdata/lookup.onnx", engineCases+"onnx/testdata/layers.onnx"
	ids, output := savedArray(t, "a.npy", []int64{1}, 1), saved(t, "out.npz", "old")
	for want, args := range map[string][]string{
		"needs an --input for x (float32 [? 8]), shift": {layers},
		`no input "id": it takes ids (int64 [?])`:       {lookup, "-i", "id=" + ids},
		"say which input":                     {layers, "-i", ids},
		"given twice":                         {lookup, ids, ids},
		"absent.npy":                          {lookup, "-i", "ids=absent.npy"},
		"absent.onnx":                         {"absent.onnx"},
		"is not an exported model":            {"main.go"},
		"the MODEL comes first":               {ids, lookup},
		"a value that int64 cannot hold":      {lookup, savedArray(t, "a.npy", []float64{1.5}, 1)},
		"float64, with a value that float32":  {arrayCases + "sequences.onnx", "-i", "last=" + savedArray(t, "a.npy", []float64{1e300}, 1)},
		"int64, with a value that float32":    {arrayCases + "sequences.onnx", "-i", "last=" + savedArray(t, "a.npy", []int64{1<<24 + 1}, 1)},
		"with a value that int64":             {lookup, savedArray(t, "a.npy", []float32{float32(math.NaN())}, 1)},
		"holds string, and must hold int64":   {lookup, arrayCases + "keys.npy"},
		"astype(str)":                         {lookup, arrayCases + "pipeline_in.npz"},
		"and the model takes ids":             {lookup, arrayCases + "types_in.npz"},
		"an earlier item":                     {arrayCases + "sequences.onnx", "-i", "items.1=" + ids, "-i", "last=" + ids},
		"is given int64 [1 1]":                {lookup, savedArray(t, "a.npy", []int64{1}, 1, 1)},
		"99":                                  {lookup, savedArray(t, "a.npy", []int64{99}, 1)},
		"out of memory":                       {lookup, "--budget", "100kB", savedArray(t, "a.npy", make([]int64, 10000), -1)},
		"org.example.Ebb; org.example.Flow\n": {arrayCases + "unknown.onnx"},
		"--weights int8 cannot change":        {lookup, ids, "--weights", "int8"},
		"is the model itself":                 {lookup, ids, "--onnx-file", "a.onnx"},
		"only torch runs":                     {"model.pt2", "--engine", "onnx"},
		"must end in .npz":                    {lookup, ids, "-o", "out.json"},
		"would overwrite the input":           {lookup, ids, "-o", ids},
		"--output: ":                          {lookup, ids, "-o", "absent/out.npz"},
		"gives 7 arrays":                      {arrayCases + "types.onnx", arrayCases + "types_in.npz", "-o", ids},
	} {
		code, _, stderr := runModel(t, append([]string{"-o", output}, args...)...)
		if code == 0 || !strings.Contains(stderr, want) || strings.Contains(want, "org.example") && !strings.Contains(stderr, "--engine onnx") {
			t.Errorf("%q: exit %d with %q, want %q", args, code, stderr, want)
		}
	}
	wantUntouched(t, output)
}

func wantUntouched(t *testing.T, output string) {
	t.Helper()
	files, _ := fs.Glob(os.DirFS(filepath.Dir(output)), "*")
	if data, err := os.ReadFile(output); err != nil || string(data) != "old" || len(files) != 1 {
		t.Errorf("the folder has %q, and the output %.20q (%v)", files, data, err)
	}
}

func TestRunStopsWhenInterrupted(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	before, output := testkit.Holdings(ebb.ReadStats()), saved(t, "out.npz", "old")
	if code := run(ctx, []string{"run", arrayCases + "endless.onnx", "-o", output}, io.Discard, io.Discard); code != exitInterrupted {
		t.Errorf("exit %d", code)
	}
	wantUntouched(t, output)
	for start := time.Now(); testkit.Holdings(ebb.ReadStats()) != before; time.Sleep(time.Millisecond) {
		if time.Since(start) > 10*time.Second {
			t.Fatal("the run goes on")
		}
	}
}

func TestInspectDescribesAnyONNXFile(t *testing.T) {
	hideEngines(t)
	for name, wants := range map[string][]string{
		"pipeline": {"input coast string [? 1]", "output output_probability sequence of map from string to float32", "for the engine cpu"},
		"types":    {"output /same/uint64 uint64 [?]"},
		"unknown":  {"input x complex64 [2]", "org.example.Ebb; org.example.Flow", "--engine onnx"},
	} {
		code, stdout, stderr := inspect(t, arrayCases+name+".onnx")
		for _, want := range wants {
			if code != 0 || !strings.Contains(strings.Join(strings.Fields(stdout), " "), want) {
				t.Errorf("exit %d with %s%s, want %q", code, stdout, stderr, want)
			}
		}
	}
	if code, _, stderr := inspect(t, saved(t, "model.onnx", "<html>")); code != exitFailure || !strings.Contains(stderr, "HTML") {
		t.Errorf("exit %d with %q", code, stderr)
	}
}

func TestTaskCommandsRunExports(t *testing.T) {
	hideEngines(t)
	archive, err := zip.OpenReader("../../models/testdata/exports.zip") // from reference/export_cases.py
	testkit.Must(t, err)
	defer archive.Close()
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, archive))
	for line, want := range map[string]string{
		"embed albert --text=sea --onnx-file=onnx/model_quantized.onnx": "]",
		"embed swin-vectors " + goodPhoto:                               `"vector":[`,
		"classify mobilenet " + goodPhoto:                               "LABEL_2",
		"classify deberta-v2 --text=sea":                                "entailment",
		"classify deberta-v2 --text=sea --labels=wet,dry":               "dry",
		"rerank deberta tide --text=sea":                                `"score"`,
		"entities entities --text=sea":                                  `"entities"`,
		"answer answerer tide --text=sea":                               `"answer"`,
	} {
		words := strings.Fields(line)
		if code, stdout, stderr := runTask(t, words[0], filepath.Join(dir, words[1]), words[2:]...); code != 0 || !strings.Contains(stdout, want) {
			t.Errorf("ebb %s: exit %d with %q and %q", line, code, stdout, stderr)
		}
	}
}
