package peft

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/modelfile"
	"github.com/ebbml/ebb/nn"
	"github.com/ebbml/ebb/safetensors"
)

// A File is an open adapter.
type File struct {
	*Settings
	// Whole has the tensors that take the place of the base model's, such as those of a new head,
	// by their names in that model.
	Whole map[string]safetensors.Entry

	tensors *safetensors.File
	pairs   map[string][2]safetensors.Entry // A and B, by module
}

// asCheckpoint shows an adapter's weights under the name that package safetensors looks for.
type asCheckpoint struct{ fs.FS }

func (c asCheckpoint) Open(string) (fs.File, error) { return c.FS.Open(WeightsName) }

// Open returns nil if the model is not an adapter. Close the result.
func Open(ctx context.Context, repo *hub.Repo) (*File, error) {
	settings, err := ReadSettings(ctx, repo)
	if settings == nil || err != nil {
		return nil, err
	}
	if _, err := modelfile.Find(repo.FS(ctx), WeightsName); modelfile.IsAbsent(err) {
		return nil, fmt.Errorf("the adapter has no safetensors weights, and pickled ones are never loaded: %w", err)
	} else if err != nil {
		return nil, err
	}
	f := &File{Settings: settings, Whole: map[string]safetensors.Entry{}, pairs: map[string][2]safetensors.Entry{}}
	if f.tensors, err = safetensors.OpenFS(asCheckpoint{repo.FS(ctx)}); err != nil {
		return nil, err
	}
	if err := f.sort(); err != nil {
		f.Close()
		return nil, f.Blame(err)
	}
	return f, nil
}

// Blame names the file in an error about its tensors.
func (f *File) Blame(err error) error { return fmt.Errorf("%s: %w", WeightsName, err) }

// Close leaves the tensors that were read valid. f may be nil.
func (f *File) Close() {
	if f != nil {
		f.tensors.Close()
	}
}

var factorName = regexp.MustCompile(`^(.+)\.lora_([AB])\.weight$`)

func (f *File) sort() error {
	for _, e := range f.tensors.Entries() {
		name := strings.TrimPrefix(e.Name, Prefix)
		switch match := factorName.FindStringSubmatch(name); {
		case match != nil:
			pair := f.pairs[match[1]]
			pair[match[2][0]-'A'] = e
			f.pairs[match[1]] = pair
		case strings.Contains(name, ".lora_"):
			return fmt.Errorf("%.200q is not one of the two matrices that adapt a linear layer: %w", e.Name, errors.ErrUnsupported)
		default:
			f.Whole[strings.Replace(name, ".base_layer.", ".", 1)] = e
		}
	}
	if len(f.pairs) == 0 {
		return errors.New("it has no lora_A or lora_B")
	}
	return nil
}

// Read returns one of the file's tensors as Float32.
func (f *File) Read(s ebb.Scope, name string) ebb.Tensor {
	return s.Tidy(func(s ebb.Scope) ebb.Tensor {
		read, err := f.tensors.Read(s, name)
		if err == nil && !read[name].DType().IsFloat() {
			err = fmt.Errorf("%w: %.200q is %v, not a float", ebb.ErrDType, name, read[name].DType())
		}
		if err != nil {
			return s.Fail("reading an adapter", f.Blame(err))
		}
		return s.Cast(read[name], ebb.Float32)
	})
}

// Modules lists the layers that the file has updates for, as peft names them.
func (f *File) Modules() []string { return slices.Sorted(maps.Keys(f.pairs)) }

// Update returns that of a module, for a layer of a size. Its dropout starts in evaluation mode.
func (f *File) Update(s ebb.Scope, module string, in, out int, g *ebb.Generator) (*nn.LowRank, error) {
	a, b := f.pairs[module][0], f.pairs[module][1]
	rank := int(min(f.ranks.of(module, float64(f.Rank)), MaxRank+1))
	switch {
	case !f.selects(module):
		return nil, f.Blame(fmt.Errorf("it adapts %.200q, which %s leaves out", module, ConfigName))
	case a.Name == "" || b.Name == "":
		return nil, f.Blame(fmt.Errorf("%.200q has only one of lora_A and lora_B", module))
	case rank < 1 || !slices.Equal(a.Shape, []int{rank, in}) || !slices.Equal(b.Shape, []int{out, rank}):
		return nil, f.Blame(fmt.Errorf("%w: the matrices of %.200q are %v and %v, but the layer takes %d values to %d and %s gives it rank %d; is the adapter for another model?",
			ebb.ErrShape, module, a.Shape, b.Shape, in, out, ConfigName, rank))
	}
	r := &nn.LowRank{A: f.Read(s, a.Name), B: f.Read(s, b.Name), Scale: Scale(f.alphas.of(module, f.Alpha), rank, f.RankStabilized)}
	if f.Dropout > 0 {
		r.Dropout = nn.NewDropout(g, f.Dropout)
		nn.Eval(r.Dropout)
	}
	return r, errors.Join(r.A.Err(), r.B.Err())
}

var lastLayer = regexp.MustCompile(`^classifier(\.out_proj|\.1)?\.weight$`)

// Labels returns the number of classes in the head that the adapter brings, or 0 if it brings none.
func (f *File) Labels() int {
	for name, e := range f.Whole {
		if lastLayer.MatchString(name) && len(e.Shape) == 2 {
			return e.Shape[0]
		}
	}
	return 0
}
