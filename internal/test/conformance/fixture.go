package conformance

import (
	"bytes"
	"compress/gzip"
	_ "embed" // an engine's tests run in a folder of their own
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/ebbml/ebb"
)

//go:embed testdata/cases.bin.gz
var fixture []byte

var dtypes = []ebb.DType{ebb.Float32, ebb.Float64, ebb.Float16, ebb.BFloat16, ebb.Int8, ebb.Uint8, ebb.Int32, ebb.Int64, ebb.Bool}

func parseDType(name string) (ebb.DType, error) {
	for _, dt := range dtypes {
		if dt.String() == name {
			return dt, nil
		}
	}
	return 0, fmt.Errorf("%q is no element type", name)
}

// An array is a tensor's value, as the fixture holds it.
type array struct {
	dtype ebb.DType
	shape []int
	data  []byte // repeats to fill the shape
}

func (a *array) String() string { return fmt.Sprintf("%v%v", a.dtype, a.shape) }

func (a *array) len() int { return product(a.shape) }

// bytes returns all the elements, in row-major order.
func (a *array) bytes() []byte {
	size := a.len() * a.dtype.Size()
	return bytes.Repeat(a.data, size/max(len(a.data), 1)+1)[:size]
}

// numbers is bytes as float64.
func (a *array) numbers() []float64 { return numbers(a.dtype, a.bytes()) }

func product(shape []int) int {
	n := 1
	for _, size := range shape {
		n *= size
	}
	return n
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// loadCases returns the cases of each operation.
var loadCases = sync.OnceValues(func() (map[string][]*testCase, error) {
	r, err := gzip.NewReader(bytes.NewReader(fixture))
	if err != nil {
		return nil, err
	}
	all, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	line, data, _ := bytes.Cut(all, []byte("\n"))
	var index struct {
		Operations map[string]settings
		Arrays     []struct {
			Type          string
			Shape         []int
			Offset, Bytes int
		}
		Cases []struct {
			Op, Type                    string
			Args                        []string
			Want, Cotangents, Gradients []int
		}
	}
	if err := json.Unmarshal(line, &index); err != nil {
		return nil, err
	}
	arrays := make([]*array, len(index.Arrays))
	for i, a := range index.Arrays {
		arrays[i] = &array{shape: a.Shape, data: data[a.Offset:][:a.Bytes]}
		if arrays[i].dtype, err = parseDType(a.Type); err != nil {
			return nil, err
		}
	}
	pick := func(indices []int) (picked []*array) {
		for _, i := range indices {
			picked = append(picked, arrays[i])
		}
		return picked
	}
	cases := map[string][]*testCase{}
	for _, stored := range index.Cases {
		c := &testCase{name: stored.Op, settings: index.Operations[stored.Op]}
		if c.dtype, err = parseDType(stored.Type); err == nil {
			err = c.bind(stored.Args, arrays)
		}
		if err != nil {
			return nil, fmt.Errorf("%s%v: %w", stored.Op, stored.Args, err)
		}
		c.want, c.cotangents, c.gradients = pick(stored.Want), pick(stored.Cotangents), pick(stored.Gradients)
		cases[c.name] = append(cases[c.name], c)
	}
	return cases, nil
})
