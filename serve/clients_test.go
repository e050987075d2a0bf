package serve_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ebbml/ebb/serve"
)

func TestPythonClients(t *testing.T) {
	const need = "set EBB_PYTHON to a Python that has tritonclient[http], openai, cohere, huggingface_hub and tokenizers"
	python := os.Getenv("EBB_PYTHON")
	switch {
	case testing.Short():
		t.Skip("-short: needs Python")
	case python == "" && os.Getenv("EBB_REQUIRE_ENGINES") == "1":
		t.Fatal(need)
	case python == "":
		t.Skip(need)
	}
	f := start(t, serve.Config{Budget: 16 << 20, Token: "sesame"})
	f.load("rank", fromFolder("../models/bert/testdata/reranker"))
	f.load("vit", fromFolder("../models/vit/testdata/vit"))
	f.load("toy", new(toy).load)
	f.loadActors()
	for _, script := range []string{"serve_clients.py", "serve_chat_clients.py", "serve_task_clients.py"} {
		t.Run(script, func(t *testing.T) { f.runClient(t, python, "-B", "../reference/"+script) })
	}
}

func TestTheGoClient(t *testing.T) {
	if testing.Short() || os.Getenv("EBB_REQUIRE_ENGINES") != "1" {
		t.Skip("set EBB_REQUIRE_ENGINES=1 to download and compile OpenAI's Go client")
	}
	f := start(t, serve.Config{Token: "sesame"})
	f.loadActors()
	// Optimising that client would take most of the time.
	f.runClient(t, "go", "run", "-C", "../reference/goclient", "-gcflags=github.com/openai/...=-N -l -dwarf=false", ".")
}

// runClient runs a program with the server's URL and token.
func (f *fixture) runClient(t *testing.T, program string, args ...string) {
	cmd := exec.CommandContext(t.Context(), program, append(args, f.url, f.token)...)
	cmd.Env = append(os.Environ(), "PYTHONOPTIMIZE=", "no_proxy=127.0.0.1")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "all passed") {
		t.Fatalf("%v\n%s", err, out)
	}
}
