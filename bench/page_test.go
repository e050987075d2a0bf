package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// invent gives a row's sides these seconds, and 100 MiB more memory each than the last.
// A side with no seconds did not run.
func (r *results) invent(t *testing.T, name string, seconds ...[]float64) measurement {
	row := find(t, name)
	m := measurement{Threads: 2, Sizes: row.sizes}
	for i, s := range row.sides {
		each := &sample{Name: s.name, Missing: "no `such`\n<!-- end --> file"}
		if i < len(seconds) && seconds[i] != nil {
			each = &sample{Name: s.name, Seconds: seconds[i], LoadedBytes: 50 << 20, PeakBytes: int64(i+1) * 100 << 20, Trace: []point{{0, 0}, {0.5, 4096}}}
		}
		m.Sides = append(m.Sides, each)
	}
	r.Trials[trial{row, 2}.key()] = m
	return m
}

func TestTables(t *testing.T) {
	r := newResults()
	r.invent(t, "minilm-32", []float64{4, 1, 2}, []float64{8}, []float64{1.6}, []float64{9}, []float64{9})
	r.invent(t, "gpt2-f32", []float64{1}, []float64{2}, nil, []float64{1.05}, []float64{4}, []float64{0.9})
	r.invent(t, "matmul-64", []float64{1}, []float64{4}, []float64{8})
	r.invent(t, "matmul-128", []float64{9}, []float64{2}, []float64{1})
	r.invent(t, "cancel-steps", []float64{0.001, 0.06, 0.002})
	r.invent(t, "growth-size", []float64{12}, []float64{1})
	r.invent(t, "add", []float64{1e-7})
	r.invent(t, "loop-gradient", []float64{1}, []float64{1}).Sides[0].Figures = map[string]float64{peakFigure: 15 << 20}
	r.invent(t, "distilgpt2-train", []float64{1}, []float64{1}).Sides[0].Figures = map[string]float64{stateFigure: 40 << 20}
	var got string
	for _, name := range sections {
		got += r.section(name)
	}
	for _, want := range []string{
		"| texts/s | 16.0 (8.0–32.0) | 4.00 (4.00–4.00) | 20.0 (20.0–20.0) | 3.56 (3.56–3.56) | 3.56 (3.56–3.56) | 0.80 × ONNX Runtime | ≥ 1.1 | **missed** |",
		"| – peak resident | MiB | 100 | 200 | 300 | 400 | 500 | 0.50 × transformers | ≤ 0.5 | met |",
		"| MiB | 50.0 | 150 | 250 | 350 | 450 | 0.33 × transformers |  |  |",
		"| 32.0 (32.0–32.0) |  | 61.0 (61.0–61.0) | 16.0 (16.0–16.0) | 71.1 (71.1–71.1) | 1.05 × llama.cpp | ≥ 1.1 | **missed** |",
		"| 2.00 × transformers | ≥ 1.5 | met |",
		"| 0.90 × the limit | ≥ 0.85 | met |",
		"ONNX Runtime did not run, and ratios leave it out: `no 'such' <!- end --> file`",
		"| 0.67 × the fastest | ≥ 1 | **missed** |",
		"| 0.94 × PyTorch | ≥ 0.9 | met |",
		"| 2.00 (1.00–60.00) |  | all ≤ 50 | **missed** |",
		"| 12.00 × usual | ≤ 11 | **missed** |",
		"|  | ≥ 8 | not measured |",
		"| 1.25 × the least | ≤ 1.1 | **missed** |",
		"| MiB | 10.0 | 110 | 0.091 × PyTorch | ≤ 0.8 | met |",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %s", want)
		}
	}
	if t.Failed() {
		t.Log(got)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// publishCopy writes results into a copy of the pages, and returns the copy's docs folder.
func publishCopy(t *testing.T, r *results) string {
	t.Helper()
	docs := filepath.Join(t.TempDir(), "docs")
	if err := os.MkdirAll(filepath.Join(docs, filepath.Dir(tablesPage)), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, file := range []string{readmePage, summaryPage, tablesPage} {
		if err := writeFile(filepath.Join(docs, file), read(t, "../docs", file)); err != nil {
			t.Fatal(err)
		}
	}
	if err := r.publish(docs); err != nil {
		t.Fatal(err)
	}
	return docs
}

func TestThePagesAreWhatTheResultsSay(t *testing.T) {
	stored, err := loadResults("../docs")
	if err != nil {
		t.Fatal(err)
	}
	pages, err := stored.pages("../docs")
	if err != nil {
		t.Fatal(err)
	}
	for file, text := range pages {
		if text != read(t, "../docs", file) {
			t.Errorf("%s is out of date; run go run -C bench . --write", file)
		}
	}
}

func TestTheSummary(t *testing.T) {
	for _, h := range headlines {
		find(t, h.row)
	}
	r := newResults()
	r.invent(t, "minilm-32", []float64{4, 1, 2}, []float64{8}, []float64{1.6}, []float64{9}, []float64{9})
	r.invent(t, "gpt2-f32", []float64{1}, []float64{2}, nil, []float64{1.05}, []float64{4}, []float64{0.9})
	r.invent(t, "distilgpt2-train", []float64{1}, []float64{3}).Sides[0].Figures = map[string]float64{stateFigure: 40 << 20}
	r.invent(t, "chain", []float64{9}, []float64{3})
	r.invent(t, "onnx-vit", []float64{2}, []float64{1})
	r.Trials["resnet-1/2"] = measurement{Threads: 2, Sizes: find(t, "resnet-1").sizes, Failure: "it crashed", Machine: "an abacus"}
	docs := publishCopy(t, r)
	for file, wanted := range map[string][]string{
		summaryPage: {
			"batches of 32 | 16.0 texts/s | 0.80 × ONNX Runtime | 0.33 × transformers |\n",
			"greedy decoding | 64.0 tokens/s | 1.05 × llama.cpp |  |\n",
			"distilgpt2 | 512 tokens/s | 3.00 × PyTorch | 0.091 × PyTorch |\n",
			"one image at a time † | **failed** |",
			"† On another machine: an abacus.",
		},
		readmePage: {"distilgpt2 | 512 tokens/s | 3.00 × PyTorch |\n", "Weakest: ViT-B/16, from an ONNX file | 2000 ms | 0.50 × ONNX Runtime |\n", "Measured on " + r.Machine},
	} {
		page := read(t, docs, file)
		for _, want := range wanted {
			if !strings.Contains(page, want) {
				t.Errorf("%s has no %q", file, want)
			}
		}
	}
	if strings.Contains(read(t, docs, summaryPage), "chained") || strings.Contains(read(t, docs, readmePage), "batches of 32") {
		t.Error("a page shows a row that is not among its headlines")
	}
}

func TestRunningSomeRowsKeepsTheOthers(t *testing.T) {
	before := newResults()
	kept := before.invent(t, "loop-concat", []float64{1}, []float64{3})
	docs := publishCopy(t, before)
	if err := run([]string{"--docs", docs, "--rows", "cancel-steps", "--threads", "2", "--rounds", "2"}); err != nil {
		t.Fatal(err)
	}
	after, err := loadResults(docs)
	if err != nil || !reflect.DeepEqual(after.Trials["loop-concat/2"], kept) || len(after.Trials["cancel-steps/2"].Sides[0].Seconds) != 2 {
		t.Fatalf("got %+v, %v", after, err)
	}
	page := read(t, docs, tablesPage)
	for _, want := range []string{"3.00 × PyTorch", "Cancelling a Steps loop", "(concat.svg)", "## Growth"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page has no %q", want)
		}
	}
	for _, p := range plots {
		var svg struct {
			Text []string `xml:"text"`
		}
		if err := xml.Unmarshal([]byte(read(t, docs, "performance", p.name+".svg")), &svg); err != nil || !strings.Contains(strings.Join(svg.Text, " "), "PyTorch") {
			t.Errorf("%s: %v, with %q", p.name, err, svg.Text)
		}
	}
	if err := run([]string{"--docs", docs, "--write"}); err != nil || read(t, docs, tablesPage) != page {
		t.Errorf("writing again changed the page (%v)", err)
	}
}

func TestRowsFromAnotherMachineAreMarked(t *testing.T) {
	other := newResults()
	other.Machine = "an abacus"
	other.invent(t, "chain", []float64{1}, []float64{3})
	docs := publishCopy(t, other)
	if err := run([]string{"--docs", docs, "--rows", "cancel-steps", "--threads", "2", "--rounds", "1"}); err != nil {
		t.Fatal(err)
	}
	page := read(t, docs, tablesPage)
	for _, want := range []string{"an abacus. Measured", "| Ten chained elementwise operations on 64 MiB |", "256³ products † |", "† On another machine: " + describeMachine()} {
		if !strings.Contains(page, want) {
			t.Errorf("some rows: the page lacks %q", want)
		}
	}
	if r, err := resultsToExtend(docs, false); err != nil || len(r.Trials) != 0 || r.Machine != describeMachine() {
		t.Errorf("all rows: got %+v, %v", r, err)
	}
}

func TestALostMarkerIsNamed(t *testing.T) {
	docs := publishCopy(t, newResults())
	if err := writeFile(filepath.Join(docs, tablesPage), strings.Replace(read(t, docs, tablesPage), endMarker, "", 1)); err != nil {
		t.Fatal(err)
	}
	if err := newResults().publish(docs); err == nil || !strings.Contains(err.Error(), "results.md: the page needs <!-- bench: speed plot") {
		t.Errorf("got %v", err)
	}
}
