// Package safetensors reads and writes the safetensors format, in which Hugging
// Face models keep their weights.
//
// Wherever a function reads a path, that may be a safetensors file, the
// *.index.json of a sharded checkpoint, or a folder that holds model.safetensors
// or model.safetensors.index.json.
//
// I16 and U16 tensors load as Int32, and U32 and U64 as Int64, the last only if
// every value fits. The types that ebb cannot hold, such as 8-bit floats, give
// [ebb.ErrDType].
package safetensors

import (
	"maps"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// Load returns the tensors of a checkpoint by name, owned by s. If it fails, it
// leaves nothing in s and records no error there.
//
// The tensors keep their values whatever happens to the file afterwards, and a file that
// is written during the load is an error. They are copies, as [ebb.ReadFile] describes,
// except that files in the hub's cache, which never change, are mapped. Either way no
// budget is charged, other than for bools and widened integers.
func Load(s ebb.Scope, path string) (map[string]ebb.Tensor, error) {
	tensors, _, err := LoadWithMetadata(s, path)
	return tensors, err
}

// LoadWithMetadata is [Load], and also returns the metadata that was saved with
// those very tensors, even if another process replaces the file meanwhile.
func LoadWithMetadata(s ebb.Scope, path string) (map[string]ebb.Tensor, map[string]string, error) {
	return loadAll(s, path, tensorfile.Safely)
}

// Read is [Load] into ordinary tensors, which budgets count.
func Read(s ebb.Scope, path string) (map[string]ebb.Tensor, error) {
	tensors, _, err := loadAll(s, path, tensorfile.ByAllocating)
	return tensors, err
}

// Map is [Load] with no copy, for files that you know will not change. Nothing is read until
// it is used, and processes share the memory. See [ebb.MapFile] for what a change would do.
func Map(s ebb.Scope, path string) (map[string]ebb.Tensor, error) {
	tensors, _, err := loadAll(s, path, tensorfile.ByMapping)
	return tensors, err
}

func loadAll(s ebb.Scope, path string, how tensorfile.Method) (map[string]ebb.Tensor, map[string]string, error) {
	f, err := Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	tensors, err := f.load(s, slices.Collect(maps.Keys(f.entries)), how)
	if err != nil {
		return nil, nil, err
	}
	return tensors, f.metadata, nil
}
