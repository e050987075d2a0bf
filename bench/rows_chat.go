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
	"github.com/ebbml/ebb/internal/files/gguf"
)

const (
	smolName = "HuggingFaceTB/SmolLM2-360M-Instruct"
	// random1B keeps a model's tokenizer, and gives it random weights in the shape of Llama 3.2 1B.
	// SmolLM2's rows are too narrow for most K blocks, which this shape takes throughout.
	random1B = "random-1b"
)

// longContext is the tokens that some rows' texts start with.
const longContext = 4096

var chatRows = slices.Concat(
	ggufRows("smol", "SmolLM2-360M", "", 32),
	ggufRows("1b", "Llama 3.2 1B's shape", random1B, 16),
)

func ggufRows(name, title, shape string, decoded int) (rows []*row) {
	for _, work := range []struct {
		name, title                 string
		known, read, added, clients int
	}{
		{"decode", fmt.Sprintf("decoding %d tokens", decoded), 0, 1, decoded, 1},
		{"prompt", "a 512-token prompt", 0, 512, 1, 1},
		{"long-decode", fmt.Sprintf("decoding %d tokens after 4,096", decoded/2), longContext, 1, decoded / 2, 1},
		{"long-prompt", "a 512-token prompt after 4,096", longContext, 512, 1, 1},
		{"concurrent", fmt.Sprintf("8 requests for %d tokens at once", decoded/2), 0, 1, decoded / 2, 8},
	} {
		for _, format := range []string{"Q8_0", "Q4_0", "Q4_K_M"} {
			r := &row{
				name:  strings.ToLower(fmt.Sprintf("gguf-%s-%s-%s", name, work.name, format)),
				title: fmt.Sprintf("%s, %s, %s", title, format, work.title), section: "chat",
				sides: []side{{name: ours.name, start: onGGUF(shape, startSelf)}, {name: llamaNative.name, start: onGGUF(shape, startNativeLibrary)}},
				work:  "continue_texts", model: smolName, weights: format,
				sizes: []int{work.known, work.read, work.added, work.clients},
				quick: []int{min(work.known, 64), min(work.read, 4), min(work.added, 4), work.clients},
				units: float64(work.read * work.added * work.clients), unit: "tokens/s", speed: []target{{ratio: 1.2}},
				// Each side rounds its activations to 8 bits in its own way, which was seen to give 0.08.
				tolerance: 0.2,
			}
			if work.name == "decode" {
				r.sides = append(r.sides, side{name: limitName, start: onGGUF(shape, startReadingWeights), apart: true})
				r.speed, r.subset = append(r.speed, target{0.8, limitName}), format != "Q4_0"
			}
			if work.known > 0 && shape != random1B {
				// After a context of zeros, trained weights are unstable: changing the embeddings by a
				// millionth was seen to give 0.38. The random weights still check these paths closely.
				r.tolerance = 0.6
			}
			if work.name == "long-prompt" {
				r.rounds = 2 // of up to 20 seconds
			}
			rows = append(rows, r)
		}
	}
	return rows
}

// startReadingWeights is a side that only reads as many bytes as a file's tensors have, once for each token.
func startReadingWeights(ctx context.Context, in *installs, o *worker.Order) (*exec.Cmd, error) {
	file, err := gguf.OpenPath(o.Model)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	bytes := 0
	for _, t := range file.Tensors {
		bytes += int(t.Bytes)
	}
	o.Work, o.Model, o.Sizes = "read", "", []int{bytes, o.Sizes[2]}
	return startSelf(ctx, in, o)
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
