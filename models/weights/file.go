package weights

import (
	"cmp"
	"io/fs"
	"path/filepath"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/gguf"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/safetensors"
)

// A file is an open checkpoint of either format.
type file interface {
	Name() string
	Load(s ebb.Scope, names ...string) (map[string]ebb.Tensor, error)
	Read(s ebb.Scope, names ...string) (map[string]ebb.Tensor, error)
	Close()
}

// An entry describes a weight in a file.
type entry struct {
	name  string
	shape []int
	dtype ebb.DType // what loading gives, or 0 if it fails
	gguf  gguf.Type // if it is in such a file
	// adapted says that it is in the adapter's file, in place of the checkpoint's.
	adapted bool
}

// decode returns the Float32 values of the weight, or of some of its rows.
func (e entry) decode(s ebb.Scope, stored ebb.Tensor) ebb.Tensor {
	if e.gguf.Packed() {
		return e.gguf.Decode(s, stored)
	}
	return s.Cast(stored, ebb.Float32)
}

// open opens the checkpoint and lists its weights. It adds the files that must be of the same
// save to companions, since models are saved a file at a time.
func (c *checkpoint) open(repo *hub.Repo, folder string, companions *tensorfile.Group) error {
	if name, err := repo.GGUF(c.ctx); err != nil {
		return err
	} else if name != "" && folder == "" {
		return c.openGGUF(repo.FS(c.ctx), name)
	}
	if dir := repo.Dir(); dir != "" {
		if err := companions.Add(filepath.Join(dir, "config.json"), filepath.Join(dir, "tokenizer.json")); err != nil {
			return err
		}
	}
	fsys, err := fs.Sub(repo.FS(c.ctx), cmp.Or(folder, "."))
	if err != nil {
		return err
	}
	f, err := safetensors.OpenFS(fsys)
	if err != nil {
		return err
	}
	c.file, c.settings = f, "config.json"
	for _, e := range f.Entries() {
		c.entries[e.Name] = entry{name: e.Name, shape: e.Shape, dtype: e.DType}
	}
	return nil
}

func (c *checkpoint) openGGUF(fsys fs.FS, name string) error {
	f, err := gguf.Open(fsys, name)
	if err != nil {
		return err
	}
	c.file, c.settings = f, "the file's metadata"
	for _, t := range f.Tensors {
		c.entries[t.WeightName()] = entry{name: t.Name, shape: t.Shape, dtype: t.Type.DType, gguf: t.Type}
	}
	return nil
}
