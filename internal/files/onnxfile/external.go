package onnxfile

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// Read parses a file on disk.
func Read(path string) (*Model, error) {
	f, size, err := tensorfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Parse(f, size)
}

// Outside returns the error for external data that a model may not read.
func Outside(location string) error {
	return fmt.Errorf("its external data %.200q is outside its folder, or is a link that leads outside", location)
}

// Locate returns the path of a model's external data. That must lie in or below the model's folder, or
// be a link into the hub's cache.
func Locate(model, location string) (string, error) {
	file := filepath.Join(filepath.Dir(model), location)
	if !filepath.IsLocal(location) || !tensorfile.IsHubBlob(file) && !LiesBeside(file, model) {
		return "", Outside(location)
	}
	return file, nil
}

// LiesBeside reports whether a file, once links are followed, is in or below the folder of a
// model or of what the model links to. One that is missing does.
func LiesBeside(file, model string) bool {
	resolve := func(path string) string {
		path, _ = filepath.Abs(path)
		path, _ = filepath.EvalSymlinks(path)
		return path
	}
	file = resolve(file)
	return file == "" || slices.ContainsFunc([]string{resolve(filepath.Dir(model)), filepath.Dir(resolve(model))}, func(folder string) bool {
		relative, err := filepath.Rel(folder, file)
		return err == nil && filepath.IsLocal(relative)
	})
}
