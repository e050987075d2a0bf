package conformance

import (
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
	method    reflect.Value // of Scope
	tolerance tolerance
	name      string
	dtype     ebb.DType
	args      []any // the method's, with an operand in place of each tensor
	inputs    []*array
	want      []*array
	// If the case has gradients, there is a cotangent for each float result and a
	// gradient for each float input.
	cotangents, gradients []*array
}

// An operand is a position in a case's inputs, or absent for the zero Tensor.
type operand int

const absent operand = -1

type (
	generator        struct{}
	attentionOptions struct {
		causal bool
		mask   operand
		scale  float64
	}
)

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

// bind reads the fixture's words as the parameters of the case's method.
func (c *testCase) bind(words []string, arrays []*array) error {
	found, ok := reflect.TypeFor[ebb.Scope]().MethodByName(c.name)
	if !ok {
		return errors.New("it is not a method of Scope")
	}
	c.method, c.tolerance = found.Func, tolerances[c.name]
	b := binder{c: c, words: words, arrays: arrays}
	method := c.method.Type()
	for i := 1; i < method.NumIn(); i++ {
		if i < method.NumIn()-1 || !method.IsVariadic() {
			c.args = append(c.args, b.argument(method.In(i)))
			continue
		}
		for len(b.words) > 0 && b.err == nil {
			c.args = append(c.args, b.argument(method.In(i).Elem()))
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
	case int:
		return next(b, strconv.Atoi)
	case int64:
		return int64(next(b, strconv.Atoi))
	case float64:
		return next(b, parseFloat)
	case ebb.DType:
		return next(b, parseDType)
	case ebb.Order:
		return ebb.Order(next(b, strconv.ParseBool))
	case *ebb.Generator:
		return generator{}
	case ebb.AttentionOptions:
		return attentionOptions{next(b, strconv.ParseBool), b.operand(), next(b, parseFloat)}
	case ebb.ConvOptions:
		return ebb.ConvOptions{Stride: b.pair(), Padding: b.pair(), Dilation: b.pair(), Groups: next(b, strconv.Atoi)}
	case ebb.PoolOptions:
		return ebb.PoolOptions{Size: b.pair(), Stride: b.pair(), Padding: b.pair()}
	}
	b.err = fmt.Errorf("the fixture has no spelling for %v", t)
	return nil
}

func (b *binder) pair() [2]int { return [2]int{next(b, strconv.Atoi), next(b, strconv.Atoi)} }

func (b *binder) operand() operand {
	word := next(b, func(word string) (string, error) { return word, nil })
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

func parseFloat(word string) (float64, error) { return strconv.ParseFloat(word, 64) }

// call runs the operation on tensors that stand for the case's inputs. The result
// of one that writes to its first input is a new handle on that.
func (c *testCase) call(s ebb.Scope, inputs []ebb.Tensor) []ebb.Tensor {
	tensor := func(i operand) ebb.Tensor {
		if i == absent {
			return ebb.Tensor{}
		}
		return inputs[i]
	}
	values := []reflect.Value{reflect.ValueOf(s)}
	for _, arg := range c.args {
		switch a := arg.(type) {
		case operand:
			arg = tensor(a)
		case generator:
			arg = ebb.NewGenerator(1)
		case attentionOptions:
			arg = ebb.AttentionOptions{Causal: a.causal, Mask: tensor(a.mask), Scale: a.scale}
		}
		values = append(values, reflect.ValueOf(arg))
	}
	var results []ebb.Tensor
	for _, result := range c.method.Call(values) {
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

func (c *testCase) writes() bool { return c.method.Type().NumOut() == 0 }

func (c *testCase) isRandom() bool {
	return c.method.Type().In(1) == reflect.TypeFor[*ebb.Generator]()
}
