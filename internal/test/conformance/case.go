package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/ebbml/ebb"
)

// A testCase is one call of an operation, and its results.
type testCase struct {
	settings
	function reflect.Value // which takes a Scope first
	name     string
	dtype    ebb.DType
	args     []any // the function's, with an operand in place of each tensor
	inputs   []*array
	want     []*array
	// If the case has gradients, there is a cotangent for each float result and a
	// gradient for each float input.
	cotangents, gradients []*array
}

// settings hold for all the cases of an operation.
type settings struct {
	Tolerance tolerance
	AnyShapes bool `json:"any_shapes"` // its tensors' shapes need not agree
}

// A function is an operation that is not a method of Scope.
type function struct {
	name  string
	value any
}

func findOperation(name string) (reflect.Value, bool) {
	for _, f := range functions {
		if f.name == name {
			return reflect.ValueOf(f.value), true
		}
	}
	method, ok := reflect.TypeFor[ebb.Scope]().MethodByName(name)
	return method.Func, ok
}

// An operand is a position in a case's inputs, or absent for the zero Tensor.
type operand int

const absent operand = -1

type generator struct{}

// A compound is a struct or an array, any of whose parts may be an operand.
type compound struct {
	of    reflect.Type
	parts []any
}

func (c *testCase) String() string {
	var args []string
	for _, arg := range c.args {
		if i, ok := arg.(operand); ok && i != absent {
			arg = c.inputs[i]
		}
		args = append(args, fmt.Sprintf("%+v", arg))
	}
	return c.name + "(" + strings.Join(args, ", ") + ")"
}

func (c *testCase) isLarge() bool {
	const large = 5000
	return slices.ContainsFunc(slices.Concat(c.inputs, c.want), func(a *array) bool { return a.len() > large })
}

// bind reads the fixture's words as the parameters of the case's function.
func (c *testCase) bind(words []string, arrays []*array) error {
	found, ok := findOperation(c.name)
	if !ok {
		return errors.New("it is not a method of Scope; name a function as package.Function")
	}
	c.function = found
	b := binder{c: c, words: words, arrays: arrays}
	signature := c.function.Type()
	for i := 1; i < signature.NumIn(); i++ {
		if i < signature.NumIn()-1 || !signature.IsVariadic() {
			c.args = append(c.args, b.argument(signature.In(i)))
			continue
		}
		for len(b.words) > 0 && b.err == nil {
			c.args = append(c.args, b.argument(signature.In(i).Elem()))
		}
	}
	if b.err == nil && len(b.words) > 0 {
		return errors.New("too many arguments")
	}
	return b.err
}

type binder struct {
	c      *testCase
	words  []string
	arrays []*array
	err    error
}

func (b *binder) argument(t reflect.Type) any {
	switch reflect.Zero(t).Interface().(type) {
	case ebb.Tensor:
		return b.operand()
	case ebb.DType:
		return next(b, parseDType)
	case *ebb.Generator:
		return generator{}
	}
	v, whole := reflect.New(t).Elem(), compound{of: t}
	switch t.Kind() {
	case reflect.Int, reflect.Int64:
		v.SetInt(int64(next(b, strconv.Atoi)))
	case reflect.Float64:
		v.SetFloat(next(b, parseFloat))
	case reflect.Bool:
		v.SetBool(next(b, strconv.ParseBool))
	case reflect.String:
		v.SetString(next(b, parseString))
	case reflect.Slice: // a Python list of numbers
		return next(b, func(word string) (any, error) {
			err := json.Unmarshal([]byte(word), v.Addr().Interface())
			return v.Interface(), err
		})
	case reflect.Array:
		for range t.Len() {
			whole.parts = append(whole.parts, b.argument(t.Elem()))
		}
		return whole
	case reflect.Struct:
		for field := range t.Fields() {
			whole.parts = append(whole.parts, b.argument(field.Type))
		}
		return whole
	default:
		b.err = fmt.Errorf("the fixture has no spelling for %v", t)
	}
	return v.Interface()
}

func (b *binder) operand() operand {
	word := next(b, parseString)
	i, err := strconv.Atoi(word)
	if err != nil {
		if word != "None" {
			b.err = errors.Join(b.err, err)
		}
		return absent
	}
	b.c.inputs = append(b.c.inputs, b.arrays[i])
	return operand(len(b.c.inputs) - 1)
}

func next[T any](b *binder, parse func(string) (T, error)) (v T) {
	if len(b.words) == 0 {
		b.err = errors.New("too few arguments")
		return v
	}
	v, err := parse(b.words[0])
	b.words, b.err = b.words[1:], errors.Join(b.err, err)
	return v
}

func parseString(word string) (string, error) { return word, nil }

func parseFloat(word string) (float64, error) { return strconv.ParseFloat(word, 64) }

// call runs the operation on tensors that stand for the case's inputs. The result
// of one that writes to its first input is a new handle on that.
func (c *testCase) call(s ebb.Scope, inputs []ebb.Tensor) []ebb.Tensor {
	values := []reflect.Value{reflect.ValueOf(s)}
	for _, arg := range c.args {
		values = append(values, valueOf(arg, inputs))
	}
	var results []ebb.Tensor
	for _, result := range c.function.Call(values) {
		switch r := result.Interface().(type) {
		case ebb.Tensor:
			results = append(results, r)
		case []ebb.Tensor:
			results = append(results, r...)
		}
	}
	if c.writes() {
		return []ebb.Tensor{s.Share(inputs[0])}
	}
	return results
}

// valueOf makes an argument, with the given tensors for its operands.
func valueOf(arg any, inputs []ebb.Tensor) reflect.Value {
	switch a := arg.(type) {
	case operand:
		if arg = (ebb.Tensor{}); a != absent {
			arg = inputs[a]
		}
	case generator:
		arg = ebb.NewGenerator(1)
	case compound:
		whole := reflect.New(a.of).Elem()
		partAt := whole.Index
		if a.of.Kind() == reflect.Struct {
			partAt = whole.Field
		}
		for i, part := range a.parts {
			partAt(i).Set(valueOf(part, inputs))
		}
		return whole
	}
	return reflect.ValueOf(arg)
}

func (c *testCase) writes() bool { return c.function.Type().NumOut() == 0 }

func (c *testCase) isRandom() bool {
	return c.function.Type().In(1) == reflect.TypeFor[*ebb.Generator]()
}
