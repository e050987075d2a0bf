package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/array"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/npy"
)

// inputFiles matches the arrays in the files of --input with a model's inputs.
type inputFiles struct {
	ports   []array.Port
	sources map[string]arraySource // by the name of an input, or of an item of one
	notes   io.Writer
}

// An arraySource is an .npy file, or an array in an .npz file.
type arraySource struct{ path, member string }

func (in *inputFiles) takes(name string) bool {
	return slices.ContainsFunc(in.ports, func(p array.Port) bool {
		i, err := strconv.Atoi(strings.TrimPrefix(name, p.Name+"."))
		return p.Sequence && err == nil && i >= 0 && name == p.Item(i) || !p.Sequence && name == p.Name
	})
}

func (in *inputFiles) describe(ports ...array.Port) string {
	list := []string{}
	for _, p := range ports {
		name := tableCell(p.Name)
		if p.Sequence {
			name = fmt.Sprintf("%s.0, %[1]s.1 and so on", name)
		}
		list = append(list, fmt.Sprintf("%s (%s %s)", name, cmp.Or(p.Type, "any type"), shapeCell(p.Shape)))
	}
	return cmp.Or(strings.Join(list, ", "), "no inputs")
}

// split separates NAME=FILE. Either part may itself have an equals sign.
func (in *inputFiles) split(flag string) (name, path string, err error) {
	for i := range flag {
		if flag[i] == '=' && in.takes(flag[:i]) {
			return flag[:i], flag[i+1:], nil
		}
	}
	if _, err := os.Stat(flag); err != nil && strings.Contains(flag, "=") {
		name, _, _ = strings.Cut(flag, "=")
		return "", "", usagef("the model has no input %q: it takes %s", name, in.describe(in.ports...))
	}
	return "", flag, nil
}

// add notes the arrays that one --input gives. It refuses the file that the output would replace.
func (in *inputFiles) add(flag, output string) error {
	name, path, err := in.split(flag)
	if err != nil {
		return err
	}
	entries, err := npy.List(path)
	if err != nil {
		return fmt.Errorf("--input: %w", err)
	}
	if old, err := os.Stat(output); err == nil {
		if info, err := os.Stat(path); err == nil && os.SameFile(old, info) {
			return usagef("--output would overwrite the input %s", path)
		}
	}
	if name == "" && len(entries) == 1 && !in.takes(entries[0].Name) {
		if stem := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)); in.takes(stem) {
			name = stem
		} else if len(in.ports) == 1 && !in.ports[0].Sequence {
			name = in.ports[0].Name
		} else if entries[0].Name == "" {
			return usagef("say which input %s is, as in --input NAME=%[1]s: the model takes %s", path, in.describe(in.ports...))
		}
	}
	var unused []string
	found := false
	for _, e := range entries {
		target := cmp.Or(name, e.Name)
		if !in.takes(target) || target != e.Name && len(entries) > 1 {
			unused = append(unused, e.Name)
			continue
		}
		if earlier, twice := in.sources[target]; twice {
			return usagef("the input %s is given twice, by %s and by %s", tableCell(target), earlier.path, path)
		}
		in.sources[target], found = arraySource{path, e.Name}, true
	}
	if unused = unused[:min(len(unused), 10)]; !found {
		return usagef("%s has the arrays %.80q, and the model takes %s", path, unused, in.describe(in.ports...))
	} else if name == "" && len(unused) > 0 {
		fmt.Fprintf(in.notes, "ebb: the model has no use for the arrays %.80q of %s\n", unused, path)
	}
	return nil
}

// load returns the arrays of each input, in its own type.
func (in *inputFiles) load(s ebb.Scope) ([][]array.Array, error) {
	names, left := make([][]string, len(in.ports)), maps.Clone(in.sources)
	var missing []array.Port
	for i, p := range in.ports {
		for name := p.Name; ; name = "" {
			if p.Sequence {
				name = p.Item(len(names[i]))
			}
			if _, given := left[name]; !given {
				break
			}
			names[i] = append(names[i], name)
			delete(left, name)
		}
		if names[i] == nil && !p.Optional && !p.Sequence {
			missing = append(missing, p)
		}
	}
	if missing != nil {
		return nil, usagef("the model needs an --input for %s", in.describe(missing...))
	} else if len(left) > 0 {
		return nil, usagef("%s is given, and an earlier item of its sequence is not", tableCell(slices.Min(slices.Collect(maps.Keys(left)))))
	}
	inputs := make([][]array.Array, len(in.ports))
	for i, p := range in.ports {
		for _, name := range names[i] {
			a, err := in.sources[name].load(s, p)
			if err != nil {
				return nil, fmt.Errorf("the input %s: %w", tableCell(name), err)
			}
			inputs[i] = append(inputs[i], a)
		}
	}
	return inputs, nil
}

func (from arraySource) load(s ebb.Scope, p array.Port) (array.Array, error) {
	stored, err := npy.Internal(op.Key{}).Load(s, from.path, from.member)
	if err != nil {
		return stored, err
	}
	a, err := stored.Convert(s, p.Type)
	if err != nil {
		return a, fmt.Errorf("%s: %w", from.path, err)
	} else if a.Tensor != stored.Tensor {
		stored.Tensor.Release()
	}
	// scikit-learn's exports take each column of a table as a matrix.
	if len(a.Shape) == 1 && len(p.Shape) == 2 && p.Shape[1] == 1 {
		if a.Shape = append(a.Shape, 1); a.Type != array.String {
			column := a.Tensor
			a.Tensor = s.Unsqueeze(column, 1)
			column.Release()
		}
	}
	return a, nil
}
