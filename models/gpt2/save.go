package gpt2

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/atomicfile"
	"github.com/ebbml/ebb/internal/files/modelfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
)

const tokenizerFile, tokenizerSettings = "tokenizer.json", "tokenizer_config.json"

// companions are the files that training leaves as they are.
var companions = []string{
	tokenizerFile, tokenizerSettings, "special_tokens_map.json", "added_tokens.json",
	"vocab.json", "merges.txt", "generation_config.json",
}

// Save writes a folder that [Load] and Python's transformers read: the weights as
// Float32, config.json, and whichever tokenizer files and generation_config.json the
// model's source has. It makes the folder if need be, and replaces each file
// atomically. The weights go first, so they are safe even if a download then fails.
// It refuses a model that [WithWeights] has quantized.
func (m *Model) Save(ctx context.Context, dir string) error {
	if err := m.save(ctx, dir); err != nil {
		return fmt.Errorf("saving GPT-2: %w", err)
	}
	return nil
}

func (m *Model) save(ctx context.Context, dir string) error {
	if !m.loaded() {
		return errNotLoaded
	}
	if m.options.weights != ebb.Float32 {
		return fmt.Errorf("%w: quantized weights cannot be saved; load the model without WithWeights", errors.ErrUnsupported)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	err := safetensors.SaveWithMetadata(filepath.Join(dir, "model.safetensors"), nn.State(m), map[string]string{"format": "pt"})
	if err != nil {
		return err
	}
	if err := atomicfile.Write(filepath.Join(dir, "config.json"), m.config.write); err != nil {
		return err
	}
	for _, name := range companions {
		if data, ok := m.kept[name]; ok {
			if err := writeFile(filepath.Join(dir, name), data); err != nil {
				return err
			}
			continue
		}
		switch from, err := modelfile.Find(m.source.FS(ctx), name); {
		case err == nil:
			if err := copyFile(filepath.Join(dir, name), from); err != nil {
				return err
			}
		// Offline, a file that was never fetched looks missing, and the folder needs this one.
		case !errors.Is(err, hub.ErrNotFound), name == tokenizerFile && errors.Is(err, hub.ErrUnreachable):
			return err
		// Without this one, the saved model could give a text other ids than its source does.
		case name == tokenizerSettings && !modelfile.MayBeAbsent(err):
			return err
		}
	}
	return nil
}

// write gives the config.json that was read, corrected to describe the saved weights.
func (c *config) write(w io.Writer) error {
	all := maps.Clone(c.all)
	all["architectures"] = json.RawMessage(`["GPT2LMHeadModel"]`)
	all["torch_dtype"] = json.RawMessage(`"float32"`)
	if !c.Tied {
		all["tie_word_embeddings"] = json.RawMessage("false")
	}
	delete(all, "dtype") // a later name for the same key
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(all)
}

// maxCompanionBytes is far above the largest tokenizer.
const maxCompanionBytes = 100 << 20

// keepCompanions reads those that could change or go before the model is saved: the ones outside
// the hub's cache. Save reports any that it cannot read.
func (m *Model) keepCompanions(ctx context.Context) {
	m.kept = map[string][]byte{}
	folder := m.source.FS(ctx) // an archive may be closed after the load
	if dir := m.source.Dir(); dir != "" {
		folder = os.DirFS(dir) // this downloads nothing
	}
	for _, name := range companions {
		info, err := fs.Stat(folder, name)
		if err != nil || !info.Mode().IsRegular() || info.Size() > maxCompanionBytes || tensorfile.IsHubBlob(filepath.Join(m.source.Dir(), name)) {
			continue
		}
		if data, err := fs.ReadFile(folder, name); err == nil {
			m.kept[name] = data
		}
	}
}

func writeFile(path string, data []byte) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func copyFile(to string, from modelfile.File) error {
	return atomicfile.Write(to, func(w io.Writer) error {
		f, err := from.Open()
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = io.Copy(w, f)
		return err
	})
}
