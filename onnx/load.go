// Package onnx runs ONNX models on ebb's own operations. It needs no C library.
//
//	model, err := onnx.Load(s, "model.onnx")
//	outputs, err := model.ForwardNamed(s, map[string]ebb.Tensor{"input_ids": ids, "attention_mask": mask})
//
// Each value in the graph is freed after its last use, and nothing is cached by shape. Gradients
// flow through a model, and reach its weights if it was loaded with [Trainable].
//
// Package engine/onnx runs the same files on ONNX Runtime.
package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/onnx/internal/graph"
	"github.com/ebbml/ebb/onnx/internal/ops"
	"github.com/ebbml/ebb/onnx/internal/optimize"
)

// ErrOperators means that a model has operators, or attributes of them, that ebb lacks. The error lists
// them all, and matches [errors.ErrUnsupported] too.
var ErrOperators = graph.ErrOperators

// An Option changes how a model is loaded.
type Option func(*graph.Options)

// Trainable makes parameters of a model's weights, which nn.Parameters then lists under their names in
// the file. Those are its float initializers that have at least one axis, except settings such as
// the scales of a Resize. They are not merged or rearranged, so the model may run more slowly.
func Trainable() Option { return func(o *graph.Options) { o.Trainable = true } }

// Load loads a model from a file, and from the files of its external data, which must lie in or below
// its folder. The weights belong to s. If the model has operators that ebb lacks, the error
// matches [ErrOperators].
func Load(s ebb.Scope, file string, opts ...Option) (*Model, error) {
	return load(s, file, filepath.Base(file), onDisk(file), opts)
}

// LoadFS is [Load] for a file in fsys, such as an embed.FS or the files of a hub.Repo.
func LoadFS(s ebb.Scope, fsys fs.FS, name string, opts ...Option) (*Model, error) {
	return load(s, name, path.Base(name), inFS(fsys, name), opts)
}

// LoadBytes is [Load] for the contents of a file with no external data. It does not keep data.
func LoadBytes(s ebb.Scope, data []byte, opts ...Option) (*Model, error) {
	const name = "the ONNX model"
	return load(s, name, name, inMemory(name, data), opts)
}

// Check returns the error that [Load] would give for a file's structure or its operators, or nil.
// It reads no weights.
func Check(file string) error {
	s := ebb.NewScope()
	defer s.Close()
	_, err := Load(s, file, func(o *graph.Options) { o.CheckOnly = true })
	return err
}

func load(s ebb.Scope, fullName, name string, open opener, opts []Option) (m *Model, err error) {
	options := graph.Options{Name: name, IsBuiltIn: func(op string, opset int) bool { return ops.Lookup(op, opset) != nil }}
	for _, set := range opts {
		if set == nil {
			return nil, fmt.Errorf("onnx: %w: an option is nil", fs.ErrInvalid)
		}
		set(&options)
	}
	files := &source{open: open}
	defer files.close()
	own, err := files.Open("")
	if err != nil {
		return nil, fmt.Errorf("onnx: %w", err)
	}
	scope := s.Child(ebb.WithName(name))
	m, err = build(scope, own, files, options)
	if err = cmp.Or(files.check(), err); err != nil {
		_ = scope.Close()
		return nil, fmt.Errorf("onnx: %s: %w", fullName, err)
	}
	return m, nil
}

func build(s ebb.Scope, own *tensorfile.Shard, files *source, options graph.Options) (*Model, error) {
	file, err := onnxfile.Parse(own, own.Size)
	if err != nil {
		if kind := tensorfile.KindOf(own); kind != "" {
			err = fmt.Errorf("it is not an ONNX model: it is %s", kind)
		}
		return nil, err
	}
	if err := ops.CheckVersions(file.Opsets); err != nil {
		return nil, err
	}
	g, err := graph.Build(s, file, files, options)
	if err != nil {
		return nil, err
	}
	if len(g.Graph.OutputPorts) == 0 {
		return nil, errors.New("it has no outputs")
	}
	if err := g.Bind(ops.Lookup); err != nil {
		return nil, err
	}
	for _, p := range slices.Concat(g.Graph.Ports, g.Graph.OutputPorts) {
		if !isSupported(p.Type) {
			return nil, fmt.Errorf("%.200q is %v, which ebb cannot hold: %w", p.Name, p.Type, errors.ErrUnsupported)
		}
	}
	if options.CheckOnly {
		return new(Model), nil
	}
	if err := optimize.Model(g); err != nil {
		return nil, err
	}
	if err := g.Compile(); err != nil {
		return nil, err
	}
	return &Model{graph: g, scope: s, metadata: file.Metadata, weights: g.Weights, buffers: g.Buffers}, nil
}

func isSupported(t *onnxfile.ValueType) bool {
	return t == nil || t.Kind != onnxfile.OtherKind && (t.Element == 0 || graph.Carrier(t.Element) != 0) && isSupported(t.Item)
}
