package safetensors

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/internal/op"
)

// A File is an open checkpoint, whole or sharded, for loading some of its tensors or a few
// at a time. All that it gives comes from the version that was opened. It is safe for
// concurrent use.
type File struct {
	shards   []*shard
	entries  map[string]Entry
	shardOf  map[string]*shard
	metadata map[string]string
}

type shard struct {
	*tensorfile.Watched
	isBlob bool
}

// Open reads and checks the headers of a checkpoint. Close it when its tensors are loaded.
func Open(path string) (*File, error) {
	path, err := locate(path)
	if err != nil {
		return nil, err
	}
	f := &File{entries: map[string]Entry{}, shardOf: map[string]*shard{}, metadata: map[string]string{}}
	if isIndex(path) {
		err = f.addShards(path)
	} else {
		_, err = f.add(path)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *File) add(path string) (*shard, error) {
	w, err := tensorfile.WatchWeights(path)
	if err != nil {
		return nil, err
	}
	file := &shard{w, tensorfile.IsHubBlob(path)}
	f.shards = append(f.shards, file)
	h, err := readHeader(w, w.Size)
	if err := file.explain(err); err != nil {
		return nil, err
	}
	for _, e := range h.entries {
		if other := f.shardOf[e.Name]; other != nil {
			return nil, fmt.Errorf("%s: tensor %.200q is also in the shard %s", path, e.Name, other.Name())
		}
		f.entries[e.Name], f.shardOf[e.Name] = e, file
	}
	maps.Copy(f.metadata, h.metadata)
	return file, nil
}

// explain follows a read. A change to the file is the cause of whatever else went wrong.
func (file *shard) explain(err error) error {
	if err != nil {
		err = fmt.Errorf("%s: %w", file.Name(), err)
	}
	return cmp.Or(file.Check(), err)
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
	return f.load(s, names, safely)
}

// Read is the package's [Read] for the named tensors alone.
func (f *File) Read(s ebb.Scope, names ...string) (map[string]ebb.Tensor, error) {
	return f.load(s, names, byAllocating)
}

// A method is a way to load the tensors whose bytes need no conversion.
type method int

const (
	safely method = iota // map a blob of the hub's cache, and copy any other file
	byMapping
	byAllocating
)

func (f *File) load(s ebb.Scope, names []string, how method) (map[string]ebb.Tensor, error) {
	if f == nil || f.shards == nil {
		return nil, fmt.Errorf("the checkpoint was never opened: %w", os.ErrInvalid)
	}
	wanted := map[*shard][]Entry{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		file := f.shardOf[name]
		if file == nil {
			return nil, fmt.Errorf("%s: the checkpoint has no tensor %.200q", f.shards[0].Name(), name)
		}
		wanted[file] = append(wanted[file], f.entries[name])
	}
	tensors := map[string]ebb.Tensor{}
	var err error
	for i, file := range f.shards {
		if err == nil && (wanted[file] != nil || i == 0) { // a closed scope is an error even with no tensors
			err = file.explain(file.load(s, wanted[file], how, tensors))
		}
	}
	// Shards that are replaced one at a time may already have been of two versions when they
	// were opened. The next one to go gives that away.
	for i := 0; err == nil && len(f.shards) > 1 && i < len(f.shards); i++ {
		err = f.shards[i].CheckName()
	}
	if err != nil {
		for _, t := range tensors {
			t.Release()
		}
		return nil, err
	}
	return tensors, nil
}

func (file *shard) load(s ebb.Scope, entries []Entry, how method, into map[string]ebb.Tensor) error {
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.offset, b.offset) })
	var names []string
	var parts []ebb.FileTensor
	var allocated []Entry
	for _, e := range entries {
		switch stored, _ := typeNamed(e.Type); {
		case e.DType == 0:
			return fmt.Errorf("tensor %.200q: %w: ebb cannot hold %s", e.Name, ebb.ErrDType, e.Type)
		case len(e.Shape) > op.MaxRank:
			return fmt.Errorf("tensor %.200q: %w: it has %d axes, and the limit is %d", e.Name, ebb.ErrShape, len(e.Shape), op.MaxRank)
		case how != byAllocating && stored.element.Mappable():
			names = append(names, e.Name)
			parts = append(parts, ebb.FileTensor{Offset: e.offset, DType: e.DType, Shape: e.Shape})
		default:
			allocated = append(allocated, e)
		}
	}
	fromFile := ebb.ReadFile
	if len(parts) > 0 && (how == byMapping || file.isBlob) {
		fromFile = ebb.MapFile
	}
	loaded, err := fromFile(s, file.File, parts...)
	if err != nil {
		return err
	}
	for i, t := range loaded {
		into[names[i]] = t
	}
	for _, e := range allocated {
		stored, _ := typeNamed(e.Type)
		t, err := stored.element.Read(s, io.NewSectionReader(file, e.offset, e.Bytes), e.Shape)
		if err != nil {
			return fmt.Errorf("tensor %.200q: %w", e.Name, err)
		}
		into[e.Name] = t
	}
	return nil
}
