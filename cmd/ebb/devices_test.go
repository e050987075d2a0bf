//go:build !noengines

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/dlpack"
	"github.com/ebbml/ebb/engine/worker"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/internal/test/testmodel"
)

func runLine(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	return run(t.Context(), args, &out, &errs), out.String(), errs.String()
}

// onBoth runs a command line on each device. It must use the GPU, and not fall back from it.
func onBoth(t *testing.T, args ...string) (onGPU, onCPU string) {
	t.Helper()
	d := gputest.Device(t)
	before := ebb.ReadStatsOn(d)
	code, onGPU, stderr := runLine(t, append(args, "--device", "gpu")...)
	if after := ebb.ReadStatsOn(d); code != 0 || after.NativeOps == before.NativeOps || after.FallbackOps != before.FallbackOps {
		t.Fatalf("ebb %q: exit %d, %d operations on the GPU and %d that fell back: %s",
			args, code, after.NativeOps-before.NativeOps, after.FallbackOps-before.FallbackOps, stderr)
	}
	if code, onCPU, stderr = runLine(t, args...); code != 0 || onCPU == "" {
		t.Fatalf("ebb %q: exit %d on the CPU: %s", args, code, stderr)
	}
	return onGPU, onCPU
}

func wantSameVector(t *testing.T, args ...string) {
	t.Helper()
	onGPU, onCPU := onBoth(t, append([]string{"embed", "--text", "The tide goes out."}, args...)...)
	var want []float32
	testkit.Must(t, json.Unmarshal([]byte(onCPU), &want))
	wantVectors(t, onGPU, [][]float32{want})
}

func TestGPUCommandsPrintWhatTheCPUDoes(t *testing.T) {
	wantSameVector(t, "--model", tinyBERT, "--trace", filepath.Join(t.TempDir(), "trace.json"))
	ids := savedArray(t, "ids.npy", []int64{2, 9, 3}, 1, 3)
	ones := savedArray(t, "ones.npy", []int64{1, 1, 1}, 1, 3)
	onBoth(t, "run", tinyBERT, "-i", "input_ids="+ids, "-i", "attention_mask="+ones, "-i", "token_type_ids="+ones)
	for _, args := range [][]string{
		{"generate", "--model", tinyGPT2, "--max-tokens", "5", "--budget", "1MiB", "the tide"},
		{"chat", "--model", tinyChatWith(t, "{{ messages[0].content }}"), "--max-tokens", "5", "--temperature", "0", "the tide"},
		{"classify", "--model", "../../models/resnet/testdata/tiny", "--top", "1", "../../models/resnet/testdata/photos/cat.jpg"},
	} {
		if onGPU, onCPU := onBoth(t, args...); onGPU != onCPU {
			t.Errorf("ebb %q printed %q, and %q on the CPU", args, onGPU, onCPU)
		}
	}
}

func TestGPURunsRealModels(t *testing.T) {
	const smol = "HuggingFaceTB/SmolLM2-135M-Instruct"
	testmodel.Large(t, smol)
	wantSameVector(t)
	if onGPU, onCPU := onBoth(t, "generate", "--model", smol, "--search", "greedy", "--max-tokens", "5", "The tide goes"); onGPU != onCPU {
		t.Errorf("it wrote %q, and %q on the CPU", onGPU, onCPU)
	}
}

func TestGPUServer(t *testing.T) {
	gputest.Configure(t)
	p := startServer(t, "--device", "gpu", "--model", "e="+tinyBERT)
	p.want("/embed", `{"inputs":"the tide"}`, http.StatusOK)
	testkit.Must(t, p.cmd.Process.Kill())
}

func TestEveryCommandThatRunsAModelTakesADevice(t *testing.T) {
	for _, sub := range subcommands() {
		if runs := sub.Flags().Lookup("budget") != nil; runs != (sub.Flags().Lookup("device") != nil) {
			t.Errorf("%s has only one of --budget and --device", sub.Name())
		}
	}
}

func TestWhatNoGPUCanRunIsRefusedBeforeOneIsOpened(t *testing.T) {
	t.Setenv("EBB_VULKAN_LOADER", filepath.Join(t.TempDir(), "missing"))
	for line, want := range map[string]string{
		"generate --device cuda x":                       `--device is "cuda", and must be cpu, gpu`,
		"generate --device gpu: x":                       `--device is "gpu:"`,
		"generate --device= x":                           `--device is ""`,
		"chat --device gpu --engine torch x":             "--engine torch runs only on the cpu",
		"embed --device GPU:1 --engine onnx --text x":    "--engine onnx runs only on the cpu",
		"embed --device gpu --onnx-file m.ort --text x":  "--onnx-file m.ort needs a native engine, which cannot run on --device gpu",
		"run --device gpu model.pt2":                     "model.pt2 needs a native engine",
		"serve --device gpu --model net=net-symbol.json": "net-symbol.json needs a native engine",
	} {
		if code, _, stderr := runLine(t, strings.Fields(line)...); code != exitUsage || !strings.Contains(stderr, want) {
			t.Errorf("ebb %s: exit %d with %q", line, code, stderr)
		}
	}
}

// A process loads Vulkan once, so each case needs one of its own.
func TestGPUThatIsMissingIsExplained(t *testing.T) {
	const argsKey = "EBB_TEST_ARGS"
	if args, given := os.LookupEnv(argsKey); given {
		os.Exit(run(t.Context(), strings.Fields(args), os.Stdout, os.Stderr))
	}
	if gputest.Configure(t); os.Getenv("EBB_VULKAN_SDK") == "" {
		t.Skip("it needs a machine whose only driver is lavapipe")
	}
	missing := filepath.Join(t.TempDir(), "missing")
	for _, c := range []struct {
		setting, want string
		devices       int
	}{
		{"EBB_VULKAN_LOADER=" + missing, "the Vulkan loader did not load", 1},
		{"VK_DRIVER_FILES=" + missing, "no Vulkan driver offers one; install", 1},
		{"EBB_GPU=", "only a software driver", 2},
		{"EBB_GPU=7", "the devices are gpu:0", 2},
	} {
		ebb := func(args string) (code int, stdout, stderr string) {
			var errs strings.Builder
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			cmd.Env, cmd.Stderr = append(os.Environ(), c.setting, argsKey+"="+args), &errs
			out, _ := cmd.Output()
			return cmd.ProcessState.ExitCode(), string(out), errs.String()
		}
		if code, _, stderr := ebb("generate --device gpu --model " + missing + " x"); code != exitFailure || !strings.Contains(stderr, c.want) {
			t.Errorf("with %s, generate: exit %d with %q", c.setting, code, stderr)
		}
		if code, stdout, stderr := ebb("devices --json"); code != 0 || strings.Count(stdout, "\n") != c.devices ||
			strings.Contains(stdout, "chosen") || !strings.Contains(stderr, c.want) {
			t.Errorf("with %s, devices: exit %d with %q and %q", c.setting, code, stdout, stderr)
		}
	}
}

func TestGPUIsListed(t *testing.T) {
	info := gputest.Device(t).Info()
	_, table, _ := runLine(t, "devices")
	if want := fmt.Sprintf("%s *  %s", info.Name, info.Kind); !strings.Contains(table, want) || !strings.Contains(table, "\ncpu ") {
		t.Errorf("the table lacks %q:\n%s", want, table)
	}
	_, lines, _ := runLine(t, "devices", "--json")
	var chosen deviceReport
	for line := range strings.Lines(lines) {
		var r deviceReport
		if testkit.Must(t, json.Unmarshal([]byte(line), &r)); r.Chosen {
			chosen = r
		}
	}
	if chosen.Name != info.Name || chosen.Model != info.Model || chosen.Memory != info.Memory {
		t.Errorf("the lines are\n%s", lines)
	}
}

func TestGPUScopesAreRefusedByNativeLibraries(t *testing.T) {
	s := gputest.Scope(t)
	_, err := worker.Load(t.Context(), s, worker.Spec{Path: tinyBERT + "/onnx/model.onnx"}, nil)
	testkit.WantError(t, err, ebb.ErrDevice, "only on the cpu")
	managed, err := dlpack.Export(s.Child(ebb.WithDevice(ebb.CPU())).Ones(ebb.Float32, 2))
	testkit.Must(t, err)
	testkit.WantError(t, dlpack.Import(s, managed).Err(), ebb.ErrDevice, "only on the cpu")
}
