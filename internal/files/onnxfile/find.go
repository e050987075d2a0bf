package onnxfile

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/ebbml/ebb/internal/files/modelfile"
)

// UsualNames are where a model's repository keeps its export, in order of preference.
var UsualNames = []string{"onnx/model.onnx", "model.onnx"}

// Find returns an export in a model's files, with its name. That is the usual one if name is empty.
func Find(fsys fs.FS, name string) (_ string, file modelfile.File, err error) {
	names := []string{name}
	if name == "" {
		names = UsualNames
	}
	for _, name = range names {
		if file, err = modelfile.Find(fsys, name); !modelfile.IsMissing(err) {
			return name, file, err
		}
	}
	return "", file, fmt.Errorf("the model has no ONNX export at %s: %w", strings.Join(names, " or "), err)
}
