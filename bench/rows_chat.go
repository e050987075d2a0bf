package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ebbml/ebb/bench/internal/worker"
)

const (
	smolName = "HuggingFaceTB/SmolLM2-360M-Instruct"
	// random1B keeps a model's tokenizer, and gives it random weights in the shape of Llama 3.2 1B.
	// SmolLM2's rows are too narrow for most K blocks, which this shape takes throughout.
	random1B = "random-1b"
)

var chatRows = slices.Concat(
	ggufRows("smol", "SmolLM2-360M", "", 64, 512),
	ggufRows("1b", "Llama 3.2 1B's shape", random1B, 32, 256),
)

func ggufRows(name, title, shape string, decoded, read int) (rows []*row) {
	for _, work := range []struct {
		name, title string
		tokens      int
	}{{"decode", "decoding %d tokens", decoded}, {"prompt", "a %d-token prompt", read}} {
		for _, format := range []string{"Q8_0", "Q4_K_M"} {
			rows = append(rows, &row{
				name:  strings.ToLower(fmt.Sprintf("gguf-%s-%s-%s", name, work.name, format)),
				title: fmt.Sprintf("%s, %s, "+work.title, title, format, work.tokens), section: "chat",
				sides: []side{{name: ours.name, start: onGGUF(shape, startSelf)}, {name: llamaNative.name, start: onGGUF(shape, startNativeLibrary)}},
				work:  "gguf_" + work.name, model: smolName, weights: format, sizes: []int{work.tokens}, quick: []int{4},
				units: float64(work.tokens), unit: "tokens/s", speed: []target{{ratio: 1}},
				// Each side rounds its activations to 8 bits in its own way, which was seen to give 0.08.
				tolerance: 0.2,
			})
		}
	}
	return rows
}

// onGGUF gives a side the row's model as a GGUF file, in the format that the row's weights name.
func onGGUF(shape string, start starter) starter {
	return func(ctx context.Context, in *installs, o *worker.Order) (_ *exec.Cmd, err error) {
		if o.Model, err = in.llamaFile(ctx, o.Model, shape, o.Weights); err != nil {
			return nil, err
		}
		return start(ctx, in, o)
	}
}

func startNativeLibrary(ctx context.Context, in *installs, o *worker.Order) (*exec.Cmd, error) {
	folder, err := in.nativeLlama(ctx)
	if err != nil {
		return nil, err
	}
	return python("peer_llama.py", llamaLibrary(folder))(ctx, in, o)
}

// llamaFile returns a model's folder as a GGUF file that llama-quantize has rounded to a format.
func (in *installs) llamaFile(ctx context.Context, model, shape, format string) (string, error) {
	const script, file = "../reference/gguf_write.py", "model.gguf"
	folder, err := in.cached("gguf-"+format, model+shape+llamaPackage, []string{script}, func(folder string) error {
		python, err := in.interpreter(ctx)
		if err != nil {
			return err
		}
		tools, err := in.condaLlama(ctx)
		if err != nil {
			return err
		}
		unrounded := filepath.Join(folder, "f16.gguf")
		defer os.Remove(unrounded)
		if err := runShown(ctx, nil, append([]string{python, script, model, unrounded}, strings.Fields(shape)...)...); err != nil {
			return err
		}
		if said, err := exec.CommandContext(ctx, filepath.Join(tools, "bin", "llama-quantize"), unrounded, filepath.Join(folder, file), format).CombinedOutput(); err != nil {
			return fmt.Errorf("llama-quantize: %w: %s", err, said[max(len(said)-500, 0):])
		}
		return nil
	})
	return filepath.Join(folder, file), err
}
