package pretrained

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
	"slices"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/atomicfile"
	"github.com/ebbml/ebb/internal/files/gguf"
	"github.com/ebbml/ebb/internal/files/modelfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/models/internal/peft"
)

// The companions of each kind of model.
var (
	TextFiles = slices.Concat([]string{"tokenizer.json", "tokenizer_config.json"}, repeats)
	ChatFiles = slices.Concat(TextFiles, []string{"generation_config.json", "chat_template.jinja", "additional_chat_templates/tool_use.jinja"})

	ImageFiles = []string{"preprocessor_config.json", "processor_config.json"}

	// repeats are for older programs, and mostly say again what tokenizer.json does.
	repeats = []string{"special_tokens_map.json", "added_tokens.json", "vocab.json", "merges.txt", "vocab.txt"}
)

// Save writes a folder that ebb and transformers load: the weights as Float32 with any updates merged
// in, config.json, and the companions. It replaces each file atomically. The weights go first, so
// they are safe even if a download then fails.
func (o *Origin) Save(ctx context.Context, dir string) error {
	if ctx == nil {
		return errors.New("the context is nil")
	}
	weights, err := o.Weights(true)
	if err != nil {
		return err
	}
	if Has(dir, peft.ConfigName) {
		return fmt.Errorf("%s holds an adapter, which would be applied again to the saved model; choose another folder", dir)
	} else if o.Head != nil && Has(dir, "modules.json") {
		return fmt.Errorf("%s has a modules.json, which would make an embedder of the saved classifier; choose another folder", dir)
	}
	if err := MakeFolder(ctx, dir); err != nil {
		return err
	}
	if err := weights.Save(ctx, o.Device, filepath.Join(dir, "model.safetensors")); err != nil {
		return err
	}
	config := o.SavedConfig()
	if _, own := weights["lm_head.weight"]; own {
		config["tie_word_embeddings"] = json.RawMessage("false")
	}
	if err := WriteJSON(filepath.Join(dir, "config.json"), config); err != nil {
		return err
	}
	return o.CopyCompanions(ctx, dir)
}

// Has reports whether a folder has a file.
func Has(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}

// MakeFolder makes the folder to save into, unless ctx has ended.
func MakeFolder(ctx context.Context, dir string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return os.MkdirAll(dir, 0o777)
}

// SavedConfig returns the config.json that was read, corrected to describe the saved weights.
func (o *Origin) SavedConfig() map[string]json.RawMessage {
	config := maps.Clone(o.Config)
	config["architectures"] = fmt.Appendf(nil, "[%q]", o.Class())
	config["torch_dtype"] = json.RawMessage(`"float32"`)
	delete(config, "dtype") // a later name for the same key
	delete(config, gguf.ArchitectureKey)
	return config
}

// WriteJSON replaces a file atomically.
func WriteJSON(path string, value any) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	})
}

// maxCompanionBytes is far above the largest tokenizer.
const maxCompanionBytes = 100 << 20

// ReadCompanions reads those that could change or go before the model is saved: the ones outside the
// hub's cache. It downloads nothing, and saving reports any that it cannot read.
func (o *Origin) ReadCompanions(ctx context.Context) {
	if o.kept != nil {
		return
	}
	o.kept = map[string][]byte{}
	// An archive may be closed after the load, and a GGUF file hides those beside it.
	folder, dir := o.Repo.FS(ctx), o.Repo.Dir()
	if name, _ := o.Repo.GGUF(ctx); dir != "" && name == "" {
		folder = os.DirFS(dir)
	}
	for _, name := range o.Companions {
		info, err := fs.Stat(folder, name)
		if err != nil || !info.Mode().IsRegular() || info.Size() > maxCompanionBytes || tensorfile.IsHubBlob(filepath.Join(dir, name)) {
			continue
		}
		if data, err := fs.ReadFile(folder, name); err == nil {
			o.kept[name] = data
		}
	}
}

// CopyCompanions writes those that the model has.
func (o *Origin) CopyCompanions(ctx context.Context, dir string) error {
	for _, name := range o.Companions {
		to := filepath.Join(dir, name)
		data, ok := o.kept[name]
		var err error
		if !ok {
			data, err = fs.ReadFile(o.Repo.FS(ctx), name)
		}
		if err == nil && name == "tokenizer.json" && o.isTranslated(ctx, name) {
			data, err = gguf.Portable(data)
		}
		switch {
		case err == nil:
			if err = os.MkdirAll(filepath.Dir(to), 0o777); err == nil {
				err = atomicfile.Write(to, func(w io.Writer) error { _, err := w.Write(data); return err })
			}
		// Offline, a file that was never fetched looks missing, and the folder needs this one.
		case name == o.Companions[0] && errors.Is(err, hub.ErrUnreachable):
		case modelfile.MayBeAbsent(err), modelfile.IsMissing(err) && slices.Contains(repeats, name):
			err = nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isTranslated reports whether a companion is made from the metadata of a GGUF file.
func (o *Origin) isTranslated(ctx context.Context, name string) bool {
	if file, _ := o.Base.GGUF(ctx); file == "" || o.Repo == o.Base {
		return file != ""
	}
	_, err := o.Repo.File(ctx, name)
	return err != nil
}
