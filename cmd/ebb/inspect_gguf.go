package main

import (
	"context"

	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/gguf"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// isGGUF trusts a file's first bytes, and then its name.
func isGGUF(path string) bool {
	kind, ok := kindOf(path)
	return kind == tensorfile.GGUF || ok && kind != tensorfile.Safetensors && hasExtension(path, ".gguf")
}

// fetchGGUF returns the path of a model's GGUF file, with any other parts beside it, or "".
func fetchGGUF(ctx context.Context, repo *hub.Repo) (string, error) {
	name, err := repo.GGUF(ctx)
	if name == "" {
		return "", err
	}
	f, err := gguf.Open(repo.FS(ctx), name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return f.Name(), nil
}

func listGGUF(path string) (tensorListing, error) {
	f, err := gguf.OpenPath(path)
	if err != nil {
		return tensorListing{}, err
	}
	defer f.Close()
	l := tensorListing{metadata: map[string]string{}}
	for key, value := range f.Metadata {
		l.metadata[key] = gguf.Describe(value)
	}
	for _, t := range f.Tensors {
		holds := typeName(t.Type.DType)
		if t.Type.Packed() {
			holds = "packed"
		}
		l.tensors = append(l.tensors, listedTensor{t.Name, t.Type.Name, holds, t.Shape, t.Bytes})
	}
	return l, nil
}
