// Package weights hands a model the tensors and blocks of a safetensors checkpoint or a GGUF
// file, checked by name and shape. The checkpoint may hold any float type, and come from the hub,
// a folder, an fs.FS or bytes: see package hub.
//
//	scope, err := weights.Load(ctx, s, repo, weights.Options{Name: "mine"}, func(w weights.Source) {
//		m.tokens = w.Embedding("tokens", vocabulary, width)
//		m.up = w.In("layers.%d", 0).Linear("up", width, 4*width)
//		w.RefuseUnused("layers.")
//	})
package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/models/internal/peft"
	"github.com/ebbml/ebb/models/internal/pretrained"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
)

// Options adjust [Load].
type Options struct {
	// Name is that of the scope that owns the weights, in statistics and errors.
	Name string
	// Type is what blocks hold their matrices as: Float32, which is the default, Float16, Int8,
	// Q8_0 or Q4_0. See [nn.Quantize] and [nn.QuantizeTable].
	Type nn.Precision
	// Packed lays linear layers out for products with many rows, which suits encoders. If Type is Int8,
	// they then round their inputs too, and multiply integers: see [nn.QuantizePacked]. The huge
	// features of language models do not bear that. It has no effect on a GPU.
	Packed bool
	// Frozen says that the weights will not be trained, so that Packed can apply to Float32 too. A
	// layer's Quantized then holds its exact values.
	Frozen bool
	// KeepHalf, if Type is nil, leaves the matrices that are stored in 16 bits or in blocks as they are.
	// Those in Q4_1 or Q5_1 become Float16.
	KeepHalf bool
	// Folder is where the checkpoint lies, if not at the top of the repository.
	Folder string
	// Origin is for the built-in models, which remember where they came from so that they can be saved.
	Origin *pretrained.Origin
}

type copyingKey struct{}

// Copying returns a context under which [Load] makes ordinary tensors, even from the hub's
// cache. A server then counts them as live bytes, and never waits for the disk.
func Copying(ctx context.Context) context.Context {
	return context.WithValue(ctx, copyingKey{}, true)
}

// Load opens a checkpoint, downloading it if need be, and lets build take weights from it. It
// returns a new child of s that owns what build took. After an error, nothing is left.
//
// Weights that are used as they are in a file on disk cost no budget. The others do.
//
// If repo is a LoRA adapter, the weights are its base model's, and the linear layers get its updates.
func Load(ctx context.Context, s ebb.Scope, repo *hub.Repo, opts Options, build func(Source)) (ebb.Scope, error) {
	c := checkpoint{ctx: ctx, held: cmp.Or[nn.Precision](opts.Type, ebb.Float32), used: map[string]bool{}, entries: map[string]entry{}, taken: Named{}}
	c.keepHalf = opts.KeepHalf && opts.Type == nil
	if !slices.Contains([]nn.Precision{ebb.Float32, ebb.Float16, ebb.Int8, ebb.Q8_0, ebb.Q4_0}, c.held) {
		return ebb.Scope{}, fmt.Errorf("%w: weights can be float32, float16, int8, Q8_0 or Q4_0, not %v", ebb.ErrDType, c.held)
	}
	c.origin, c.linears = cmp.Or(opts.Origin, new(pretrained.Origin)), map[string]*nn.Linear{}
	c.origin.Checkpoint = pretrained.Checkpoint{Repo: repo, Base: repo, Device: s.Device(), Rename: func(name string) string { return name }}
	var companions tensorfile.Group
	defer companions.Close()
	var err error
	if opts.Folder == "" {
		c.origin.Base, err = c.openAdapter(repo)
		defer c.adapter.Close()
	}
	if err == nil {
		err = c.open(c.origin.Base, opts.Folder, &companions)
	}
	if err != nil {
		return ebb.Scope{}, err
	}
	defer c.file.Close()
	if c.adapter != nil {
		c.listAdapter()
	}
	// A model that rounds its matrices copies the rest, or the pages that it read would stay resident.
	c.ordinary = ctx.Value(copyingKey{}) != nil
	c.copies = !c.ordinary && c.held != ebb.Float32
	c.onGPU = device.IsGPU(s)
	c.packed = !c.onGPU && c.packs(s, opts)
	c.mapWhole = !c.onGPU && !c.ordinary && !c.copies && !c.packed && tensorfile.IsHubBlob(c.file.Name())

	owner := s.Child(ebb.WithName(cmp.Or(opts.Name, "weights")))
	// The region takes with it whatever the model does not use as it is.
	err = owner.Do(func(s ebb.Scope) error {
		c.region = s
		if build(Source{checkpoint: &c}); c.err != nil && !errors.Is(c.err, tensorfile.ErrChanged) {
			return fmt.Errorf("%s: %w", c.file.Name(), c.err)
		}
		if c.err == nil && c.adapter != nil {
			c.err = c.adapt()
		}
		return cmp.Or(c.err, companions.Check())
	})
	if err != nil {
		_ = owner.Close()
		return ebb.Scope{}, err
	}
	return owner, nil
}

// A checkpoint is the state of one Load.
type checkpoint struct {
	ctx      context.Context
	region   ebb.Scope
	held     nn.Precision
	keepHalf bool
	packed   bool
	onGPU    bool  // where panels do not help, and a mapped file is a copy
	err      error // the first

	file     file
	settings string           // where the model's sizes come from, for errors
	entries  map[string]entry // by their names after renaming
	used     map[string]bool
	taken    Named

	origin  *pretrained.Origin
	adapter *peft.File // or nil
	linears map[string]*nn.Linear

	// loaded has every weight of a file that is mapped whole, and otherwise only the latest. So
	// a model that converts its weights never holds the file as well.
	loaded   map[string]ebb.Tensor
	mapWhole bool
	ordinary bool // whether weights are read into ordinary tensors
	copies   bool // whether those that are kept as they are must be copied into such
}

// packs reports whether linear layers get packed weights in s. Integer products need them. For
// floats they are only faster, only on the built-in engine, and not worth running short of memory.
func (c *checkpoint) packs(s ebb.Scope, opts Options) bool {
	if c.held != ebb.Float32 {
		return opts.Packed && c.held == ebb.Int8
	}
	var bytes int64
	for _, e := range c.entries {
		size := int64(ebb.Float32.Size())
		for _, n := range e.shape {
			size *= int64(n)
		}
		bytes += size
	}
	return opts.Packed && opts.Frozen && ebb.Internal(op.Key{}).IsBuiltIn(s) && mem.HasRoomForCopies(bytes)
}

// load returns a tensor by its name in the file. It lives at least until the next call. Of a table,
// only a few rows may ever be read.
func (c *checkpoint) load(name string, isTable bool) ebb.Tensor {
	if t, ok := c.loaded[name]; ok && !c.packed { // packing overwrites what it is given
		return t
	}
	for t := range maps.Values(c.loaded) {
		t.Release()
	}
	names := []string{name}
	if c.mapWhole {
		names = nil
		for _, e := range c.entries {
			if e.dtype != 0 && !e.adapted {
				names = append(names, e.name)
			}
		}
		if !slices.Contains(names, name) {
			names = append(names, name) // for the error that names its type
		}
	}
	load := c.file.Load
	if f, ok := c.file.(*safetensors.File); c.ordinary {
		load = c.file.Read
	} else if ok && c.packed && !isTable {
		// A mapping would bring in the matrices' pages around each bias, beside their panels.
		load = f.Copy
	}
	c.loaded, c.err = load(c.region, names...)
	return c.loaded[name]
}

// keep runs compute in a region, and keeps the tensors that it returns for the model. The end of
// the region frees what was read for them before more is.
func (c *checkpoint) keep(compute func(ebb.Scope) []ebb.Tensor) {
	if c.err != nil {
		return
	}
	var kept []ebb.Tensor
	err := c.region.Do(func(s ebb.Scope) error {
		kept = slices.DeleteFunc(compute(s), func(t ebb.Tensor) bool { return t == ebb.Tensor{} })
		for _, t := range kept {
			c.region.Keep(s.Keep(t))
		}
		return nil
	})
	c.err = cmp.Or(c.err, err)
	for _, t := range kept {
		c.err = cmp.Or(c.err, t.Err())
	}
}
