package safetensors

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/ebbml/ebb/internal/files/modelfile"
)

// A finder returns one of a model's files by its name, and downloads it if need be.
type finder func(name string) (modelfile.File, error)

// Fetch gets a model's weights and returns a path for [Load]: model.safetensors
// or, if the model has none, its index, with every shard beside it. file turns a name into
// a local path as [github.com/ebbml/ebb/hub.Repo.File] does, and is usually that method.
func Fetch(ctx context.Context, file func(ctx context.Context, name string) (string, error)) (string, error) {
	first, _, err := fetch(func(name string) (modelfile.File, error) {
		path, err := file(ctx, name)
		return modelfile.OnDisk(path), err
	})
	return first.Path, err
}

// OpenFS is [Open] for the model.safetensors or model.safetensors.index.json at the top of a
// file system, such as [github.com/ebbml/ebb/hub.Repo.FS] returns.
//
// Files that open as an [*os.File] are treated as Open treats them. From any other, each tensor
// is read straight into an ordinary one, which budgets count, and nothing is written to disk.
func OpenFS(fsys fs.FS) (*File, error) {
	find := func(name string) (modelfile.File, error) { return modelfile.Find(fsys, name) }
	first, sharded, err := fetch(find)
	if err != nil {
		return nil, err
	}
	return open(first, sharded, find)
}

// fetch gets all the files of a checkpoint, and returns the only one or the index.
func fetch(find finder) (first modelfile.File, sharded bool, err error) {
	var none modelfile.File
	whole, wholeErr := find(weightsName)
	if !modelfile.IsMissing(wholeErr) {
		return whole, false, wholeErr
	}
	index, err := find(indexName)
	switch {
	case modelfile.IsMissing(err) && !modelfile.IsAbsent(wholeErr):
		// The hub may well have the file that the cache lacks.
		return none, false, wholeErr
	case modelfile.IsAbsent(err):
		return none, false, fmt.Errorf("the model has no safetensors weights, whole or sharded, and pickled ones are never loaded: %w", wholeErr)
	case err != nil:
		return none, false, err
	}
	shards, err := readIndex(index)
	if err != nil {
		return none, false, err
	}
	for _, shard := range slices.Sorted(maps.Keys(shards)) {
		if _, err := find(shard); err != nil {
			return none, false, err
		}
	}
	return index, true, nil
}
