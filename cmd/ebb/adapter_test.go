package main

import (
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/chat"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/models/lora"
	"github.com/ebbml/ebb/nn"
)

func TestCommandsTakeAnAdaptersFolder(t *testing.T) {
	s, base, adapted, merged := testkit.Scope(t), tinyChatWith(t, plainTurns), t.TempDir(), t.TempDir()
	model, err := chat.Load(t.Context(), s, base)
	testkit.Must(t, err)
	defer model.Close()
	adapter, err := lora.New(s, model, lora.Config{})
	testkit.Must(t, err)
	for i, p := range nn.Parameters(adapter) {
		s.Assign(p.Tensor, s.Normal(ebb.NewGenerator(uint64(i)), ebb.Float32, 0, 0.3, p.Tensor.Shape()...))
	}
	testkit.Must(t, adapter.Save(t.Context(), adapted))
	testkit.Must(t, adapter.SaveMerged(t.Context(), merged))

	for _, command := range []string{"chat", "generate"} {
		replies := map[string]string{}
		for _, folder := range []string{base, adapted, merged} {
			code, stdout, stderr := runTask(t, command, folder, "--max-tokens", "9", "--search", "greedy", "Why?")
			if replies[folder] = stdout; code != 0 {
				t.Fatalf("%s: exit %d with %s", command, code, stderr)
			}
		}
		if replies[adapted] != replies[merged] || replies[adapted] == replies[base] {
			t.Errorf("%s gives %q with the adapter, %q merged and %q without it", command, replies[adapted], replies[merged], replies[base])
		}
	}
	if path, err := findTensorFile(t.Context(), adapted, nil); err != nil || !strings.HasSuffix(path, "adapter_model.safetensors") {
		t.Errorf("inspect would list %s, %v", path, err)
	}
}
