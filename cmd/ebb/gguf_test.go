package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	ggufFolder = "../../models/llama/testdata/gguf/"
	tinyGGUF   = ggufFolder + "blocks.gguf"
)

func TestInspectListsAGGUFFile(t *testing.T) {
	for _, path := range []string{tinyGGUF, ggufFolder + "split-00002-of-00003.gguf", ggufFolder + ":blocks"} {
		code, stdout, stderr := inspect(t, path)
		got := regexp.MustCompile(` +`).ReplaceAllString(stdout, " ")
		for _, want := range []string{
			"\ntoken_embd.weight packed Q4_K [272 256] 39 kB\n", "\noutput_norm.weight float32 F32 [256] 1.0 kB\n", "\n13 tensors, ",
			"\ngeneral.architecture \"qwen3\"\n", `tokenizer.ggml.tokens ["<|endoftext|>" "<s>" "</s>" "!" "\"" …] (272 in all)`,
		} {
			if code != 0 || !strings.Contains(got, want) {
				t.Fatalf("%s gave %d, %s%s; want %q", path, code, stdout, stderr, want)
			}
		}
	}
}

func TestGenerateAndServeAgreeOnAGGUFFile(t *testing.T) {
	code, stdout, stderr := runGenerate(t, "--model", tinyGGUF, "--max-tokens", "8", "tide")
	if code != 0 || len(stdout) <= len("tide\n") {
		t.Fatalf("got %d, %q, %s", code, stdout, stderr)
	}
	var reply struct {
		Choices []struct{ Text string }
		Usage   struct {
			PromptTokens int `json:"prompt_tokens"`
		}
	}
	server := startServer(t, "--model", "m="+tinyGGUF)
	noError(t, json.Unmarshal([]byte(server.want("/v1/completions", `{"model": "m", "prompt": "tide", "max_tokens": 8, "temperature": 0}`, 200)), &reply))
	if got := "tide" + reply.Choices[0].Text + "\n"; got != stdout {
		t.Errorf("the server gave %q, and ebb generate %q", got, stdout)
	}
	// The file's template has 3 control tokens, and a token for each byte of "user: hi" and "assistant: ".
	noError(t, json.Unmarshal([]byte(server.want("/v1/chat/completions", `{"model": "m", "messages": [{"role": "user", "content": "hi"}], "max_tokens": 2}`, 200)), &reply))
	if got := reply.Usage.PromptTokens; got != 3+8+11 {
		t.Errorf("the conversation has %d tokens", got)
	}
}

func TestCommandsNameWhatIsWrongWithAGGUFFile(t *testing.T) {
	data, err := os.ReadFile(tinyGGUF)
	noError(t, err)
	for want, contents := range map[string]string{
		"cut short":      string(data[:len(data)/2]),
		"Git LFS":        "version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
		`"mamba", and e`: strings.ReplaceAll(string(data), "qwen3", "mamba"),
	} {
		path := filepath.Join(t.TempDir(), "model.gguf")
		noError(t, os.WriteFile(path, []byte(contents), 0o600))
		if code, _, stderr := runGenerate(t, "--model", path, "tide"); code != 1 || !strings.Contains(stderr, want) || !strings.Contains(stderr, path) {
			t.Errorf("ebb generate gave %d, %s; want %q", code, stderr, want)
		}
		// It lists a file of any architecture.
		if code, stdout, stderr := inspect(t, path); !strings.Contains(stderr, want) && !strings.Contains(stdout, "mamba.block_count") {
			t.Errorf("ebb inspect gave %d, %s%s; want %q", code, stdout, stderr, want)
		}
	}
}
