package main

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/exported"
	"github.com/ebbml/ebb/engine/worker"
	"github.com/ebbml/ebb/internal/test/enginetest"
	"github.com/ebbml/ebb/internal/test/testmodel"
)

const asCommand = "EBB_TEST_AS_COMMAND"

// TestMain lets the test binary stand in for the command.
func TestMain(m *testing.M) {
	worker.Main()
	if os.Getenv(asCommand) != "" {
		main()
	}
	os.Exit(m.Run())
}

// runApart runs the command in a process of its own, as an engine's library needs.
func runApart(t *testing.T, stdin string, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), asCommand+"=1"), strings.NewReader(stdin), &out, &errs
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), out.String(), errs.String()
}

// succeed returns the output of a command that needs an engine.
func succeed(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	code, stdout, stderr := runApart(t, stdin, args...)
	if code == exitFailure && strings.Contains(stderr, engine.ErrNotFound.Error()) {
		enginetest.Need(t, fmt.Errorf("%w: %s", engine.ErrNotFound, stderr))
	}
	if code != 0 {
		t.Fatalf("%q: exit %d with %s", args, code, stderr)
	}
	return stdout
}

// hideEngines points every engine at an empty folder.
func hideEngines(t *testing.T) {
	for _, e := range exported.Engines {
		t.Setenv("EBB_"+strings.ToUpper(e.Name), t.TempDir())
	}
}

func TestEachEngineRunsTheSubcommands(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: loads large libraries")
	}
	lines, vectors := embedCases(t)
	_, story, _ := runGenerate(t, "--max-tokens", "8", "The tide")
	for _, e := range exported.Engines {
		t.Run(e.Name, func(t *testing.T) {
			wantVectors(t, succeed(t, strings.Join(lines, "\n"), "embed", "--engine", e.Name, "--threads", "2", "--model", tinyBERT), vectors)
			classes := succeed(t, "", "classify", "--engine", e.Name, "--top", "2", "--model", resnetData+"tiny", goodPhoto)
			if want := goodPhoto + "\n  25.53%  crab\n  18.21%  reef\n"; classes != want {
				t.Errorf("got %q, want %q", classes, want)
			}
			if e.Open == nil {
				return
			}
			if got := succeed(t, "", "generate", "--engine", e.Name, "--model", tinyGPT2, "--max-tokens", "8", "The tide"); got != story {
				t.Errorf("got %q, and the built-in engine wrote %q", got, story)
			}
		})
	}
}

// See reference/onnx_models.py.
func TestEmbedWithARealONNXModel(t *testing.T) {
	const model = "Xenova/all-MiniLM-L6-v2"
	testmodel.File(t, model, "onnx/model.onnx")
	var vectors [][]float32
	data, err := os.ReadFile(tinyBERT + "/../expected_onnx.json")
	if err := errors.Join(err, json.Unmarshal(data, &vectors)); err != nil {
		t.Fatal(err)
	}
	lines, _ := embedCases(t)
	for _, engine := range []string{builtInEngine, "onnx"} {
		wantVectors(t, succeed(t, strings.Join(lines, "\n"), "embed", "--engine", engine, "--model", model), vectors)
	}
}

// onnxOnly returns the tiny BERT with no safetensors, and its export under this name.
func onnxOnly(t *testing.T, name string) string {
	dir := t.TempDir()
	if err := errors.Join(os.CopyFS(dir, os.DirFS(tinyBERT)), os.Remove(filepath.Join(dir, "model.safetensors")),
		os.Rename(filepath.Join(dir, "onnx", "model.onnx"), filepath.Join(dir, name))); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestFindingAModelsONNXFile(t *testing.T) {
	lines, vectors := embedCases(t)
	top, other := onnxOnly(t, "model.onnx"), onnxOnly(t, "other.onnx")
	for _, engine := range []string{builtInEngine, "onnx"} {
		wantVectors(t, succeed(t, lines[0], "embed", "--engine", engine, "--model", top), vectors[:1])
		wantVectors(t, succeed(t, lines[0], "embed", "--engine", engine, "--model", other, "--onnx-file", "other.onnx"), vectors[:1])
	}
	if got := succeed(t, "", "inspect", top); !strings.Contains(got, "last_hidden_state") {
		t.Errorf("inspect printed %q", got)
	}
	for mention, args := range map[string][]string{
		"no ONNX export at onnx/model.onnx or model.onnx": {"--engine", "onnx", "--model", other},
		"no safetensors weights":                          {"--model", other},
		"no ONNX export at absent.onnx":                   {"--model", top, "--onnx-file", "absent.onnx"},
		"cannot be rounded":                               {"--model", top, "--weights", "int8"},
		"cannot change an ONNX export":                    {"--engine", "onnx", "--model", top, "--weights", "int8"},
		"out of memory":                                   {"--engine", "onnx", "--model", top, "--budget", "10kB"},
	} {
		if code, _, stderr := runApart(t, "tide", append([]string{"embed"}, args...)...); code == 0 || !strings.Contains(stderr, mention) {
			t.Errorf("%q: exit %d with %q", args, code, stderr)
		}
	}
}

func TestInspectDescribesExportedModels(t *testing.T) {
	for path, want := range map[string]string{
		"onnx/testdata/layers.onnx": `ROLE    NAME    TYPE     SHAPE
input   x       float32  [? 8]
input   shift   float32  [? 3]
output  scores  float32  [? 3]
output  best    int64    [?]

ONNX model, for the engine cpu
`,
		"tensorflow/testdata/scorer": `ROLE    NAME    TYPE     SHAPE
input   ids     int64    [?]
input   x       float32  [? 4]
output  best    int64    [?]
output  scores  float32  [? 3]

TensorFlow SavedModel, for the engine tensorflow
`,
		"mxnet/testdata/gluon-symbol.json": `ROLE    NAME             TYPE     SHAPE
input   data0            float32  any
input   data1            float32  any
output  conv_fwd_output  float32  any
output  y_output         float32  any

MXNet symbol and parameters, for the engine mxnet
`,
	} {
		t.Run(filepath.Base(path), func(t *testing.T) {
			if testing.Short() && !strings.HasPrefix(path, "onnx") {
				t.Skip("-short: loads a large library")
			}
			if got := succeed(t, "", "inspect", "../../engine/"+path); got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		})
	}
}

func TestInspectSaysHowToConvertTorchScript(t *testing.T) {
	var data bytes.Buffer
	archive, path := zip.NewWriter(&data), filepath.Join(t.TempDir(), "model.pt")
	_, codeErr := archive.Create("model/code/__torch__.py")
	_, constantsErr := archive.Create("model/constants.pkl")
	if err := errors.Join(codeErr, constantsErr, archive.Close(), os.WriteFile(path, data.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	if code, _, stderr := inspect(t, path); code != exitFailure || !strings.Contains(stderr, "TorchScript") || !strings.Contains(stderr, "aoti_compile_and_package") {
		t.Errorf("exit %d with %q", code, stderr)
	}
}

func TestAMissingEngineIsReportedBeforeTheModelIsSought(t *testing.T) {
	hideEngines(t)
	for _, e := range exported.Engines {
		code, _, stderr := runApart(t, "", "embed", "--engine", e.Name, "--model", "./absent")
		if code != exitFailure || !strings.Contains(stderr, e.Name+": library not found") || !strings.Contains(stderr, " install ") {
			t.Errorf("exit %d with %q", code, stderr)
		}
	}
}

func TestEnginesSaysHowToInstallWhatIsMissing(t *testing.T) {
	hideEngines(t)
	damaged := filepath.Join(t.TempDir(), "libtorch_cpu.so")
	if err := os.WriteFile(damaged, []byte("text"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("EBB_TORCH", damaged)
	code, stdout, stderr := runApart(t, "", "engines")
	for _, row := range []string{`cpu +ready +- +built in`, `onnx +missing +- +pip install onnxruntime`, `torch +unusable +- +pip install torch`, `onnx: .*EBB_ONNX names.*`} {
		if code != 0 || !regexp.MustCompile("(?m)^"+row+"$").MatchString(stdout) {
			t.Errorf("exit %d with %q, and no line %q in\n%s", code, stderr, row, stdout)
		}
	}
	for name, want := range map[string]int{"cpu": 0, "onnx": exitFailure, "jax": exitUsage} {
		if code, _, stderr := runApart(t, "", "engines", name); code != want {
			t.Errorf("%s: exit %d with %q", name, code, stderr)
		}
	}
}

func TestEnginesSurvivesALibraryThatCrashes(t *testing.T) {
	hideEngines(t)
	library := filepath.Join(t.TempDir(), "libonnxruntime.so")
	cc := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-o", library, "-x", "c", "-")
	cc.Stdin = strings.NewReader("void abort(void); void OrtGetApiBase(void) { abort(); }")
	if out, err := cc.CombinedOutput(); err != nil {
		t.Skipf("no C compiler: %v: %s", err, out)
	}
	t.Setenv("EBB_ONNX", library)
	if code, stdout, _ := runApart(t, "", "engines"); code != 0 || !strings.Contains(stdout, "onnx: loading the library failed") {
		t.Errorf("exit %d with %q", code, stdout)
	}
}

func TestEnginesListsThoseThatCannotShareAProcess(t *testing.T) {
	if testing.Short() {
		t.Skip("-short: loads large libraries")
	}
	lines := strings.Split(strings.TrimSpace(succeed(t, "", "engines", "--json")), "\n")
	if len(lines) != len(exported.Engines)+1 {
		t.Fatalf("got %q", lines)
	}
	for i, e := range exported.Engines {
		t.Run(e.Name, func(t *testing.T) {
			var r engineReport
			if err := json.Unmarshal([]byte(lines[i+1]), &r); err != nil {
				t.Fatal(err)
			}
			if r.Status == statusMissing {
				enginetest.Need(t, engine.ErrNotFound)
			}
			if _, err := os.Stat(r.Library); err != nil || r.Name != e.Name || r.Status != statusReady || !regexp.MustCompile(`^\d+\.\d+`).MatchString(r.Version) {
				t.Errorf("got %+v (%v)", r, err)
			}
		})
	}
}
