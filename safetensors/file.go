package safetensors

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/modelfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// A File is an open checkpoint, whole or sharded, for loading some of its tensors or a few
// at a time. All that it gives comes from the version that was opened. It is safe for
// concurrent use.
type File struct {
	name     string
	shards   []*tensorfile.Shard
	entries  map[string]Entry
	shardOf  map[string]*tensorfile.Shard
	metadata map[string]string
}

// Open reads and checks the headers of a checkpoint. Close it when its tensors are loaded.
func Open(path string) (*File, error) {
	path, err := locate(path)
	if err != nil {
		return nil, err
	}
	return open(modelfile.OnDisk(path), isIndex(path), func(name string) (modelfile.File, error) {
		return modelfile.OnDisk(filepath.Join(filepath.Dir(path), name)), nil
	})
}

func open(first modelfile.File, sharded bool, find finder) (_ *File, err error) {
	f := &File{name: first.String(), entries: map[string]Entry{}, shardOf: map[string]*tensorfile.Shard{}, metadata: map[string]string{}}
	if sharded {
		err = f.addShards(first, find)
	} else {
		_, err = f.add(first)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) add(from modelfile.File) (*tensorfile.Shard, error) {
	file, err := tensorfile.OpenShard(from)
	if err != nil {
		return nil, err
	}
	f.shards = append(f.shards, file)
	h, err := readHeader(file, file.Size)
	if err := file.Explain(err); err != nil {
		return nil, err
	}
	for _, e := range h.entries {
		if other := f.shardOf[e.Name]; other != nil {
			return nil, fmt.Errorf("%s: tensor %.200q is also in the shard %s", from, e.Name, other.Name)
		}
		f.entries[e.Name], f.shardOf[e.Name] = e, file
	}
	maps.Copy(f.metadata, h.metadata)
	return file, nil
}

// Name returns the path of the checkpoint's only file or of its index. For a file that is not on
// disk, that is its name in the file system.
func (f *File) Name() string {
	if f == nil {
		return ""
	}
	return f.name
}

// Close closes the checkpoint's files. The tensors that were loaded stay valid.
func (f *File) Close() {
	if f != nil {
		for _, file := range f.shards {
			file.Close()
		}
	}
}

// Entries describes the tensors, sorted by name.
func (f *File) Entries() []Entry {
	if f == nil {
		return nil
	}
	entries := slices.SortedFunc(maps.Values(f.entries), func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	for i := range entries {
		entries[i].Shape = slices.Clone(entries[i].Shape)
	}
	return entries
}

// Metadata returns that of the file, or of its shards merged.
func (f *File) Metadata() map[string]string {
	if f == nil {
		return nil
	}
	return maps.Clone(f.metadata)
}

// Load is the package's [Load] for the named tensors alone.
func (f *File) Load(s ebb.Scope, names ...string) (map[string]ebb.Tensor, error) {
	return f.load(s, names, tensorfile.Safely)
}

// Read is the package's [Read] for the named tensors alone.
func (f *File) Read(s ebb.Scope, names ...string) (map[string]ebb.Tensor, error) {
	return f.load(s, names, tensorfile.ByAllocating)
}

// Copy is [File.Load] that maps nothing, for tensors that are about to be written. Unlike those of
// [File.Read], they cost no budget.
func (f *File) Copy(s ebb.Scope, names ...string) (map[string]ebb.Tensor, error) {
	return f.load(s, names, tensorfile.ByCopying)
}

// ReadRows is [File.Read] for a range of one tensor's first axis, so that a large tensor can be
// converted a part at a time. If it fails, the tensor has the error.
func (f *File) ReadRows(s ebb.Scope, name string, start, end int) ebb.Tensor {
	p, err := f.part(name)
	if err != nil {
		return s.Fail("ReadRows", err)
	}
	if len(p.Shape) == 0 || start < 0 || start > end || end > p.Shape[0] {
		return s.Fail("ReadRows", fmt.Errorf("%w: tensor %.200q is %v, and has no rows %d to %d", ebb.ErrIndex, name, p.Shape, start, end))
	}
	row := p.Bytes / int64(max(p.Shape[0], 1))
	p.Offset, p.Bytes, p.Shape = p.Offset+int64(start)*row, int64(end-start)*row, append([]int{end - start}, p.Shape[1:]...)
	read, err := tensorfile.LoadParts(s, f.shards, []tensorfile.Part{p}, tensorfile.ByAllocating)
	if err != nil {
		return s.Fail("ReadRows", err)
	}
	return read[name]
}

var errNotOpen = fmt.Errorf("the checkpoint was never opened: %w", os.ErrInvalid)

func (f *File) part(name string) (tensorfile.Part, error) {
	if f == nil || f.shards == nil {
		return tensorfile.Part{}, errNotOpen
	}
	e, ok := f.entries[name]
	if !ok {
		return tensorfile.Part{}, fmt.Errorf("%s: the checkpoint has no tensor %.200q", f.shards[0].Name, name)
	}
	stored, _ := typeNamed(e.Type)
	return tensorfile.Part{
		Name: name, Shard: f.shardOf[name], Offset: e.offset, Bytes: e.Bytes, Type: e.Type, Element: stored.element, Shape: e.Shape,
	}, nil
}

func (f *File) load(s ebb.Scope, names []string, how tensorfile.Method) (map[string]ebb.Tensor, error) {
	if f == nil || f.shards == nil {
		return nil, errNotOpen
	}
	var parts []tensorfile.Part
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		p, err := f.part(name)
		if err != nil {
			return nil, err
		}
		parts = append(parts, p)
	}
	return tensorfile.LoadParts(s, f.shards, parts, how)
}
