package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb/internal/test/testkit"
)

// gpt2With returns a copy of the tiny model with one more file.
func gpt2With(t *testing.T, name, contents string) string {
	dir := t.TempDir()
	testkit.Must(t, os.CopyFS(dir, os.DirFS(tinyGPT2)))
	testkit.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(contents), 0o600))
	return dir
}

func TestGenerateFollowsTheModelWhereFlagsAreSilent(t *testing.T) {
	for _, c := range []struct{ settings, flags, same string }{
		{`"num_beams": 3, "max_new_tokens": 9`, "", "--search beam --beams 3 --max-tokens 9"},
		{`"num_beams": 3, "max_length": 9`, "--search greedy", "--max-tokens 1"},
		{`"num_beams": 3, "max_new_tokens": 9`, "--search beam --beams 7 --max-tokens 20", "--search beam --beams 7 --max-tokens 20"},
		{`"penalty_alpha": 0.9, "top_k": 12`, "", "--search contrastive --top-k 12 --penalty-alpha 0.9"},
		{`"penalty_alpha": 0.9, "top_k": 3`, "--top-k 12", "--search contrastive --top-k 12 --penalty-alpha 0.9"},
		{`"do_sample": true, "top_k": 7`, "--temperature 3 --seed 1", "--search sample --temperature 3 --top-k 7 --seed 1"},
		{`"do_sample": true, "temperature": 3, "top_k": 7`, "--search sample --top-k 9 --seed 1", "--search sample --temperature 3 --top-k 9 --seed 1"},
	} {
		dir := gpt2With(t, "generation_config.json", `{"eos_token_id": 256, `+c.settings+`}`)
		code, got, stderr := runGenerate(t, append(strings.Fields(c.flags), "--model", dir, "The tide")...)
		_, want, _ := runGenerate(t, append(strings.Fields(c.same), "The tide")...)
		if _, plain, _ := runGenerate(t, "The tide"); code != 0 || got != want || got == plain {
			t.Errorf("%s with %q: exit %d with %q and %q, want %q", c.settings, c.flags, code, got, stderr, want)
		}
	}
}
