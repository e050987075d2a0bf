// Package exported loads an exported model of any format, by choosing the engine that
// suits its path.
package exported

import (
	"archive/zip"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/mxnet"
	"github.com/ebbml/ebb/engine/onnx"
	"github.com/ebbml/ebb/engine/tensorflow"
	"github.com/ebbml/ebb/engine/torch"
)

// An Engine is one of the packages under engine.
type Engine struct {
	Name   string // as in --engine
	Format string // of the models that it loads
	Find   func(...engine.Option) (engine.Info, error)
	Load   func(ebb.Scope, string, ...engine.Option) (*engine.Model, error)
	// Open is nil for an engine that runs only exported models.
	Open func(...engine.Option) (ebb.Engine, error)

	suffixes []string // of its files' names
	// files is nil if a model is always one file.
	files func(path string) ([]string, error)
}

// Engines lists them all.
var Engines = []Engine{
	{"torch", "PyTorch AOTInductor package", torch.Find, torch.Load, torch.Open, []string{".pt2"}, nil},
	{"tensorflow", "TensorFlow SavedModel", tensorflow.Find, tensorflow.Load, tensorflow.Open, []string{"saved_model.pb"}, tensorflow.Files},
	{"mxnet", "MXNet symbol and parameters", mxnet.Find, mxnet.Load, mxnet.Open, []string{"-symbol.json", ".params"}, mxnet.Files},
	{"onnx", "ONNX model", onnx.Find, onnx.Load, nil, []string{".onnx", ".ort"}, onnx.Files},
}

// Named returns the engine with this name, or nil.
func Named(name string) *Engine {
	if i := slices.IndexFunc(Engines, func(e Engine) bool { return e.Name == name }); i >= 0 {
		return &Engines[i]
	}
	return nil
}

// For returns the engine that loads a file or folder, or nil if that is no exported
// model. It loads no library, and a file need not exist to be named like a model.
func For(path string) *Engine {
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		if _, err := os.Stat(filepath.Join(path, "saved_model.pb")); err != nil {
			return nil
		}
		return Named("tensorflow")
	}
	name := strings.ToLower(path)
	for i, e := range Engines {
		if slices.ContainsFunc(e.suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) {
			return &Engines[i]
		}
	}
	if err == nil && info.Mode().IsRegular() && isTorchScript(path) {
		return Named("torch") // which says how to convert it
	}
	return nil
}

// isTorchScript looks inside, since pickled checkpoints have the same names.
func isTorchScript(file string) bool {
	archive, err := zip.OpenReader(file)
	if err != nil {
		return false
	}
	defer archive.Close()
	return slices.ContainsFunc(archive.File, func(f *zip.File) bool { return path.Base(f.Name) == "constants.pkl" })
}

// Is reports whether [For] has an engine for the path.
func Is(path string) bool { return For(path) != nil }

// Load loads an exported model of any kind into s.
func Load(s ebb.Scope, path string, opts ...engine.Option) (*engine.Model, error) {
	e, err := find(path)
	if err != nil {
		return nil, err
	}
	return e.Load(s, path, opts...)
}

// Files lists the files that [Load] would read. All lie in or below the folder of the first.
func Files(path string) ([]string, error) {
	e, err := find(path)
	if err != nil {
		return nil, err
	}
	files := []string{path}
	if e.files != nil {
		files, err = e.files(path)
	}
	return slices.DeleteFunc(files, func(name string) bool {
		info, err := os.Stat(name)
		return err != nil || !info.Mode().IsRegular()
	}), err
}

func find(path string) (*Engine, error) {
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	e := For(path)
	if e == nil {
		return nil, fmt.Errorf("%s is not an exported model: an .onnx or .pt2 file, a SavedModel's folder, or MXNet's -symbol.json or .params file", path)
	}
	return e, nil
}
