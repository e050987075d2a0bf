//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/ebbml/ebb/engine/onnx"
	"github.com/ebbml/ebb/internal/test/enginetest"
)

func TestServeEmbedsWithONNX(t *testing.T) {
	_, err := onnx.Find()
	enginetest.Need(t, err)
	lines, vectors := embedCases(t)
	p := startServer(t, "--engine", "onnx", "--model", "mini="+onnxOnly(t, "model.onnx"), "--budget", "16MiB")
	for _, i := range []int{0, 5} {
		var got struct {
			Data []struct{ Embedding []float32 }
		}
		text := p.want("/v1/embeddings", fmt.Sprintf(`{"model": "mini", "input": %q}`, lines[i]), 200)
		if noError(t, json.Unmarshal([]byte(text), &got)); !nearVectors(got.Data[0].Embedding, vectors[i]) {
			t.Errorf("got %s, want %v", text, vectors[i])
		}
	}
	code, _, stderr := runApart(t, "", "serve", "--engine", "onnx", "--model", "gpt="+tinyGPT2, "--listen", "127.0.0.1:0")
	if code != exitFailure || !strings.Contains(stderr, "not for generating text") {
		t.Errorf("exit %d with %q", code, stderr)
	}
}
