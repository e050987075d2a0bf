package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb/internal/test/testkit"
)

func TestEmbedKeepsTheEndOfALongLineIfTheModelDoes(t *testing.T) {
	dir, end := t.TempDir(), strings.Repeat("the tide ", 100)+"ends"
	input := filepath.Join(dir, "texts.txt")
	testkit.Must(t, os.CopyFS(dir, os.DirFS("../../models/bert/testdata/embedder")))
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "tokenizer_config.json"), []byte(`{"truncation_side": "left"}`), 0o600))
	var vectors [2]bytes.Buffer
	for i, text := range []string{strings.Repeat("a start ", 1<<14) + end, end} {
		testkit.Must(t, os.WriteFile(input, []byte(text), 0o600))
		var stderr bytes.Buffer
		if code := run(t.Context(), []string{"embed", "--model", dir, input}, &vectors[i], &stderr); code != 0 {
			t.Fatalf("exit %d with %q", code, &stderr)
		}
	}
	if vectors[0].Len() == 0 || vectors[0].String() != vectors[1].String() {
		t.Errorf("got %s, want %s", &vectors[0], &vectors[1])
	}
}
