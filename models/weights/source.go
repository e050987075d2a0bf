package weights

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
)

// A Source hands out the weights under a prefix, during [Load]. After the first that it cannot,
// it hands out zero Tensors, and Load returns that error. So the calls need no checks.
type Source struct {
	checkpoint *checkpoint
	prefix     string
	noBias     bool
	trains     bool
	isTable    bool
	random     *ebb.Generator // of the weights that the checkpoint lacks
}

// In returns the source of the weights under a path, which is formatted as by [fmt.Sprintf].
func (w Source) In(format string, args ...any) Source {
	w.prefix += fmt.Sprintf(format, args...) + "."
	return w
}

// Rename changes the names of the checkpoint's weights. Call it before taking any. Where a new
// name is also an old one, the renamed weight wins.
func (w Source) Rename(rename func(name string) string) {
	c, before := w.checkpoint, w.checkpoint.origin.Rename
	c.origin.Rename = func(name string) string { return rename(before(name)) }
	renamed := map[string]entry{}
	for _, name := range slices.Sorted(maps.Keys(c.entries)) {
		to, e := rename(name), c.entries[name]
		// An adapter's weight wins over both.
		if other, taken := renamed[to]; !taken || e.adapted && !other.adapted || e.adapted == other.adapted && to != name {
			renamed[to] = e
		}
	}
	c.entries = renamed
}

// TrimPrefix renames the weights that start with a prefix, such as "bert.", which a checkpoint
// has only if it was saved with a head.
func (w Source) TrimPrefix(prefix string) {
	w.Rename(func(name string) string { return strings.TrimPrefix(name, prefix) })
}

// Has reports whether the checkpoint has a weight.
func (w Source) Has(name string) bool {
	_, ok := w.checkpoint.entries[w.prefix+name]
	return ok
}

// Failed reports whether a weight could not be had, so that a loop can stop early.
func (w Source) Failed() bool { return w.checkpoint.err != nil }

// Tensor returns a Float32 weight for the model to keep.
func (w Source) Tensor(name string, shape ...int) ebb.Tensor {
	return record(w, name, w.tensor(name, shape...))
}

func (w Source) tensor(name string, shape ...int) ebb.Tensor {
	return w.Derive(func(s ebb.Scope) ebb.Tensor {
		if w.random != nil && !w.Has(name) {
			return w.start(s, name, shape)
		}
		t := w.Read(s, name, shape...)
		if w.checkpoint.copies {
			return s.Clone(t)
		}
		return t
	})
}

// Derive returns the result of compute for the model to keep. Inside it, use [Source.Read].
func (w Source) Derive(compute func(ebb.Scope) ebb.Tensor) (t ebb.Tensor) {
	w.checkpoint.keep(func(s ebb.Scope) []ebb.Tensor {
		t = s.Tidy(compute)
		return []ebb.Tensor{t}
	})
	return t
}

// Read returns a Float32 weight that s owns.
func (w Source) Read(s ebb.Scope, name string, shape ...int) ebb.Tensor {
	if t := w.stored(name, shape...); !w.Failed() {
		return w.entry(name).decode(s, t)
	}
	return ebb.Tensor{}
}

func (w Source) entry(name string) entry { return w.checkpoint.entries[w.prefix+name] }

// stored returns a weight as the file has it, which lives at least until the next is read.
func (w Source) stored(name string, shape ...int) ebb.Tensor {
	switch c, e := w.checkpoint, w.entry(name); {
	case !w.take(name, shape):
		return ebb.Tensor{}
	case e.adapted:
		t := c.adapter.Read(c.region, e.name)
		c.err = t.Err()
		return t
	default:
		return c.load(e.name, w.isTable)
	}
}

// take marks a weight as used, or else fails the load.
func (w Source) take(name string, shape []int) bool {
	c, name := w.checkpoint, w.prefix+name
	switch e, ok := c.entries[name]; {
	case c.err != nil:
	case c.ctx.Err() != nil:
		c.err = c.ctx.Err()
	case !ok:
		c.err = fmt.Errorf("the weight %s is missing", name)
	case !slices.Equal(e.shape, shape):
		c.err = fmt.Errorf("the weight %s is %v, but %s makes it %v: %w", name, e.shape, c.settings, shape, ebb.ErrShape)
	case e.dtype != 0 && !e.gguf.Packed() && !e.dtype.IsFloat():
		c.err = fmt.Errorf("the weight %s is %v, not a float: %w", name, e.dtype, ebb.ErrDType)
	default:
		c.used[name] = true
	}
	return c.err == nil
}

// equal reports whether two matrices have the same values, as tied weights do.
func (w Source) equal(a, b string, rows, columns int) bool {
	const step = 64 // so that comparing needs little memory
	same := true
	w.checkpoint.keep(func(s ebb.Scope) []ebb.Tensor {
		stored := func(name string) ebb.Tensor {
			return s.Tidy(func(ebb.Scope) ebb.Tensor { return w.stored(name, rows, columns) })
		}
		x, y := stored(a), stored(b)
		for start := 0; start < rows && same && !w.Failed(); start += step {
			part := func(s ebb.Scope, name string, t ebb.Tensor) ebb.Tensor {
				return w.entry(name).decode(s, s.Slice(t, 0, start, min(start+step, rows)))
			}
			w.checkpoint.err = s.Do(func(s ebb.Scope) (err error) {
				same, err = ebb.Item[bool](s.All(s.Equal(part(s, a, x), part(s, b, y))))
				return err
			})
		}
		return nil
	})
	return same
}

// RefuseUnused fails the load if a weight under a path, such as "encoder.", has not been read.
// The model would run without it, and give wrong answers. Names with one of the spare endings
// hold nothing that was learned.
func (w Source) RefuseUnused(path string, spare ...string) {
	c := w.checkpoint
	var unused []string
	for name := range c.entries {
		isSpare := slices.ContainsFunc(spare, func(end string) bool { return strings.HasSuffix(name, end) })
		if strings.HasPrefix(name, w.prefix+path) && !c.used[name] && !isSpare {
			unused = append(unused, name)
		}
	}
	if c.err == nil && unused != nil {
		c.err = fmt.Errorf("%s has no place for %d of the weights, such as %.200q; does it list too few layers?",
			c.settings, len(unused), slices.Min(unused))
	}
}

// Named holds tensors and blocks by their names in a checkpoint. A model that embeds it has
// those names in nn.State and nn.Parameters, whatever its other fields are called.
type Named map[string]any

// Taken returns what has been handed out under a name, and will be.
func (w Source) Taken() Named { return w.checkpoint.taken }

func record[T any](w Source, name string, block T) T {
	w.checkpoint.taken[w.prefix+name] = block
	return block
}
