package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/ebbml/ebb/internal/files/jsonfile"
	"github.com/ebbml/ebb/internal/files/modelfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

const (
	weightsName = "model.safetensors"
	indexName   = weightsName + ".index.json"
	maxIndex    = 100 << 20
)

// locate returns the file or the index that a path stands for.
func locate(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return findIn(path)
	}
	return path, nil
}

func isIndex(path string) bool { return strings.EqualFold(filepath.Ext(path), ".json") }

func findIn(dir string) (string, error) {
	for _, name := range []string{weightsName, indexName} {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, nil
		}
	}
	if pickles, _ := fs.Glob(os.DirFS(dir), "pytorch_model*.bin"); len(pickles) > 0 {
		return "", fmt.Errorf("%s has pickled weights (%s), which can run code and so are never loaded; convert them to %s: %w",
			dir, pickles[0], weightsName, fs.ErrNotExist)
	}
	return "", fmt.Errorf("%s has neither %s nor %s: %w", dir, weightsName, indexName, fs.ErrNotExist)
}

// addShards opens every shard before any tensor is read, so that they are of one moment.
func (f *File) addShards(index modelfile.File, find finder) error {
	var watched tensorfile.Group
	defer watched.Close()
	if err := watched.Add(index.Path); err != nil {
		return err
	}
	shards, err := readIndex(index)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(shards)) {
		from, err := find(name)
		if err != nil {
			return err
		}
		file, err := f.add(from)
		if err != nil {
			return err
		}
		for _, tensor := range shards[name] {
			if f.shardOf[tensor] != file {
				return fmt.Errorf("%s: tensor %.200q is missing, though %s puts it here", file.Name, tensor, filepath.Base(index.String()))
			}
		}
	}
	return watched.Check()
}

// readIndex returns the sorted names of the tensors that an index puts in each shard.
func readIndex(index modelfile.File) (map[string][]string, error) {
	var file struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := jsonfile.Read(index, maxIndex, &file); err != nil {
		return nil, err
	}
	if len(file.WeightMap) == 0 {
		return nil, fmt.Errorf(`%s is not the index of a sharded checkpoint: it has no tensors in a "weight_map"`, index)
	}
	shards := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(file.WeightMap)) {
		shard := path.Clean(file.WeightMap[name])
		// A backslash is a separator on Windows, and an index must mean the same everywhere.
		if shard == "." || !filepath.IsLocal(shard) || strings.Contains(shard, `\`) {
			return nil, fmt.Errorf("%s puts tensor %.200q in %.200q, which is not a file inside its folder", index, name, file.WeightMap[name])
		}
		// Errors from the system would print the name as it is.
		if strings.ContainsFunc(shard, unicode.IsControl) {
			return nil, fmt.Errorf("%s names the shard %.200q, which has a control character", index, shard)
		}
		shards[shard] = append(shards[shard], name)
	}
	return shards, nil
}
