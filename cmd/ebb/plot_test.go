package main

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
)

const timelineHeader = `[{"ph":"M","args":{"ebb_timeline":1}}`

// traceOf runs work as a subcommand with --trace.
func traceOf(t *testing.T, work func(ebb.Scope) error) (trace string, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trace.json")
	cmd := withTrace(&cobra.Command{SilenceErrors: true, SilenceUsage: true, RunE: func(*cobra.Command, []string) error {
		return work(ebbtest.Scope(t, ebb.WithBudget(1<<20)))
	}})
	cmd.SetArgs([]string{"--trace", path})
	err = cmd.Execute()
	data, readErr := os.ReadFile(path)
	if readErr != nil {
		t.Fatal(readErr)
	}
	return string(data), err
}

func plotOf(t *testing.T, trace string, flags ...string) (svg, stderr string, code int) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trace.json")
	if err := os.WriteFile(path, []byte(trace), 0o600); err != nil {
		t.Fatal(err)
	}
	var out, errs strings.Builder
	code = run(t.Context(), append([]string{"plot", path}, flags...), &out, &errs)
	return out.String(), errs.String(), code
}

// svgTexts checks that a picture is well formed, and joins its texts with bars.
func svgTexts(t *testing.T, svg string) string {
	t.Helper()
	var doc struct {
		Texts []string `xml:"g>text"`
	}
	if err := xml.Unmarshal([]byte(svg), &doc); err != nil || strings.Contains(svg, "NaN") || strings.Contains(svg, "Inf") {
		t.Fatalf("%v in\n%s", err, svg)
	}
	return strings.Join(doc.Texts, "|")
}

func TestPlotListsWhatHeldThePeak(t *testing.T) {
	trace, err := traceOf(t, func(s ebb.Scope) error {
		s.Eye(ebb.Uint8, 8).Release()
		for range 2 {
			ebb.FromSlice(s, make([]uint8, 1024), 1024)
		}
		s.Arange(ebb.Float32, 0, 1024, 1).Release()
		s.Linspace(ebb.Float32, 0, 1, 256)
		return s.Zeros(ebb.Uint8, 2<<20).Err()
	})
	if err == nil {
		t.Fatal("the subcommand's error was lost")
	}
	svg, stderr, code := plotOf(t, trace)
	if code != 0 {
		t.Fatal(stderr)
	}
	texts := svgTexts(t, svg)
	for _, want := range []string{"A peak of 6 KiB", "ended with 3 KiB live", "|line|4 KiB|1|Arange|float32[1024]|ebb/plot_test.go:", "|2 KiB|2|FromSlice|uint8[1024]|"} {
		if !strings.Contains(texts, want) {
			t.Errorf("no %q in %q", want, texts)
		}
	}
	if strings.Contains(texts, "Eye") || strings.Contains(texts, "Linspace") {
		t.Errorf("a storage from before or after the peak is listed: %q", texts)
	}

	if resaved, _, _ := plotOf(t, "\ufeff"+strings.ReplaceAll(trace, "\n", "\r\n")); resaved != svg {
		t.Error("a byte-order mark and CRLF changed the picture")
	}
	path := filepath.Join(t.TempDir(), "out.svg")
	printed, _, _ := plotOf(t, trace, "-o", path)
	if saved, err := os.ReadFile(path); string(saved) != svg || printed != "" {
		t.Errorf("-o printed %d bytes and saved %d: %v", len(printed), len(saved), err)
	}
	for size := 1; size < len(trace)-1; size++ {
		if _, err := readTimeline(t.Context(), strings.NewReader(trace[:size])); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("the first %d bytes gave %v", size, err)
		}
	}
}

func TestPlotUsesTheSizeAtThePeak(t *testing.T) {
	svg, _, _ := plotOf(t, timelineHeader+`,{"ph":"b","id":"1","name":"Sort","args":{"bytes":64}},
		{"ph":"n","id":"1","args":{"bytes":512}},{"ph":"n","id":"1","args":{"bytes":64}},{"ph":"i","args":{"merged":1500}}]`)
	if texts := svgTexts(t, svg); !strings.Contains(texts, "|512 B|1|Sort|") || !strings.Contains(texts, "1,500 changes were merged") {
		t.Errorf("got %q", texts)
	}
}

func TestPlotEscapesNames(t *testing.T) {
	svg, _, _ := plotOf(t, timelineHeader+`,{"ph":"b","id":"1","name":"<script>","args":{"bytes":64,"tensor":"]]>&\u0000","line":"\"<é>.go:1"}}]`)
	if texts := svgTexts(t, svg); !strings.Contains(texts, "|<script>|]]>&\ufffd|\"<é>.go:1|") {
		t.Errorf("got %q", texts)
	}
}

func TestPlotDrawsATraceWithNoTensors(t *testing.T) {
	svg, _, _ := plotOf(t, timelineHeader+"]")
	if texts := svgTexts(t, svg); !strings.Contains(texts, "A peak of 0 B") {
		t.Errorf("got %q", texts)
	}
}

func TestPlotRefusesOtherFiles(t *testing.T) {
	for _, c := range []struct{ file, cause string }{
		{"", "the file is empty"},
		{"\x1f\x8b\x08", "not a timeline"},
		{"version https://git-lfs.github.com/spec/v1\n", "not a timeline"},
		{`{"traceEvents":[]}`, "not a JSON array"},
		{`[{"ph":"X","name":"paint"}]`, "does not start with ebb's header"},
		{`[]`, "does not start with ebb's header"},
		{`[{"args":{"ebb_timeline":2}}]`, "version 2"},
		{timelineHeader + `,{"ph":"e","id":"1"}]`, `event 2 is damaged: span "1" has not begun`},
		{timelineHeader + `,{"ph":"C","args":{"bytes":64}}]`, "open spans hold 0"},
		{timelineHeader + `,{"ph":"C","ts":2},{"ph":"C","ts":1}]`, "out of order"},
		{timelineHeader + `,{"ph":"C","ts":1e300}]`, "out of range"},
		{timelineHeader + `,{"ph":"b","args":{"bytes":-1}}]`, "out of range"},
		{timelineHeader + `,{"name":"` + strings.Repeat("x", 3<<20), "longer than 1 MiB"},
		{timelineHeader + `][]`, "follows the end"},
	} {
		if svg, stderr, code := plotOf(t, c.file); code != exitFailure || svg != "" || !strings.Contains(stderr, c.cause) {
			t.Errorf("%.60q gave code %d and %q, want %q", c.file, code, stderr, c.cause)
		}
	}
}

func TestPlotKeepsItsTrace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.json")
	if err := os.WriteFile(path, []byte(timelineHeader+"]"), 0o600); err != nil {
		t.Fatal(err)
	}
	if code := run(t.Context(), []string{"plot", path, "-o", path}, io.Discard, io.Discard); code != exitUsage {
		t.Errorf("got code %d", code)
	}
}

func TestTraceReplacesOnlyATimeline(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for old, want := range map[string]int{"": 0, timelineHeader: 0, "my notes": exitUsage, `[{"a":1}]`: exitUsage} {
		if err := os.WriteFile(path, []byte(old), 0o600); err != nil {
			t.Fatal(err)
		}
		code, _, stderr := runGenerate(t, "--max-tokens", "1", "--trace", path, "Hi")
		now, err := os.ReadFile(path)
		if kept := string(now) == old; err != nil || code != want || kept != (want != 0) {
			t.Errorf("over %q: exit %d with %q, leaving %.40q and error %v", old, code, stderr, now, err)
		}
	}
}

func TestPlotHasAPanelForEachDevice(t *testing.T) {
	const onGPU = `,{"ph":"M","pid":2,"args":{"name":"gpu:0","ebb_timeline":1}},{"ph":"b","pid":2,"id":"2","ts":1,"name":"Mul","args":{"bytes":128}}`
	const onCPU = `,{"ph":"b","pid":1,"id":"1","ts":0.5,"name":"Add","args":{"bytes":64}}`
	for events, panels := range map[string]int{onGPU: 1, onGPU + onCPU: 2} {
		lines, err := readTimeline(t.Context(), strings.NewReader(timelineHeader+events+"]"))
		if err != nil {
			t.Fatal(err)
		}
		var svg strings.Builder
		if err := drawTimeline(&svg, lines); err != nil {
			t.Fatal(err)
		}
		if texts := svgTexts(t, svg.String()); strings.Count(texts, "A peak of") != panels || !strings.Contains(texts, "on gpu:0|A peak of 128 B") {
			t.Errorf("got %q, want %d panels", texts, panels)
		}
	}
}

func FuzzPlot(f *testing.F) {
	f.Add(timelineHeader + `,{"ph":"b","id":"1","ts":1,"name":"<Add>","args":{"bytes":64,"tensor":"int8[64]","line":"a/b.go:1"}},` +
		`{"ph":"C","ts":1,"args":{"bytes":64}},{"ph":"n","id":"1","ts":2,"args":{"bytes":128}},` +
		`{"ph":"i","ts":3,"args":{"merged":2}},{"ph":"e","id":"1","ts":9e9},{"ph":"C","ts":9e9}]`)
	f.Fuzz(func(t *testing.T, trace string) {
		line, err := readTimeline(t.Context(), strings.NewReader(trace))
		if err != nil {
			return
		}
		var svg strings.Builder
		if err := drawTimeline(&svg, line); err != nil || !strings.Contains(svgTexts(t, svg.String()), "A peak of") {
			t.Errorf("drew %q, with error %v", &svg, err)
		}
	})
}

func TestPlotOfMillionsOfEventsIsSmallAndKeepsThePeak(t *testing.T) {
	const storages, spike = 500_000, 1 << 30
	line := newTimeline(0)
	for i := range storages {
		size := int64(i%9973+1) << 10
		if i == 123_457 {
			size = spike
		}
		for _, phase := range []string{"b", "C", "e", "C"} {
			if phase == "e" {
				size = 0
			}
			e := traceEvent{Phase: phase, ID: "1", Name: "Add", Micros: float64(i)}
			e.Args.Bytes = size
			if err := line.add(&e); err != nil {
				t.Fatal(err)
			}
		}
	}
	var svg bytes.Buffer
	if err := drawTimeline(&svg, timelines{line}); err != nil {
		t.Fatal(err)
	}
	if texts := svgTexts(t, svg.String()); svg.Len() > 40<<10 || !strings.Contains(texts, "|1 GiB at 123.45 ms|") {
		t.Errorf("got %d bytes with %q", svg.Len(), texts)
	}
	if !slices.Contains(line.columns, column{0, spike}) || len(line.columns) > maxColumns || len(line.gone) != 1 {
		t.Errorf("kept %d columns and %d spans, or lost the spike", len(line.columns), len(line.gone))
	}
	if top := fmt.Sprintf("V%.1f", (&picture{top: spike * headroom}).y(spike)); !strings.Contains(svg.String(), top) {
		t.Errorf("the curve never reaches %s", top)
	}
}
