// Package sandbox renders chat templates with github.com/ardanlabs/jinja, as transformers does.
//
// A template comes from a stranger and its variables from users, and the library has no hooks.
// So the source is rewritten before it is compiled, to call this package for three things:
// limits on time, depth and memory; marks on the template's own control tokens; and Python's
// results where the library's differ.
package sandbox

import (
	"fmt"
	"maps"
	"time"

	"github.com/ardanlabs/jinja"

	"github.com/ebbml/ebb/tokenizer"
)

const (
	// MaxSourceBytes limits a template, to ten times the size of a long one.
	MaxSourceBytes = 256 << 10
	// MaxValueBytes limits any one value, and the result.
	MaxValueBytes = 16 << 20

	maxTagTokens = 1000
	maxNesting   = 64  // of blocks, of brackets, and of calls
	maxDepth     = 160 // of a value
	maxRange     = 100_000
	// A rendering may take so many steps, and use values of so many bytes in all. It gets
	// more for each byte of its variables, up to a maximum.
	minSteps, stepsPerByte, maxSteps = 300_000, 10, 5_000_000
	minWork, workPerByte, maxWork    = 32 << 20, 200, 256 << 20

	itemBytes = 32
)

// A Template is safe for concurrent use.
type Template struct {
	compiled *jinja.Template
	// literals has the template's texts and strings, marked.
	literals jinja.Value
	marker   *marker
}

// A Refusal is the message that a template gave to raise_exception.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// A failure travels by panic, since the library drops some errors.
type failure struct{ error }

func failf(format string, args ...any) jinja.Value { panic(failure{fmt.Errorf(format, args...)}) }

func catch(err *error) {
	switch p := recover().(type) {
	case nil:
	case failure:
		*err = p.error
	default: // the library's accessors panic on a value of another kind
		*err = fmt.Errorf("a value has the wrong type, or an argument is missing: %v", p)
	}
}

// Parse compiles a template, for a tokenizer with the given control tokens.
func Parse(source string, controls []string) (t *Template, err error) {
	if len(source) > MaxSourceBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(source), MaxSourceBytes)
	}
	defer catch(&err)
	r := &rewriter{marker: newMarker(controls)}
	compiled, err := jinja.Compile(r.template(source))
	if err != nil {
		return nil, err
	}
	return &Template{compiled, jinja.NewList(r.literals), r.marker}, nil
}

// Trusted returns a value, such as that of bos_token, that counts as the template's own text.
func (t *Template) Trusted(text string) jinja.Value { return jinja.NewString(t.marker.mark(text, "")) }

// Render runs the template, and returns its text in parts. The trusted parts are the control
// tokens that the template itself wrote.
func (t *Template) Render(variables map[string]jinja.Value, now time.Time) (parts []tokenizer.Part, err error) {
	defer catch(&err)
	r := &run{marker: t.marker, now: now, namespaces: map[*jinja.Dict]bool{}}
	size := 0
	for _, v := range variables {
		size = min(size+r.measure(v, 0, 0), maxWork/workPerByte)
	}
	r.stepLimit, r.workLimit = min(minSteps+stepsPerByte*size, maxSteps), min(minWork+workPerByte*size, maxWork)
	all := map[string]jinja.Value{reserved + "literals": t.literals}
	for name, f := range globals {
		all[name] = r.bind(name, f)
	}
	maps.Copy(all, variables)
	for name, f := range helpers {
		all[reserved+name] = r.bind(name, f)
	}
	text, err := t.compiled.RenderValues(all)
	if err != nil {
		return nil, fmt.Errorf("%.300s", t.marker.plain(err.Error()))
	}
	r.use(jinja.NewString(text), 0)
	return t.marker.parts(text), nil
}

// A run is one rendering.
type run struct {
	*marker
	now                  time.Time
	stepLimit, workLimit int
	steps, bytes, calls  int
	namespaces           map[*jinja.Dict]bool
	// metNamespace is set by measure.
	metNamespace bool
}

func (r *run) step(n int) {
	if r.steps += n; r.steps > r.stepLimit {
		failf("it loops for too long: the limit for this input is %d steps", r.stepLimit)
	}
}

// spend comes before count things of a size are made or searched.
func (r *run) spend(count, size int) {
	if size > 0 && count > (r.workLimit-r.bytes)/size {
		failf("it handles too much text or too many lists: the limit for this input is %d MiB in all", r.workLimit>>20)
	}
	r.bytes += max(count, 0) * max(size, 0)
}

// use charges so many passes over a value. Every operand goes through it, so an operation of
// the library whose cost follows the size of its operands needs no other guard.
func (r *run) use(v jinja.Value, passes int) jinja.Value {
	r.step(1)
	r.spend(passes, r.measure(v, 0, 0))
	return v
}

// measure adds the size of v to size. It counts a shared part each time, as printing would.
func (r *run) measure(v jinja.Value, size, depth int) int {
	switch {
	case depth > maxDepth:
		failf("it nests a value too deeply: the limit is %d levels", maxDepth)
	case v.IsString():
		size += len(v.AsString())
	case v.IsList():
		for _, item := range v.AsList().Items {
			size = r.measure(item, size+itemBytes, depth+1)
		}
	case v.IsDict():
		d := v.AsDict()
		r.metNamespace = r.metNamespace || r.namespaces[d]
		for _, key := range d.Keys {
			size = r.measure(d.Data[key], size+itemBytes+len(key), depth+1)
		}
	}
	checkSize(size)
	return size
}

func checkSize(size int) {
	if size > MaxValueBytes {
		failf("it makes too large a text or list: the limit is %d MiB", MaxValueBytes>>20)
	}
}

func (r *run) call(f jinja.Value, a arguments) jinja.Value {
	if !f.IsCallable() {
		failf("it calls a function that is not defined")
	}
	if r.calls++; r.calls > maxNesting {
		failf("it recurses too deeply: the limit is %d calls", maxNesting)
	}
	v, err := f.AsCallable().Fn(a.list, a.named)
	if err != nil {
		failf("%.300s", r.plain(err.Error()))
	}
	r.calls--
	return v
}

// store checks an assignment to a namespace, which is the only way to change a value. So no value contains itself.
func (r *run) store(namespace, v jinja.Value) jinja.Value {
	if !namespace.IsDict() || !r.namespaces[namespace.AsDict()] {
		failf("it sets an attribute of something that is not a namespace")
	}
	r.metNamespace = false
	if r.use(v, 0); r.metNamespace {
		failf("it nests one namespace in another")
	}
	return v
}
