package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb/engine/exported"
	"github.com/ebbml/ebb/hub"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/npy"
	"github.com/ebbml/ebb/safetensors"
)

func inspectCommand() *cobra.Command {
	var signature string
	cmd := &cobra.Command{
		Use:   "inspect [flags] FILE",
		Short: "List the tensors in a file, or the inputs and outputs of an exported model",
		Long: `List the names, types, shapes and sizes of the tensors in FILE, and its metadata,
without loading them.

FILE is a safetensors or GGUF file, the index of a sharded checkpoint, an .npy or
.npz file, a model's folder, or the name of a Hugging Face model, whose weights are
downloaded first unless they are cached.

For an exported model, list its inputs and outputs, with ? for a size that varies.
That is an .onnx or .pt2 file, a SavedModel's folder, MXNet's -symbol.json or
.params file, or a Hugging Face model with only an ONNX export. An .onnx file is only
read. Any other is loaded by its engine, which can run code that it holds, so inspect
only one that you trust.`,
		Example: `  ebb inspect model.safetensors
  ebb inspect model-Q4_K_M.gguf
  ebb inspect arrays.npz
  ebb inspect model.onnx
  ebb inspect --signature predict ./saved-model
  ebb inspect openai-community/gpt2`,
		Args: expectArgs(1, 1, "one FILE, folder or model name"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkSignature(args[0], signature); err != nil {
				return err
			}
			path, err := findTensorFile(cmd.Context(), args[0], cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			if isONNX(path) {
				return inspectONNX(cmd.OutOrStdout(), path)
			} else if e := exported.For(path); e != nil {
				return inspectExported(cmd.OutOrStdout(), e, path, signature)
			}
			list := listSafetensors
			if isGGUF(path) {
				list = listGGUF
			} else if isNumPy(path) {
				list = listNumPy
			}
			contents, err := list(path)
			if err != nil {
				return err
			}
			return contents.print(cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&signature, "signature", "", "the `name` of a SavedModel's signature (default serving_default, or the only one)")
	return cmd
}

func hasExtension(path string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
}

// findTensorFile asks the hub only about what is neither on disk nor named like a file.
func findTensorFile(ctx context.Context, name string, stderr io.Writer) (string, error) {
	info, err := tensorfile.Stat(name)
	if exported.Is(name) || hasExtension(name, ".safetensors", ".json", ".npy", ".npz") ||
		!errors.Is(err, fs.ErrNotExist) && (err != nil || !info.IsDir()) {
		return name, err
	}
	repo, err := openModel(ctx, name, stderr)
	if err != nil {
		return "", err
	}
	if path, err := fetchGGUF(ctx, repo); path != "" || err != nil {
		return path, err
	}
	path, err := safetensors.Fetch(ctx, repo.File)
	if lacksSafetensors(err) {
		if path, err := repo.File(ctx, "adapter_model.safetensors"); err == nil {
			return path, nil
		}
		if path, err := fetchONNX(ctx, repo, ""); !errors.Is(err, hub.ErrNotFound) {
			return path, err
		}
	}
	if info != nil {
		return name, nil // listing a folder says what it lacks
	}
	return path, err
}

// isNumPy trusts a file's first bytes over its name.
func isNumPy(path string) bool {
	kind, ok := kindOf(path)
	return kind == tensorfile.NPY || kind == tensorfile.Zip || ok && kind != tensorfile.Safetensors && hasExtension(path, ".npy", ".npz")
}

func kindOf(path string) (_ tensorfile.Kind, readable bool) {
	f, _, err := tensorfile.Open(path)
	if err != nil {
		return "", false
	}
	defer f.Close()
	return tensorfile.KindOf(f), true
}

func listSafetensors(path string) (tensorListing, error) {
	entries, metadata, err := safetensors.List(path)
	l := tensorListing{metadata: metadata}
	for _, e := range entries {
		l.tensors = append(l.tensors, listedTensor{e.Name, e.Type, typeName(e.DType), e.Shape, e.Bytes})
	}
	return l, err
}

func listNumPy(path string) (tensorListing, error) {
	entries, err := npy.List(path)
	var l tensorListing
	for _, e := range entries {
		if e.Name == "" {
			e.Name = filepath.Base(path)
		}
		if e.FortranOrder {
			e.Type += ", Fortran order"
		}
		l.tensors = append(l.tensors, listedTensor{e.Name, e.Type, typeName(e.DType), e.Shape, e.Bytes})
	}
	return l, err
}
