package main

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb/internal/test/testkit"
)

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("go %q: %v\n%s", args, err, out)
	}
	return string(out)
}

// With no cgo, only purego makes a program need the C library.
func TestTheInterpreterAndTheServerLinkNoLibrary(t *testing.T) {
	if packages := goCommand(t, "list", "-deps", "../../onnx", "../../models", "../../serve"); strings.Contains(packages, "purego") {
		t.Errorf("the packages are\n%s", packages)
	}
}

func TestAStaticCommandRunsONNXModels(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: builds the command")
	}
	path := filepath.Join(t.TempDir(), "ebb")
	goCommand(t, "build", "-tags=noengines", "-o", path, ".")
	program, err := elf.Open(path)
	testkit.Must(t, err)
	defer program.Close()
	if program.Section(".interp") != nil {
		t.Error("the program needs a dynamic loader")
	}
	for engine, want := range map[string]string{builtInEngine: "18446744073709551615", "onnx": "noengines"} {
		out, _ := exec.CommandContext(t.Context(), path, "run", "--engine", engine, arrayCases+"types.onnx", arrayCases+"types_in.npz").CombinedOutput()
		if !strings.Contains(string(out), want) {
			t.Errorf("--engine %s gave %s", engine, out)
		}
	}
	for _, line := range []string{"devices", "generate --device gpu x"} {
		if out, _ := exec.CommandContext(t.Context(), path, strings.Fields(line)...).CombinedOutput(); !strings.Contains(string(out), "noengines") {
			t.Errorf("ebb %s gave %s", line, out)
		}
	}
}
