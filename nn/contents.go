package nn

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unsafe"

	"github.com/ebbml/ebb"
)

// contents is what reflection finds in a block.
type contents struct {
	tensors    []found
	modes      []*Mode
	generators map[string]*ebb.Generator

	// see, unless it is nil, is given a pointer to each struct.
	see func(name string, pointer any)

	seen    map[ebb.Tensor]bool
	named   map[string]int     // positions in tensors
	open    map[reference]bool // on the path being walked, to stop at a cycle
	mayHold map[reflect.Type]bool
}

type found struct {
	Parameter
	buffer bool
	tied   bool // the same tensor was found earlier
}

type reference struct {
	at uintptr
	of reflect.Type
}

var (
	tensorType    = reflect.TypeFor[ebb.Tensor]()
	scopeType     = reflect.TypeFor[ebb.Scope]()
	modeType      = reflect.TypeFor[Mode]()
	generatorType = reflect.TypeFor[ebb.Generator]()
)

func contentsOf(block any) *contents {
	c := newContents()
	c.visit(reflect.ValueOf(block), "", false)
	return c
}

func newContents() *contents {
	return &contents{
		generators: map[string]*ebb.Generator{},
		seen:       map[ebb.Tensor]bool{},
		named:      map[string]int{},
		open:       map[reference]bool{},
		mayHold:    map[reflect.Type]bool{tensorType: true, modeType: true, generatorType: true, scopeType: false},
	}
}

func (c *contents) visit(v reflect.Value, name string, buffer bool) {
	if !v.IsValid() || !c.typeMayHold(v.Type()) {
		return
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Map, reflect.Slice:
		ref := reference{v.Pointer(), v.Type()}
		if c.open[ref] {
			return
		}
		c.open[ref] = true
		defer delete(c.open, ref)
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		c.visit(v.Elem(), name, buffer)
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			c.visit(v.Index(i), join(name, strconv.Itoa(i)), buffer)
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(keyName(a), keyName(b)) })
		for _, key := range keys {
			c.visit(v.MapIndex(key), join(name, keyName(key)), buffer)
		}
	case reflect.Struct:
		if !v.CanAddr() {
			v = pointerToCopy(v).Elem()
		}
		c.visitStruct(v, name, buffer)
	}
}

func (c *contents) visitStruct(v reflect.Value, name string, buffer bool) {
	if c.see != nil {
		c.see(name, v.Addr().Interface())
	}
	switch p := v.Addr().Interface().(type) {
	case *ebb.Tensor:
		if *p != none {
			c.add(found{Parameter{name, *p}, buffer, c.seen[*p]})
		}
	case *Quantized:
		// A failed tensor carries the reason to whichever optimizer or file is given the list.
		c.add(found{Parameter: Parameter{name, ebb.Scope{}.Fail("nn.Parameters", errQuantized)}})
	case *Mode:
		c.modes = append(c.modes, p)
	case *ebb.Generator:
		c.generators[name] = p
	default:
		eachField(v, func(value reflect.Value, label, option string) {
			c.visit(value, join(name, label), buffer || option == "buffer")
		})
	}
}

// eachField gives f the fields of an addressable struct that no tag leaves out.
func eachField(v reflect.Value, f func(value reflect.Value, label, option string)) {
	// Under an iterator, an error would take package reflect for the user's code.
	for i := range v.NumField() {
		field, value := v.Type().Field(i), v.Field(i)
		label, option, _ := strings.Cut(field.Tag.Get("nn"), ",")
		if label == "" && !field.Anonymous && option != "inline" {
			label = snakeCase(field.Name)
		}
		if label != "-" {
			// A parameter in an unexported field must not be silently left untrained.
			f(reflect.NewAt(field.Type, unsafe.Pointer(value.UnsafeAddr())).Elem(), label, option)
		}
	}
}

// add makes a name that two tensors claim fail, or one of them would be lost on saving.
func (c *contents) add(f found) {
	c.seen[f.Tensor] = true
	if i, taken := c.named[f.Name]; !taken {
		c.named[f.Name], c.tensors = len(c.tensors), append(c.tensors, f)
	} else if c.tensors[i].Tensor != f.Tensor {
		err := fmt.Errorf("two tensors of the block are named %q; rename one with an nn tag", f.Name)
		c.tensors[i] = found{Parameter: Parameter{f.Name, ebb.Scope{}.Fail("nn.State", err)}}
	}
}

// typeMayHold keeps the walk out of large data, such as a vocabulary.
func (c *contents) typeMayHold(t reflect.Type) bool {
	holds, known := c.mayHold[t]
	if known {
		return holds
	}
	c.mayHold[t] = true // while it is open, for types that contain themselves
	switch t.Kind() {
	case reflect.Interface:
		holds = true
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		holds = c.typeMayHold(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			holds = holds || c.typeMayHold(field.Type)
		}
	}
	c.mayHold[t] = holds
	return holds
}

func pointerToCopy(v reflect.Value) reflect.Value {
	p := reflect.New(v.Type())
	p.Elem().Set(v)
	return p
}

func keyName(key reflect.Value) string { return fmt.Sprint(key.Interface()) }

func join(prefix, name string) string {
	if prefix == "" || name == "" {
		return prefix + name
	}
	return prefix + "." + name
}

// snakeCase turns RunningMean into running_mean, and LMHead into lm_head.
func snakeCase(name string) string {
	var out []rune
	letters := []rune(name)
	for i, r := range letters {
		if i > 0 && unicode.IsUpper(r) && letters[i-1] != '_' &&
			(!unicode.IsUpper(letters[i-1]) || i+1 < len(letters) && unicode.IsLower(letters[i+1])) {
			out = append(out, '_')
		}
		out = append(out, unicode.ToLower(r))
	}
	return string(out)
}
