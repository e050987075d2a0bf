// Package weights hands a model the tensors of a Hugging Face checkpoint, checked
// by name and shape, as Float32.
package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
)

// A File hands out weights until the first that it cannot, and zero Tensors after.
type File struct {
	ctx    context.Context
	region ebb.Scope
	prefix string
	used   map[string]bool // by name, less the prefix
	err    error

	source  *safetensors.File
	entries map[string]safetensors.Entry
	// loaded has every weight of a file that is mapped whole, and otherwise only the latest. So
	// a model that converts its weights never holds the file as well.
	loaded   map[string]ebb.Tensor
	mapWhole bool
	ordinary bool // whether weights are read into ordinary tensors
	copies   bool // whether Take copies them into those
}

type copyingKey struct{}

// Copying returns a context under which [Load] makes ordinary tensors, even from the hub's
// cache. A server then counts them as live bytes, and never waits for the disk.
func Copying(ctx context.Context) context.Context {
	return context.WithValue(ctx, copyingKey{}, true)
}

// Load opens a checkpoint, downloading it if need be, and lets build take weights
// from it. A name may have the given prefix in the file, such as "transformer.".
// It returns a new child of s, with the model's name, that owns what build took.
func Load(ctx context.Context, s ebb.Scope, repo *hub.Repo, model, prefix string, build func(*File)) (ebb.Scope, error) {
	// Models are saved a file at a time, and these must be of the same save as the weights.
	var companions tensorfile.Group
	defer companions.Close()
	for _, name := range []string{"config.json", "tokenizer.json"} {
		if dir := repo.Dir(); dir != "" {
			if err := companions.Add(filepath.Join(dir, name)); err != nil {
				return ebb.Scope{}, err
			}
		}
	}
	source, err := safetensors.OpenFS(repo.FS(ctx))
	if err != nil {
		return ebb.Scope{}, err
	}
	path := source.Name()
	f := File{ctx: ctx, prefix: prefix, source: source, used: map[string]bool{}, entries: map[string]safetensors.Entry{}, mapWhole: tensorfile.IsHubBlob(path)}
	defer f.source.Close()
	for _, e := range f.source.Entries() {
		f.entries[e.Name] = e
	}
	if ctx.Value(copyingKey{}) != nil {
		f.ordinary, f.mapWhole = true, false
	}
	owner := s.Child(ebb.WithName(model))
	// The region takes with it whatever the model does not use as it is.
	err = owner.Do(func(s ebb.Scope) error {
		f.region = s
		if build(&f); f.err != nil && !errors.Is(f.err, tensorfile.ErrChanged) {
			return fmt.Errorf("%s: %w", path, f.err)
		}
		return cmp.Or(f.err, companions.Check())
	})
	if err != nil {
		_ = owner.Close()
		return ebb.Scope{}, err
	}
	return owner, nil
}

func (f *File) find(name string) (safetensors.Entry, bool) {
	if e, ok := f.entries[f.prefix+name]; ok {
		return e, true
	}
	e, ok := f.entries[name]
	return e, ok
}

// load returns a tensor of the file, which lives at least until the next call.
func (f *File) load(name string) ebb.Tensor {
	if t, ok := f.loaded[name]; ok {
		return t
	}
	for _, t := range f.loaded {
		t.Release()
	}
	names := []string{name}
	if f.mapWhole {
		names = slices.Collect(maps.Keys(f.entries))
	}
	load := f.source.Load
	if f.ordinary {
		load = f.source.Read
	}
	f.loaded, f.err = load(f.region, names...)
	return f.loaded[name]
}

// Has reports whether the file has a weight.
func (f *File) Has(name string) bool {
	_, ok := f.find(name)
	return ok
}

// Failed reports whether a weight could not be had, so that a loop can stop early.
func (f *File) Failed() bool { return f.err != nil }

// Take returns a weight for the model to keep. A Float32 one costs no budget.
func (f *File) Take(name string, shape ...int) ebb.Tensor {
	return f.Derive(func(s ebb.Scope) ebb.Tensor {
		t := f.Read(s, name, shape...)
		if f.copies {
			return s.Clone(t)
		}
		return t
	})
}

// Unmapped makes Take copy, for a model that converts most of its weights: one that
// stayed in a mapped file would keep resident every page that was read.
func (f *File) Unmapped() { f.copies, f.mapWhole = !f.ordinary, false }

// Derive returns the result of compute for the model to keep. Inside it, use Read.
func (f *File) Derive(compute func(ebb.Scope) ebb.Tensor) ebb.Tensor {
	if f.err != nil {
		return ebb.Tensor{}
	}
	t := f.region.Keep(f.region.Tidy(compute))
	if f.err == nil {
		// Running the queue frees what was read for t before more is.
		f.err = cmp.Or(f.region.Do(func(ebb.Scope) error { return nil }), t.Err())
	}
	return t
}

// Read returns a weight that s owns.
func (f *File) Read(s ebb.Scope, name string, shape ...int) ebb.Tensor {
	switch e, ok := f.find(name); {
	case f.err != nil:
	case f.ctx.Err() != nil:
		f.err = f.ctx.Err()
	case !ok:
		f.err = fmt.Errorf("the weight %s is missing", name)
	case !slices.Equal(e.Shape, shape):
		f.err = fmt.Errorf("the weight %s is %v, but config.json makes it %v: %w", name, e.Shape, shape, ebb.ErrShape)
	case e.DType != 0 && !e.DType.IsFloat():
		f.err = fmt.Errorf("the weight %s is %v, not a float: %w", name, e.DType, ebb.ErrDType)
	default:
		f.used[name] = true
		if t := f.load(e.Name); f.err == nil {
			return s.Cast(t, ebb.Float32)
		}
	}
	return ebb.Tensor{}
}

// RefuseUnused fails if a weight under a path, such as "encoder.", has not been read:
// the model would run without it, and give wrong answers. Names with one of the spare
// endings hold nothing that was learned.
func (f *File) RefuseUnused(path string, spare ...string) {
	var unused []string
	for name := range f.entries {
		name = strings.TrimPrefix(name, f.prefix)
		isSpare := slices.ContainsFunc(spare, func(end string) bool { return strings.HasSuffix(name, end) })
		if strings.HasPrefix(name, path) && !f.used[name] && !isSpare {
			unused = append(unused, name)
		}
	}
	if f.err == nil && unused != nil {
		f.err = fmt.Errorf("config.json has no place for %d of the weights, such as %.200q; does it list too few layers?",
			len(unused), slices.Min(unused))
	}
}

// Linear takes the weight and bias of a layer.
func (f *File) Linear(name string, in, out int) *nn.Linear {
	return &nn.Linear{Weight: f.Take(name+".weight", out, in), Bias: f.Take(name+".bias", out)}
}

// LayerNorm takes the weight and bias of a layer.
func (f *File) LayerNorm(name string, width int, epsilon float64) *nn.LayerNorm {
	return &nn.LayerNorm{Weight: f.Take(name+".weight", width), Bias: f.Take(name+".bias", width), Epsilon: epsilon}
}
