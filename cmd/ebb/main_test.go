package main

import (
	"os"
	"strings"
	"testing"

	"github.com/ebbml/ebb/cmd/internal/version"
	"github.com/ebbml/ebb/internal/test/testsignal"
)

func TestSIGTERMIsAnInterruption(t *testing.T) {
	testsignal.Terminate(t, main, "]", "embed", "--model", tinyBERT)
}

func TestTheRootCommand(t *testing.T) {
	for line, want := range map[string]struct {
		code           int
		stdout, stderr string
	}{
		"--version":       {0, "ebb version " + version.String() + "\n", ""},
		"help generate":   {0, "Examples:", ""},
		"completion bash": {0, "__start_ebb", ""},
		"completion tcsh": {exitUsage, "", `expected a shell: bash, fish, powershell or zsh, and got ["tcsh"]`},
		"completion":      {exitUsage, "", "expected a shell"},
		"inspect":         {exitUsage, "", "expected one FILE"},
		"embed the tide":  {exitUsage, "", `on its lines, and got ["the" "tide"]`},
		"serve gpt2":      {exitUsage, "", "expected only flags, such as --model"},
		"help genrate":    {exitUsage, "", "Did you mean this?"},
		"genrate":         {exitUsage, "", "Did you mean this?"},
	} {
		var out, errs strings.Builder
		code := run(t.Context(), strings.Fields(line), &out, &errs)
		if code != want.code || !strings.Contains(out.String(), want.stdout) || !strings.Contains(errs.String(), want.stderr) ||
			(want.stdout == "") != (out.Len() == 0) || (want.stderr == "") != (errs.Len() == 0) {
			t.Errorf("ebb %s: exit %d with %.200q and %q", line, code, &out, &errs)
		}
	}
}

func TestAFailureToPrintIsNoUsageError(t *testing.T) {
	readOnly, err := os.Open("main.go")
	if err != nil {
		t.Fatal(err)
	}
	defer readOnly.Close()
	for _, line := range []string{"--version", "completion bash"} {
		var errs strings.Builder
		if code := run(t.Context(), strings.Fields(line), readOnly, &errs); code != exitFailure {
			t.Errorf("ebb %s: exit %d with %q", line, code, &errs)
		}
	}
}

func TestCompletingValues(t *testing.T) {
	// The scripts call __complete, whose last line, :4, means that no files are offered.
	for line, want := range map[string]string{
		"generate --search":  "greedy sample beam contrastive :4",
		"generate --weights": "f16 f32 int8 q4_0 q8_0 :4",
		"generate --engine":  strings.Join(engineNames(false), " ") + " :4",
		"embed --engine":     strings.Join(engineNames(true), " ") + " :4",
		"serve --log-level":  "debug info warn error :4",
		"generate":           ":4",
		"generate --budget":  ":4",
		"generate --trace":   ":0",
		"generate --model":   ":0",
		"classify":           ":0",
	} {
		var out, errs strings.Builder
		run(t.Context(), append(strings.Fields("__complete "+line), ""), &out, &errs)
		if got := strings.Join(strings.Fields(out.String()), " "); got != want {
			t.Errorf("ebb %s completes to %q, want %q", line, got, want)
		}
	}
}
