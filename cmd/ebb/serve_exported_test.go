//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/engine/onnx"
	"github.com/ebbml/ebb/internal/test/enginetest"
	"github.com/ebbml/ebb/npy"
)

func TestServeExportedModels(t *testing.T) {
	t.Run("interpreter", func(t *testing.T) {
		hideEngines(t)
		serveExportedModels(t, builtInEngine)
	})
	t.Run("runtime", func(t *testing.T) {
		_, err := onnx.Find()
		enginetest.Need(t, err)
		serveExportedModels(t, "onnx")
	})
}

func serveExportedModels(t *testing.T, engine string) {
	const models = "../../engine/onnx/testdata/" // from reference/onnxruntime_cases.py
	file := filepath.Join(t.TempDir(), "lookup.onnx")
	model, err := os.ReadFile(models + "lookup.onnx")
	noError(t, err)
	noError(t, os.WriteFile(file, model, 0o600))
	p := startServer(t, "--engine", engine, "--model", "spread="+models+"spread.onnx", "--model", "lookup="+file, "--budget", "64MiB",
		"--model", "layers="+models+"layers.onnx", "--model", "fickle="+models+"fickle.onnx")
	if text := p.want("/v2/models/lookup", "", 200); !strings.Contains(text, `{"datatype":"FP32","name":"rows","shape":[-1,4]}`) {
		t.Errorf("the metadata is %s", text)
	}

	sample, err := npy.LoadNPZ(ebbtest.Scope(t), models+"lookup.npz")
	noError(t, err)
	want, err := ebb.ToSlice[float32](sample["out0"])
	noError(t, err)
	checkLookup := func() {
		var got struct{ Outputs []struct{ Data []float32 } }
		text := p.want("/v2/models/lookup/infer", `{"inputs": [{"name": "ids", "datatype": "INT64", "shape": [3], "data": [9, 0, 3]}]}`, 200)
		if noError(t, json.Unmarshal([]byte(text), &got)); !slices.Equal(got.Outputs[0].Data, want) {
			t.Errorf("got %s, want %v", text, want)
		}
	}
	checkLookup()
	status, _, text := p.send(t.Context(), "/v2/models/lookup/infer", `{"inputs": [{"name": "ids", "datatype": "INT64", "shape": [1], "data": [99]}]}`)
	if status != 400 || !strings.Contains(text, "99") {
		t.Errorf("an id outside the table gave %d %s", status, text)
	}
	p.want("/v2/models/layers/infer", `{"inputs": [{"name": "x", "datatype": "FP32", "shape": [0, 8], "data": []},
		{"name": "shift", "datatype": "FP32", "shape": [2, 3], "data": [1, 2, 3, 4, 5, 6]}]}`, 400)
	// This model declares an output as long as its input, and only the first bears that out.
	for _, c := range [][2]string{{"[1,2,3]", "[1,2,3]"}, {"[1,-2,3]", "[1,3]"}} {
		text := p.want("/v2/models/fickle/infer", `{"inputs": [{"name": "x", "datatype": "FP32", "shape": [3], "data": `+c[0]+`}]}`, 200)
		if !strings.Contains(text, `"data":`+c[1]) {
			t.Errorf("%s gave %s", c[0], text)
		}
	}
	noError(t, os.WriteFile(file, model[:len(model)/2], 0o600))
	noError(t, p.cmd.Process.Signal(syscall.SIGHUP))
	p.awaitLog("reload failed")
	checkLookup()

	if engine == builtInEngine {
		return // which needs no memory for this model
	}
	// The runtime's own workspace, of 1 MiB for each row here, comes from the budget.
	spread := func(rows, status int) {
		request := fmt.Sprintf(`{"inputs": [{"name": "shape", "datatype": "INT64", "shape": [2], "data": [%d, 262144]}]}`, rows)
		if got, _, text := p.send(t.Context(), "/v2/models/spread/infer", request); got != status {
			t.Errorf("%d rows gave %d %s", rows, got, text)
		}
	}
	var all sync.WaitGroup
	for i := range 20 {
		all.Go(func() { spread(1+2*i, 200) })
	}
	all.Wait()
	spread(math.MaxInt16, 413)
	if peak := p.metric("ebb_budget_peak_bytes"); peak < 39<<20 || peak > 64<<20 {
		t.Errorf("the peak is %v bytes", peak)
	}
}

func TestChoosingASignature(t *testing.T) {
	const corners = "../../engine/tensorflow/testdata/corners" // from reference/tensorflow_models.py
	for line, want := range map[string]string{
		"inspect --signature a " + tinyBERT:                          "applies only to a SavedModel",
		"serve --signature m=a --model m=model.onnx":                 "applies only to a SavedModel",
		"serve --signature a --model m=" + corners:                   "must be NAME=SIGNATURE",
		"serve --signature n=a --model m=" + corners:                 "the NAME of a --model",
		"serve --signature m=a --signature m=b --model m=" + corners: "two signatures",
	} {
		var errs strings.Builder
		if code := run(t.Context(), strings.Fields(line), io.Discard, &errs); code != exitUsage || !strings.Contains(errs.String(), want) {
			t.Errorf("ebb %s: exit %d with %q", line, code, &errs)
		}
	}
	if testing.Short() {
		t.Skip("-short: loads a large library")
	}
	if got := succeed(t, "", "inspect", "--signature", "aliases", corners); !strings.Contains(got, "output  weight") {
		t.Errorf("inspect printed %q", got)
	}
	if _, _, stderr := runApart(t, "", "inspect", corners); !strings.HasSuffix(stderr, `"reverse"] with --signature`+"\n") {
		t.Errorf("with no signature, inspect said %q", stderr)
	}
	p := startServer(t, "--model", "a="+corners, "--model", "b="+corners, "--signature", "b=count", "--signature", "a=aliases")
	if a, b := p.want("/v2/models/a", "", 200), p.want("/v2/models/b", "", 200); !strings.Contains(a, `"weight"`) || strings.Contains(b, `"weight"`) {
		t.Errorf("the models are %s and %s", a, b)
	}
}
