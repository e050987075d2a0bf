// Package gguf reads llama.cpp's file format, in versions 2 and 3. It also translates a file's
// metadata into the files of a Hugging Face model, so that loaders need to know only those.
package gguf

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/modelfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// A File is an open GGUF file, with its other parts if it is split.
type File struct {
	// Metadata holds numbers, bools and strings, and slices of those.
	Metadata map[string]any
	Tensors  []Tensor

	shards []*tensorfile.Shard
	parts  map[string]tensorfile.Part
}

var splitName = regexp.MustCompile(`^(.*-)(\d{5})(-of-(\d{5})\.(?i:gguf))$`)

// FirstPart returns the name of a split file's first part, given that of any. It leaves other names as they are.
func FirstPart(name string) string { return splitName.ReplaceAllString(name, "${1}00001${3}") }

// partNames lists the files of a model, given the name of any of them.
func partNames(name string) []string {
	m := splitName.FindStringSubmatch(name)
	if m == nil || m[4] == "00000" {
		return []string{name}
	}
	count, _ := strconv.Atoi(m[4])
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprintf("%s%05d%s", m[1], i+1, m[3])
	}
	return names
}

// Open reads and checks the headers of a file and its other parts. Close it when its tensors are loaded.
func Open(fsys fs.FS, name string) (*File, error) {
	return open(name, func(name string) (modelfile.File, error) { return modelfile.Find(fsys, name) })
}

// OpenPath is [Open] for a file on disk.
func OpenPath(path string) (*File, error) {
	return open(path, func(path string) (modelfile.File, error) { return modelfile.OnDisk(path), nil })
}

func open(name string, find func(name string) (modelfile.File, error)) (*File, error) {
	f, names := &File{parts: map[string]tensorfile.Part{}}, partNames(name)
	for i, name := range names {
		from, err := find(name)
		if err == nil {
			err = f.add(from, i, len(names))
		}
		if err != nil {
			f.Close()
			return nil, err
		}
	}
	if want, ok := f.Metadata["split.tensors.count"]; ok && Describe(want) != strconv.Itoa(len(f.Tensors)) {
		f.Close()
		return nil, fmt.Errorf("%s: split.tensors.count is %s, but the parts have %d tensors", f.Name(), Describe(want), len(f.Tensors))
	}
	return f, nil
}

func (f *File) add(from modelfile.File, index, count int) error {
	shard, err := tensorfile.OpenShard(from)
	if err != nil {
		return err
	}
	f.shards = append(f.shards, shard)
	h, err := readHeader(shard, shard.Size)
	if err := shard.Explain(err); err != nil {
		return err
	}
	// llama-gguf-split leaves a count of 0 in a file that it has merged.
	number, _ := h.metadata["split.no"].(uint16)
	total, _ := h.metadata["split.count"].(uint16)
	if int(number) != index || int(max(total, 1)) != count {
		return fmt.Errorf("%s holds part %d of %d, so its name must end in -%05[2]d-of-%05[3]d.gguf", from, int(number)+1, max(total, 1))
	}
	if index == 0 {
		f.Metadata = h.metadata
	}
	if f.Tensors = append(f.Tensors, h.tensors...); len(f.Tensors) > maxEntries {
		return fmt.Errorf("%s: the parts have more than the limit of %d tensors", from, maxEntries)
	}
	for _, t := range h.tensors {
		if _, ok := f.parts[t.Name]; ok {
			return fmt.Errorf("%s: tensor %.80q comes twice", from, t.Name)
		}
		shape := slices.Clone(t.Shape)
		if t.Type.Packed() {
			row := &shape[len(shape)-1]
			*row = *row / int(t.Type.values) * int(t.Type.bytes)
		}
		f.parts[t.Name] = tensorfile.Part{
			Name: t.Name, Shard: shard, Offset: int64(t.offset), Bytes: t.Bytes,
			Type: t.Type.Name, Element: tensorfile.Native(t.Type.DType), Shape: shape,
		}
	}
	return nil
}

// Name returns the path of the first part or, if that is not on disk, its name.
func (f *File) Name() string { return f.shards[0].Name }

// Close closes the files. The tensors that were loaded stay valid.
func (f *File) Close() {
	for _, shard := range f.shards {
		shard.Close()
	}
}

// Load returns tensors as package safetensors does: mapped from the hub's cache, and copied
// from any other file. Packed ones stay so, as Uint8.
func (f *File) Load(s ebb.Scope, names ...string) (map[string]ebb.Tensor, error) {
	return f.load(s, names, tensorfile.Safely)
}

// Read is [File.Load] into ordinary tensors, which budgets count.
func (f *File) Read(s ebb.Scope, names ...string) (map[string]ebb.Tensor, error) {
	return f.load(s, names, tensorfile.ByAllocating)
}

func (f *File) load(s ebb.Scope, names []string, how tensorfile.Method) (map[string]ebb.Tensor, error) {
	parts := map[string]tensorfile.Part{}
	for _, name := range names {
		if parts[name] = f.parts[name]; parts[name].Shard == nil {
			return nil, fmt.Errorf("%s has no tensor %.80q", f.Name(), name)
		}
	}
	return tensorfile.LoadParts(s, f.shards, slices.Collect(maps.Values(parts)), how)
}

// checkTypes refuses a file that has a tensor which ebb cannot compute with.
func (f *File) checkTypes() error {
	i := slices.IndexFunc(f.Tensors, func(t Tensor) bool { return t.Type.DType == 0 })
	if i < 0 {
		return nil
	}
	t := f.Tensors[i]
	return fmt.Errorf("%s: tensor %.80q is stored as %s, and ebb has F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K and Q6_K; use the model's Q4_K_M, Q6_K or Q8_0 file: %w",
		f.Name(), t.Name, t.Type.Name, errors.ErrUnsupported)
}

// Describe writes a value of the metadata briefly. It quotes strings, and cuts them and slices short.
func Describe(value any) string {
	const shown = 5
	if text, ok := value.(string); ok {
		if short := fmt.Sprintf("%.80s", text); short != text {
			return fmt.Sprintf("%q… (%d bytes)", short, len(text))
		}
		return strconv.Quote(text)
	}
	list := reflect.ValueOf(value)
	if list.Kind() != reflect.Slice {
		return fmt.Sprint(value)
	}
	items := make([]string, min(list.Len(), shown))
	for i := range items {
		items[i] = Describe(list.Index(i).Interface())
	}
	if list.Len() > shown {
		return fmt.Sprintf("%s (%d in all)", append(items, "…"), list.Len())
	}
	return fmt.Sprint(items)
}
