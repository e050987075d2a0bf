package main

import (
	"context"
	"os/exec"
	"path/filepath"

	"github.com/ebbml/ebb/bench/internal/worker"
)

const (
	exportScript       = "../reference/onnx_exports.py"
	staticScript       = "../reference/onnx_static_resnet.py"
	forestScript       = "../reference/onnx_forests.py"
	exportRequirements = "../reference/requirements-current.txt"
)

// onnxExports are named as in the script, which also chooses their inputs.
var onnxExports = []struct {
	name, title string
	tolerance   float64
}{
	{"minilm", "MiniLM, 128 tokens", 1e-4},
	{"minilm-int8", "MiniLM, dynamically quantised", 0.12},
	{"resnet", "ResNet-50", 1e-4},
	{"resnet-int8", "ResNet-50, statically quantised", 0.12},
	{"mobilenet", "MobileNetV3", 1e-4},
	{"vit", "ViT-B/16", 1e-4},
	{"vit-dynamo", "ViT-B/16, from the dynamo exporter", 1e-4},
	{"detr", "DETR, 640 × 480", 1e-4},
	{"whisper-encoder", "Whisper tiny's encoder", 1e-3},
	{"whisper-decoder-dynamo", "Whisper tiny's decoder, one token", 1e-4},
	{"t5-encoder-dynamo", "T5 small's encoder, 128 tokens", 1e-4},
	{"t5-decoder", "T5 small's decoder, one token", 1e-4},
	{"piper", "A Piper voice, 101 phonemes", 2e-3},
}

var onnxRows = func() (runs []*row) {
	var loads []*row
	for _, e := range onnxExports {
		sides := fileSides(choose(e.name == "resnet-int8", staticScript, exportScript), e.name)
		runs = append(runs, &row{
			name: "onnx-" + e.name, title: e.title, section: "onnx", sides: sides, work: "run_file", tolerance: e.tolerance,
			speed: []target{{ratio: 0.8}}, resident: []target{{ratio: 0.5}}, growth: []target{{}},
		})
		loads = append(loads, &row{
			name: "load-" + e.name, title: e.title, section: "loading", sides: sides, work: "load_file", speed: []target{{ratio: 1}}, rounds: 3,
		})
	}
	for _, f := range [][2]string{{"forest", "A random forest"}, {"xgboost", "XGBoost"}, {"lightgbm", "LightGBM"}} {
		for _, size := range [][2]string{{"1", "one row"}, {"10000", "10,000 rows"}} {
			name := f[0] + "-" + size[0]
			runs = append(runs, &row{
				name: "onnx-" + name, title: f[1] + ", " + size[1], section: "onnx", sides: fileSides(forestScript, name), work: "run_file", tolerance: 1e-5,
				speed: []target{{ratio: 1}}, resident: []target{{ratio: 0.5}}, growth: []target{{}},
			})
		}
		loads = append(loads, &row{
			name: "load-" + f[0], title: f[1], section: "loading", sides: fileSides(forestScript, f[0]+"-1"), work: "load_file", speed: []target{{ratio: 1}}, rounds: 3,
		})
	}
	return append(runs, loads...)
}()

func fileSides(script, name string) []side {
	return []side{{name: ours.name, start: withExport(script, name, startAlone("work_onnx.go"))}, {name: onnxRuntime.name, start: withExport(script, name, python("peer_onnx.py"))}}
}

// withExport gives a side one of a script's files as its model.
func withExport(script, name string, start starter) starter {
	return func(ctx context.Context, in *installs, o *worker.Order) (*exec.Cmd, error) {
		python, err := in.venv(ctx, in.exporters, "exporters", []string{exportRequirements}, "--requirement", exportRequirements)
		if err != nil {
			return nil, err
		}
		folder, err := in.cached("onnx-"+name, "", []string{script}, func(folder string) error {
			return runShown(ctx, nil, python, script, filepath.Join(folder, "cases.jsonl.gz"), name)
		})
		if o.Model = filepath.Join(folder, name+".onnx"); err != nil {
			return nil, err
		}
		return start(ctx, in, o)
	}
}
