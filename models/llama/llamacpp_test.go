package llama_test

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
	"github.com/ebbml/ebb/models/llama"
	"github.com/ebbml/ebb/tokenizer"
)

func output(t *testing.T, cmd func() ([]byte, error)) []byte {
	t.Helper()
	out, err := cmd()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		t.Fatalf("%v: %s%s", err, out, exit.Stderr)
	}
	testkit.Must(t, err)
	return out
}

func TestSmolLM2AgreesWithLlamaCpp(t *testing.T) {
	const context, chunks = 256, 6
	source := testmodel.Large(t, "HuggingFaceTB/SmolLM2-135M-Instruct")
	python, tools := os.Getenv("EBB_PYTHON"), os.Getenv("EBB_LLAMA")
	if python == "" || tools == "" {
		t.Fatal("set EBB_PYTHON to a Python that has gguf, safetensors and torch, and EBB_LLAMA to a conda environment with llama.cpp")
	}
	for _, name := range []string{"config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"} {
		must(source.File(t.Context(), name))
	}
	llamaCpp := func(tool string, args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), filepath.Join(tools, "bin", "llama-"+tool), args...)
	}
	dir := t.TempDir()
	unrounded := filepath.Join(dir, "F16.gguf")
	output(t, exec.CommandContext(t.Context(), python, "../../reference/gguf_write.py", source.Dir(), unrounded).Output)

	text := opticks(t)
	book := writeFile(t, filepath.Join(dir, "book.txt"), text)
	var ids []int
	testkit.Must(t, json.Unmarshal(output(t, llamaCpp("tokenize", "-m", unrounded, "-f", book, "--ids", "--no-escape").Output), &ids))
	repo := must(hub.Open(t.Context(), unrounded))
	if got := must(must(tokenizer.LoadPretrained(repo.FS(t.Context()))).Encode(string(text))); !slices.Equal(got, ids) {
		t.Fatalf("got %d ids, which are not llama.cpp's %d", len(got), len(ids))
	}

	for _, format := range []string{"Q8_0", "Q4_K_M"} {
		file := filepath.Join(dir, format+".gguf")
		output(t, llamaCpp("quantize", unrounded, file, format).Output)
		// With one thread, it does not spin while the tests of other packages have the cores.
		said := output(t, llamaCpp("perplexity", "-m", file, "-f", book, "-c", strconv.Itoa(context), "--chunks", strconv.Itoa(chunks),
			"--threads", "1", "--no-warmup", "--no-escape").CombinedOutput)
		estimate := regexp.MustCompile(`Final estimate: PPL = ([\d.]+)`).FindSubmatch(said)
		if estimate == nil {
			t.Fatalf("llama-perplexity said %s", said)
		}

		s := ebbtest.Scope(t)
		m := must(llama.Load(t.Context(), s, must(hub.Open(t.Context(), file))))
		got := perplexity(s, m, ids, context, chunks)
		testkit.Must(t, m.Close())
		want := must(strconv.ParseFloat(string(estimate[1]), 64))
		if t.Logf("%s: the perplexity is %.4f, and llama.cpp's is %.4f", format, got, want); !(math.Abs(got/want-1) < 0.01) {
			t.Fail()
		}
	}
}
