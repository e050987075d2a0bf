package main

import (
	"context"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/bench/internal/worker"
)

// The test program stands in for the command as a worker.
func TestMain(m *testing.M) {
	if os.Getenv(workerVariable)+os.Getenv(conformanceVariable) != "" {
		main()
		return
	}
	m.Run()
}

func find(t *testing.T, name string) *row {
	t.Helper()
	i := slices.IndexFunc(rows, func(r *row) bool { return r.name == name })
	if i < 0 {
		t.Fatalf("there is no row %s", name)
	}
	return rows[i]
}

func TestEverySideHasItsWork(t *testing.T) {
	sources := map[string]string{
		pytorch.name: "python/peer_torch.py", transformers.name: "python/peer_torch.py", onnxRuntime.name: "python/peer_onnx.py",
		llamaConda.name: "python/peer_llama.py", llamaNative.name: "python/peer_llama.py",
		openVINO.name: "python/peer_openvino.py", torchCompile.name: "python/peer_networks.py",
		tokenizers.name: "python/peer_tokenizers.py",
		gonum.name:      "go/gonum/main.go", gomlx.name: "go/gomlx/main.go", gorgonia.name: "go/gorgonia/main.go",
		djl.name: "java/Djl.java", djlByHand.name: "java/Djl.java", tensorFlow.name: "java/TensorFlowJava.java",
	}
	for _, r := range rows {
		if find(t, r.name) != r || works[r.work] == nil || !slices.Contains(sections, r.section) {
			t.Errorf("%s: its name is taken, or its work or section is unknown", r.name)
		}
		defined := regexp.MustCompile(`(?m)^def ` + r.work + `\(|^` + r.work + ` = |"` + r.work + `"(:| ->)`)
		for _, s := range r.sides {
			if sources[s.name] == "" || r.work == "first_token" {
				continue
			}
			if text, err := os.ReadFile(filepath.Join("peers", sources[s.name])); !defined.Match(text) {
				t.Errorf("%s: %s has no %s (%v)", r.name, sources[s.name], r.work, err)
			}
		}
	}
}

// A step that leaked would be timed on a heap that grows.
func TestStepsHoldNothingMore(t *testing.T) {
	for _, r := range rows {
		if r.model != "" || r.name == "cancel-matmul" || r.section == "limits" || slices.Contains(engineRows, r) || slices.Contains(onnxRows, r) {
			continue
		}
		s := ebb.NewScope()
		j, err := prepare(t.Context(), s, worker.Order{Work: r.work, Threads: 2, Sizes: choose(r.quick != nil, r.quick, r.sizes)})
		if err != nil {
			t.Fatalf("%s: %v", r.name, err)
		}
		// Only the heap row leaves tensors to collection, which would hide the leaks of others.
		ebb.SetAutoCollect(r.section == "heap")
		held := func() ebb.Stats {
			if r.section == "heap" {
				ebb.Collect()
			}
			return s.Stats()
		}
		before := held()
		_, err = j.Time(2)
		if after := held(); err != nil || after.LiveTensors != before.LiveTensors || after.LiveBytes != before.LiveBytes {
			t.Errorf("%s: %v, with %+v and then %+v", r.name, err, before, after)
		}
		ebb.SetAutoCollect(true)
		runtime.KeepAlive(j)
		if err := s.Close(); err != nil {
			t.Errorf("%s: %v", r.name, err)
		}
	}
}

func TestWorkersThatAreBuiltAloneAgreeWithThisOne(t *testing.T) {
	set, err := parse([]string{"--quick"})
	if err != nil {
		t.Fatal(err)
	}
	r := *find(t, "loop-predict")
	r.sides = []side{r.sides[0], {name: "whole", start: startSelf}}
	if m, err := measure(t.Context(), set, trial{&r, 1}); err != nil || m.Sides[0].Missing+m.Sides[1].Missing != "" {
		t.Errorf("got %v, and %+v", err, m)
	}
	if _, err := startAlone("work_onnx.go")(t.Context(), &set.installs, &worker.Order{}); err != nil {
		t.Error(err)
	}
}

func TestAPeerThatCannotRunIsNoted(t *testing.T) {
	r := *find(t, "chain")
	r.sides = []side{
		ours,
		{name: "absent", start: func(context.Context, *installs, *worker.Order) (*exec.Cmd, error) {
			return nil, errors.New("no compiler")
		}},
		{name: "broken", start: startSelf, adjust: func(o *worker.Order) { o.Work = "juggle" }},
		{name: "twin", start: startSelf},
		{name: "unwanted", start: startSelf},
	}
	m, err := measure(t.Context(), &settings{quick: true, rounds: 3, without: regexp.MustCompile("^un")}, trial{&r, 1})
	if err != nil {
		t.Fatal(err)
	}
	if m.Sides[1].Missing != "no compiler" || !strings.Contains(m.Sides[2].Missing, "juggle") || len(m.Sides[0].Seconds) != 3 || len(m.Sides[3].Seconds) != 3 || m.Sides[4].Seconds != nil {
		t.Errorf("got %+v, %+v, %+v, %+v and %+v", m.Sides[0], m.Sides[1], m.Sides[2], m.Sides[3], m.Sides[4])
	}
}

func TestAPeerThatDisagreesFailsTheRow(t *testing.T) {
	r := *find(t, "chain")
	r.sides = []side{ours, {name: "other", start: startSelf, adjust: func(o *worker.Order) { o.Work = "add" }}}
	if _, err := measure(t.Context(), &settings{quick: true}, trial{&r, 1}); err == nil || !strings.Contains(err.Error(), "beside other: the results differ") {
		t.Errorf("got %v", err)
	}
}

func TestCompare(t *testing.T) {
	theirs := []float64{1, -100}
	for _, ours := range [][]float64{nil, {1}, {1.2, -100}, {1, -99}, {math.NaN(), -100}} {
		if compare(ours, theirs, 0, 1e-3) == nil {
			t.Errorf("%v passes for %v", ours, theirs)
		}
	}
	if err := errors.Join(compare([]float64{1.05, -100}, theirs, 0, 1e-3), compare([]float64{1, 7}, theirs, 1, 0)); err != nil {
		t.Error(err)
	}
}

func TestCompareDirections(t *testing.T) {
	theirs := []float64{3, 4}
	for _, ours := range [][]float64{nil, {4, 3}, {0, 0}, {math.NaN(), 4}} {
		if compareDirections(ours, theirs, 0.97) == nil {
			t.Errorf("%v passes for %v", ours, theirs)
		}
	}
	if err := compareDirections([]float64{8, 6}, theirs, 0.95); err != nil {
		t.Error(err)
	}
}

func TestOfflineNeedsNoCacheAndLeavesNothing(t *testing.T) {
	empty := t.TempDir()
	for _, variable := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData", "HF_HOME", "TMPDIR", "TMP"} {
		t.Setenv(variable, empty)
	}
	t.Chdir(empty)
	if err := run([]string{"--offline", "--quick", "--rows", "minilm-1-query", "--threads", "2", "--without", "."}); err != nil {
		t.Fatal(err)
	}
	if left, err := os.ReadDir(empty); err != nil || len(left) > 0 {
		t.Errorf("it left %v (%v)", left, err)
	}
}

func TestScalingTable(t *testing.T) {
	trials, err := pick(scalingRows, "minilm-32", scalingThreads(5))
	if err != nil {
		t.Fatal(err)
	}
	r := newResults()
	for i, seconds := range []float64{8, 4, 3.2} {
		r.Trials[trials[i].key()] = measurement{Threads: trials[i].threads, Sides: []*sample{
			{Name: ours.name, Seconds: []float64{seconds}}, {Name: onnxRuntime.name, Seconds: []float64{4}}, {Name: pytorch.name, Missing: "no torch"},
		}}
	}
	got := r.scalingTable(trials)
	for _, want := range []string{
		"| With 1 thread | With 2 threads | With 4 threads |\n", "| ebb | 4.00 (1.0×) | 8.00 (2.0×) | 10.0 (2.5×) |",
		"| 0.50 × ONNX Runtime | 1.000 × ONNX Runtime | 1.25 × ONNX Runtime |", "PyTorch did not run: `no torch`",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %s in\n%s", want, got)
		}
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	empty := t.TempDir()
	for want, args := range map[string][]string{
		"no row matches":      {"--rows", "nothing"},
		"--rows":              {"--rows", "("},
		"--threads":           {"--threads", "2,0"},
		"--rounds":            {"--rounds", "-1"},
		"--python":            {"--python", empty},
		"--write cannot":      {"--write", "--quick"},
		"--offline cannot":    {"--offline", "--write"},
		"unexpected argument": {"add"},
		".md":                 {"--docs", empty},
	} {
		if err := run(args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", args, err, want)
		}
	}
}

func TestAnInstallIsKeptUntilItsRecipeChanges(t *testing.T) {
	for _, variable := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(variable, t.TempDir())
	}
	fills := 0
	install := func(in *installs, recipe string, result error) error {
		_, err := in.cached("peer", recipe, nil, func(string) error { fills++; return result })
		return err
	}
	first, cut := &installs{}, errors.New("cut short")
	if !errors.Is(install(first, "1", cut), cut) || !errors.Is(install(first, "1", nil), cut) || fills != 1 {
		t.Errorf("a failed install was tried %d times in one run", fills)
	}
	for _, recipe := range []string{"1", "1", "2"} {
		if err := install(&installs{}, recipe, nil); err != nil {
			t.Fatal(err)
		}
	}
	if fills != 3 {
		t.Errorf("filled %d times, want 3", fills)
	}
}
