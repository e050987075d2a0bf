package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/internal/files/modelfile"
)

// An adapter's folder holds only what training changed, and names the model that has the rest.
const adapterConfig = "adapter_config.json"

// adapterSettings are those of the adapter's that say where its other files are.
type adapterSettings struct {
	Base     string `json:"base_model_name_or_path"`
	Revision string `json:"revision"`
	Task     string `json:"task_type"`
}

// A baseChoice is the base model that was last opened, so that all its files come from one commit.
type baseChoice struct {
	mu       sync.Mutex
	settings adapterSettings
	repo     *Repo
}

func (r *Repo) adapter(ctx context.Context) (a adapterSettings, isAdapter bool, err error) {
	if r.check() == nil && r.unadapted {
		return a, false, nil
	}
	// A GGUF file hides those beside it.
	if name, err := r.GGUF(ctx); err != nil || name != "" {
		return a, false, err
	}
	s := jsonfile.Folder{FS: stored{ctx, r}}.IfCached(adapterConfig)
	s.Decode(&a)
	return a, s.Exists() && s.Err() == nil, s.Err()
}

func (r *Repo) has(ctx context.Context, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		_, err := stored{ctx, r}.Stat(name)
		return err == nil
	})
}

// Base returns the model that a LoRA adapter was trained on, as its adapter_config.json names it.
// If the adapter's folder holds a whole model too, it is that one. For a model that is not an
// adapter, Base returns nil.
func (r *Repo) Base(ctx context.Context) (*Repo, error) {
	a, isAdapter, err := r.adapter(ctx)
	if !isAdapter {
		return nil, err
	}
	return r.openBase(ctx, a)
}

func (r *Repo) openBase(ctx context.Context, a adapterSettings) (*Repo, error) {
	c := r.base
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.repo != nil && c.settings == a {
		return c.repo, nil
	}
	base, err := r.findBase(ctx, a)
	if err != nil {
		// That the base is missing does not mean that the model has no such file.
		return nil, hideAbsence(fmt.Errorf("%s: the base model in %s: %w", r.describe(), adapterConfig, notAsAbsent(err)))
	}
	c.settings, c.repo = a, base
	return base, nil
}

func (r *Repo) findBase(ctx context.Context, a adapterSettings) (*Repo, error) {
	switch {
	case r.has(ctx, "config.json") && r.has(ctx, "model.safetensors", "model.safetensors.index.json"):
		own := *r
		own.unadapted = true
		return &own, nil
	case a.Base == "":
		return nil, errors.New("base_model_name_or_path is empty; set it, or load the base model and call lora.Load")
	case r.fsys != nil:
		return nil, errors.New("a model inside a program downloads nothing; load the base model and call lora.Load")
	}
	opts := slices.Concat(r.opts, []Option{WithRevision("main")})
	if a.Revision != "" {
		opts = append(opts, WithRevision(a.Revision))
	}
	base, err := Open(ctx, a.Base, opts...)
	if err != nil {
		return nil, err
	}
	if _, isAdapter, _ := base.adapter(ctx); isAdapter {
		return nil, fmt.Errorf("%q is an adapter too; merge it first: %w", a.Base, errors.ErrUnsupported)
	}
	return base, nil
}

var (
	tokenizerFiles = []string{"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "vocab.txt", "vocab.json", "merges.txt"}
	// With one of these tasks, an adapter brings a head of its own.
	headTasks = []string{"SEQ_CLS", "TOKEN_CLS", "QUESTION_ANS"}
)

// inherited returns the base model if r is an adapter that takes a file it lacks from there.
func (r *Repo) inherited(ctx context.Context, name string) (*Repo, error) {
	// Whoever reads weights by name would get them without the adapter.
	if strings.HasPrefix(name, "adapter_") || strings.HasPrefix(name, "model.") || strings.Contains(name, "onnx") || path.Ext(name) == "" {
		return nil, nil
	}
	a, isAdapter, _ := r.adapter(ctx) // a loader reads the file itself, and reports its faults
	switch {
	case !isAdapter:
	// The files of two tokenizers must not mix.
	case slices.Contains(tokenizerFiles, name) && r.has(ctx, tokenizerFiles[:2]...):
	// These would make an embedder of it.
	case slices.Contains(headTasks, a.Task) && (name == "modules.json" || strings.Contains(name, "sentence_")):
	default:
		return r.openBase(ctx, a)
	}
	return nil, nil
}

// throughBase does something to a file of the model, which an adapter may take from its base.
func throughBase[T any](v view, name string, do func(fs.FS, string) (T, error)) (T, error) {
	result, err := translated(v, name, do)
	if !modelfile.MayBeAbsent(err) {
		return result, err
	}
	switch base, baseErr := v.repo.inherited(v.ctx, name); {
	case baseErr != nil:
		return result, baseErr
	case base != nil:
		return translated(view{v.ctx, base}, name, do)
	}
	return result, err
}

// Source returns a name under which [Open] finds this model from any working folder, and for a model
// on the hub, its commit. The name is "" for a model from [FromFS] or [FromBytes].
func (r *Repo) Source(ctx context.Context) (name, commit string, err error) {
	file, err := r.GGUF(ctx)
	switch {
	case err != nil || r.fsys != nil:
		return "", "", err
	case r.remote != nil:
		a, _ := parseAddress(r.name) // Open has checked it
		return path.Join(a.model, file), r.remote.commit, nil
	}
	name, err = filepath.Abs(filepath.Join(r.dir, file))
	return name, "", err
}
