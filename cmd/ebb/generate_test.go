package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/tokenizer"
)

const tinyGPT2 = "../../models/gpt2/testdata/tiny"

// runGenerate runs "ebb generate" on the tiny model, unless args name another.
func runGenerate(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out bytes.Buffer
	code, stderr = runGenerateTo(t.Context(), t, &out, args...)
	return code, out.String(), stderr
}

func runGenerateTo(ctx context.Context, t *testing.T, stdout io.Writer, args ...string) (code int, stderr string) {
	t.Helper()
	var errs bytes.Buffer
	before := ebb.ReadStats()
	code = run(ctx, append([]string{"generate", "--model", tinyGPT2}, args...), stdout, &errs)
	if after := ebb.ReadStats(); after.LiveTensors != before.LiveTensors || after.LiveBytes != before.LiveBytes {
		t.Errorf("%.30q found %+v and left %+v", args, before, after)
	}
	return code, errs.String()
}

func TestGenerateMatchesTransformers(t *testing.T) {
	// See reference/gpt2_cases.py.
	var cases []struct {
		MaxTokens       int `json:"max_tokens"`
		Prompts, Tokens [][]int
		Texts           []string
	}
	data, err := os.ReadFile("../../generate/testdata/searches_tiny.json")
	tok, tokErr := tokenizer.Load(tinyGPT2 + "/tokenizer.json")
	if err := errors.Join(err, tokErr, json.Unmarshal(data, &cases)); err != nil {
		t.Fatal(err)
	}
	for i, flags := range map[int]string{
		0: "", 1: "--search beam", 2: "--search contrastive", 7: "--search contrastive --top-k 12 --penalty-alpha 0.9",
	} {
		c := cases[i]
		for _, row := range []int{0, 2, 4} { // greedy search ends the last one's text
			prompt, err := tok.Decode(c.Prompts[row])
			if err != nil {
				t.Fatal(err)
			}
			args := append(strings.Fields(flags), "--max-tokens", fmt.Sprint(c.MaxTokens), prompt)
			if code, stdout, stderr := runGenerate(t, args...); code != 0 || stdout != c.Texts[row]+"\n" || stderr != "" {
				t.Errorf("%q: exit %d with %q and %q, want %q", args, code, stdout, stderr, c.Texts[row])
			}

			_, stdout, _ := runGenerate(t, append(args, "--json")...)
			var got struct {
				Text   string  `json:"text"`
				Tokens []int   `json:"tokens"`
				Speed  float64 `json:"tokens_per_second"`
				Peak   int64   `json:"peak_bytes"`
			}
			err = json.Unmarshal([]byte(stdout), &got)
			if err != nil || got.Text != c.Texts[row] || !slices.Equal(got.Tokens, c.Tokens[row]) || got.Speed <= 0 || got.Peak <= 0 {
				t.Errorf("%q as JSON: %s, with error %v", args, stdout, err)
			}
		}
	}
}

func TestGenerateFlagsTakeEffect(t *testing.T) {
	defer ebb.SetThreads(0)
	text := func(flags string) string {
		code, stdout, stderr := runGenerate(t, append(strings.Fields(flags), "Hi")...)
		if code != 0 {
			t.Fatalf("%s: exit %d: %s", flags, code, stderr)
		}
		return stdout
	}
	const sample = "--search sample "
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{sample + "--seed 1", sample + "--seed 1 --top-k 50", true},
		{sample + "--seed 1", sample + "--seed 2", false},
		{sample + "--temperature 100 --top-k 0", sample + "--temperature 100 --top-k 0", false},
		{sample + "--top-k 1", "", true},
		{sample + "--top-p 0.001", "", true},
		{sample + "--temperature 1e-6 --top-k 0", "", true},
		{"--search beam --beams 1", "", true},
		{"--search beam", "", false},
		{"--temperature 5 --seed 1", sample + "--temperature 5 --seed 1", true},
		{"--top-k 9 --seed 1", sample + "--top-k 9 --seed 1", true},
		{"--top-k 9 --penalty-alpha 0.9", "--search contrastive --top-k 9 --penalty-alpha 0.9", true},
		{"--beams 3", "--search beam --beams 3", true},
		{"--temperature 0 --seed 1", "", true},
		{"--engine cpu --budget 1MiB --threads 3", "", true},
	} {
		if a, b := text(c.a), text(c.b); (a == b) != c.same {
			t.Errorf("%q gave %q, and %q gave %q", c.a, a, c.b, b)
		}
	}
	if ebb.Threads() != 3 {
		t.Errorf("--threads 3 left %d threads", ebb.Threads())
	}
}

func TestGenerateSaysWhenTheContextEnds(t *testing.T) {
	prompt := strings.Repeat("a", 1024)
	code, stdout, stderr := runGenerate(t, "--json", prompt)
	if code != 0 || !strings.Contains(stdout, `"tokens":[]`) || !strings.Contains(stderr, "end of the model's context of 1024") {
		t.Errorf("exit %d with %q and %q", code, stdout, stderr)
	}
}

func TestGenerateRefusals(t *testing.T) {
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{nil, exitUsage, "expected one PROMPT"},
		{[]string{"two", "words"}, exitUsage, "in quotes"},
		{[]string{""}, exitUsage, "the prompt is empty"},
		{[]string{"caf\xe9"}, exitUsage, "UTF-8"},
		{[]string{"--frobnicate", "x"}, exitUsage, "unknown flag"},
		{[]string{"- a list"}, exitUsage, "put -- before it"},
		{[]string{"--- a title"}, exitUsage, "put -- before it"},
		{[]string{"--search", "best", "x"}, exitUsage, `unknown search "best"`},
		{[]string{"--engine", "jax", "x"}, exitUsage, `unknown engine "jax"`},
		{[]string{"--engine", "onnx", "x"}, exitUsage, "generate needs an engine that runs operations"},
		{[]string{"--weights", "q4", "x"}, exitUsage, `--weights is "q4", and must be f32, f16, int8, q8_0 or q4_0`},
		{[]string{"--max-tokens", "0", "x"}, exitUsage, "--max-tokens is 0"},
		{[]string{"--threads", "0", "x"}, exitUsage, "--threads is 0"},
		{[]string{"--budget", "lots", "x"}, exitUsage, `--budget is "lots"`},
		{[]string{"--budget", "0", "x"}, exitUsage, `--budget is "0"`},
		{[]string{"--budget", "1,5GB", "x"}, exitUsage, `--budget is "1,5GB"`},
		{[]string{"--search", "greedy", "--temperature", "0.5", "x"}, exitUsage, "--temperature does not apply to greedy search: it needs --search sample"},
		{[]string{"--beams", "2", "--temperature", "0.5", "x"}, exitUsage, "--temperature does not apply to beam search"},
		{[]string{"--search", "beam", "--top-k", "3", "x"}, exitUsage, "--top-k does not apply"},
		{[]string{"--search", "beam", "--seed", "3", "x"}, exitUsage, "--seed does not apply"},
		{[]string{"--search", "sample", "--beams", "4", "x"}, exitUsage, "--beams does not apply"},
		{[]string{"--search", "sample", "--penalty-alpha", "0.6", "x"}, exitUsage, "--penalty-alpha does not apply"},
		{[]string{"--search", "contrastive", "--top-p", "1", "x"}, exitUsage, "--top-p does not apply"},
		{[]string{"--search", "sample", "--top-p", "0", "x"}, exitUsage, "--top-p is 0"},
		{[]string{"--search", "sample", "--temperature", "0", "x"}, exitUsage, "use greedy search"},
		{[]string{"--search", "beam", "--beams", "0", "x"}, exitUsage, "0 beams"},
		{[]string{strings.Repeat("a", 1025)}, exitFailure, "longer than the model's context of 1024"},
		{[]string{"--json", "--budget", "2KiB", "Hi"}, exitFailure, "may need"},
		{[]string{"--model", tinyGPT2 + "/model.safetensors", "x"}, exitUsage, "give the model's folder"},
		{[]string{"--model", t.TempDir(), "x"}, exitFailure, "config.json"},
		{[]string{"--model", tinyGPT2 + "/../bare-bf16", "x"}, exitFailure, "tokenizer.json"},
	} {
		code, stdout, stderr := runGenerate(t, c.args...)
		if code != c.code || stdout != "" || !strings.Contains(stderr, c.want) {
			t.Errorf("%.30q: exit %d with %q and %q, want %d and %q", c.args, code, stdout, stderr, c.code, c.want)
		}
	}
}

func TestGenerateWithNoSuchModelOrNoHub(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_TOKEN", "")
	for offline, want := range map[string]string{"0": "nobody/nothing", "1": "not in the cache, and cannot reach the hub: HF_HUB_OFFLINE"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		code, stdout, stderr := runGenerate(t, "--model", "nobody/nothing", "x")
		if code != exitFailure || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("exit %d with %q and %q, want %q", code, stdout, stderr, want)
		}
	}
}

// A hookedWriter counts writes, and asks hook what comes of each.
type hookedWriter struct {
	writes int
	hook   func(writes int) error
}

func (w *hookedWriter) Write(p []byte) (int, error) {
	w.writes++
	return len(p), w.hook(w.writes)
}

func TestGenerateStopsPartWay(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, c := range []struct {
		act  func() error
		code int
		want string
	}{
		{func() error { return errors.New("disk is full") }, exitFailure, "ebb: disk is full\n"},
		{func() error { cancel(); return nil }, exitInterrupted, "ebb: interrupted\n"},
	} {
		out := &hookedWriter{hook: func(writes int) error {
			if writes == 4 {
				return c.act()
			}
			return nil
		}}
		// The fifth write ends the line.
		if code, stderr := runGenerateTo(ctx, t, out, "Hi"); code != c.code || stderr != c.want || out.writes != 5 {
			t.Errorf("exit %d with %q after %d writes, want %d and %q", code, stderr, out.writes, c.code, c.want)
		}
	}
}

func TestDownloadsOffATerminalGetALineEach(t *testing.T) {
	var out bytes.Buffer
	meter := downloadMeter{out: &out}
	for _, p := range []hub.Progress{{File: "a", Total: 2000}, {File: "a", Done: 2000, Total: 2000}, {File: "b", Total: 5}} {
		meter.show(p)
	}
	if want := "downloading a (2.0 kB)\ndownloading b (5 B)\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
