package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine/exported"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/internal/files/array"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/npy"
	"github.com/ebbml/ebb/onnx"
)

// shownValues is how many of an output's values are printed, if there is no --output.
const shownValues = 20

type runFlags struct {
	inputs            []string
	output, signature string
	runtime           runtimeFlags
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:        "run MODEL --input NAME=FILE.npy ... --output FILE.npz",
		SuggestFor: []string{"infer", "predict", "onnx"},
		Short:      "Run an exported model on NumPy arrays",
		Long: `Run a model once, and save its outputs as arrays that are named as they are.

MODEL is an .onnx file, or a folder or Hugging Face model with an ONNX export. Those
need no library. It may also be an .ort or .pt2 file, a SavedModel's folder or MXNet's
-symbol.json file, which need their engines. "ebb inspect MODEL" lists the inputs.

An .npz file gives every input that it has an array for. A model with one input needs
no NAME. Floats are rounded to the type that the model takes, and other numbers are
converted if that changes no value.

A sequence is the arrays NAME.0, NAME.1 and so on. A map, such as scikit-learn's
probabilities, is its values as NAME and its keys as NAME.keys.`,
		Example: `  ebb run model.onnx --input input_ids=ids.npy --input attention_mask=mask.npy --output out.npz
  ebb run model.onnx --input inputs.npz --output out.npz
  ebb run classifier.onnx --input rows.npy
  ebb run --engine onnx Xenova/all-MiniLM-L6-v2 --input tokens.npz --output states.npy`,
		Args: expectArgs(1, math.MaxInt, "a MODEL, such as model.onnx"),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&f.inputs, "input", "i", nil, "an .npy or .npz `file`, perhaps after the input's name and =; repeat it for more")
	flags.StringVarP(&f.output, "output", "o", "", "the .npz `file` to write, or an .npy file for a lone output (default: print the start of each)")
	flags.StringVar(&f.signature, "signature", "", "the `name` of a SavedModel's signature (default serving_default, or the only one)")
	f.runtime.registerONNX(cmd)
	flags.Lookup("budget").Usage = "the `size` that the weights and all other tensors may take, such as 512MiB or 2GB"
	_ = flags.MarkHidden("weights") // which is refused
	return withTrace(cmd)
}

func (f *runFlags) check(cmd *cobra.Command, model string) error {
	e := exported.For(model)
	switch given := cmd.Flags().Changed; {
	case hasExtension(model, ".npy", ".npz"):
		return usagef("the MODEL comes first, and %s holds arrays", model)
	case e != nil && given("onnx-file"):
		return usagef("--onnx-file chooses among the files of a folder or a hub model, and %s is the model itself", model)
	case e != nil && !isONNX(model) && given("engine") && f.runtime.engine != e.Name:
		return usagef("--engine is %s, and only %s runs %s", f.runtime.engine, e.Name, model)
	case !given("output"):
	case !hasExtension(f.output, ".npz", ".npy"):
		return usagef("--output is %q, and must end in .npz, or in .npy for a lone output", f.output)
	default:
		// A run may take long, so a missing folder should be found first.
		if _, err := os.Stat(filepath.Dir(f.output)); err != nil {
			return fmt.Errorf("--output: %w", err)
		}
	}
	return checkSignature(model, f.signature)
}

func (f *runFlags) run(cmd *cobra.Command, args []string) error {
	if err := cmp.Or(f.check(cmd, args[0]), f.runtime.checkDevice(args[0])); err != nil {
		return err
	}
	root, err := f.runtime.newScope(cmd)
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	path, err := f.findModel(ctx, args[0], cmd.ErrOrStderr())
	if err != nil {
		_ = root.Close()
		return err
	}
	// Some engines cannot be stopped, and Ctrl-C does not wait for them.
	outputs, err := interruptibly(ctx, func() ([]array.Array, error) {
		return f.compute(root.Child(ebb.WithContext(ctx)), path, append(f.inputs, args[1:]...), cmd.ErrOrStderr())
	}, nil)
	if ctx.Err() != nil {
		go root.Close()
		return ctx.Err()
	}
	defer root.Close()
	if err != nil {
		return err
	} else if f.output == "" {
		return device.OnHost(root, func(host ebb.Scope) error { return printArrays(cmd.OutOrStdout(), host, outputs) })
	}
	isArchive := hasExtension(f.output, ".npz")
	if !isArchive && len(outputs) != 1 {
		return usagef("the model gives %d arrays, so --output must end in .npz", len(outputs))
	}
	if err := npy.Internal(op.Key{}).Save(ctx, f.output, isArchive, outputs); err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "ebb: wrote %s to %s\n", english.Plural(len(outputs), "array", ""), f.output)
	return nil
}

// findModel asks the hub only about what is neither a file nor named like an exported model.
func (f *runFlags) findModel(ctx context.Context, name string, stderr io.Writer) (string, error) {
	info, err := tensorfile.Stat(name)
	switch {
	case exported.Is(name) && errors.Is(err, fs.ErrNotExist) && strings.Count(name, "/") > 1 && !filepath.IsAbs(name):
		return "", fmt.Errorf("%w\nfor a file on the hub, give the model's name, and the file's with --onnx-file", err)
	case exported.Is(name):
		return name, err
	case err == nil && !info.IsDir():
		return "", usagef("%s is not an exported model: an .onnx, .ort or .pt2 file, a SavedModel's folder, or MXNet's -symbol.json file", name)
	}
	repo, err := openModel(ctx, name, stderr)
	if err != nil {
		return "", err
	}
	return fetchONNX(ctx, repo, f.runtime.onnxFile)
}

// compute returns the outputs in order, in types that NumPy has.
func (f *runFlags) compute(s ebb.Scope, path string, files []string, stderr io.Writer) (outputs []array.Array, err error) {
	model, err := f.runtime.loadExported(context.Background(), s, path, f.signature)
	if err != nil {
		return nil, suggestFlag(err, "--signature")
	}
	network := array.Tensors(model.ForwardAll, model.Inputs(), model.Outputs())
	if m, interpreted := model.(*onnx.Model); interpreted {
		if network, err = m.Internal(op.Key{}); err != nil {
			return nil, err
		}
	}
	given := inputFiles{ports: network.Inputs, sources: map[string]arraySource{}, notes: stderr}
	for _, file := range files {
		if err := given.add(file, f.output); err != nil {
			return nil, err
		}
	}
	inputs, err := given.load(s)
	if err != nil {
		return nil, err
	}
	run := func(s ebb.Scope) error {
		results, err := network.Run(s, inputs)
		outputs = nil
		for _, a := range slices.Concat(results...) {
			if a.Type == array.TypeOf(ebb.BFloat16) {
				a = array.Of(a.Name, s.Cast(a.Tensor, ebb.Float32))
			}
			// A file may list an output twice.
			if !slices.ContainsFunc(outputs, func(b array.Array) bool { return b.Name == a.Name && slices.Equal(a.Shape, b.Shape) }) {
				if outputs = append(outputs, a); a.Type != array.String {
					s.Keep(a.Tensor)
				}
			}
		}
		return err
	}
	if err = s.Do(run); errors.Is(err, op.ErrMisdeclared) {
		err = s.Do(run) // the model no longer trusts its shapes
	}
	return outputs, err
}

func printArrays(out io.Writer, s ebb.Scope, arrays []array.Array) error {
	w := bufio.NewWriter(out)
	for _, a := range arrays {
		values, err := firstValues(s, a)
		if err != nil {
			return err
		}
		if n, _ := tensorfile.Len(a.Shape); n > shownValues {
			values = append(values, "...")
		}
		fmt.Fprintf(w, "%s  %s %v\n  %s\n", tableCell(a.Name), a.Type, a.Shape, strings.Join(values, " "))
	}
	return w.Flush()
}

func firstValues(s ebb.Scope, a array.Array) (texts []string, err error) {
	if a.Type == array.String {
		return spell(a.Strings[:min(len(a.Strings), shownValues)], nil, func(v string) string { return fmt.Sprintf("%.200q", v) })
	}
	err = s.Do(func(s ebb.Scope) error {
		t := s.Transfer(s.Slice(s.Reshape(a.Tensor, a.Tensor.Len()), 0, 0, min(a.Tensor.Len(), shownValues)))
		if t.DType().IsFloat() {
			values, failure := ebb.ToSlice[float64](s.Cast(t, ebb.Float64))
			texts, err = spell(values, failure, func(v float64) string { return fmt.Sprintf("%.6g", v) })
			return err
		}
		values, failure := ebb.ToSlice[int64](s.Cast(t, ebb.Int64))
		texts, err = spell(values, failure, func(v int64) string {
			if t.DType() == ebb.Bool {
				return fmt.Sprint(v != 0)
			} else if a.Type == array.Uint64 {
				return fmt.Sprint(uint64(v))
			}
			return fmt.Sprint(v)
		})
		return err
	})
	return texts, err
}

func spell[T any](values []T, err error, format func(T) string) (texts []string, _ error) {
	for _, v := range values {
		texts = append(texts, format(v))
	}
	return texts, err
}
