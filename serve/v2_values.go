package serve

import (
	"bufio"
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/internal/files/array"
	"github.com/ebbml/ebb/internal/half"
)

// bytesType is the datatype of strings, which no tensor holds.
const bytesType = "BYTES"

// A datatype moves the elements of dense tensors to and from JSON.
type datatype struct {
	array.Type
	read  func(ebb.Scope, *inferInput) (ebb.Tensor, error)
	write func(*bufio.Writer, ebb.Tensor) error
	// fitsJSON is false if there is a NaN or an infinity.
	fitsJSON func(ebb.Tensor) bool
}

var datatypes = map[string]datatype{
	"BOOL":   newDatatype(array.TypeOf(ebb.Bool), parseBool, strconv.AppendBool, nil),
	"UINT8":  intType[uint8](ebb.Uint8),
	"INT8":   intType[int8](ebb.Int8),
	"INT32":  intType[int32](ebb.Int32),
	"INT64":  intType[int64](ebb.Int64),
	"INT16":  carried[int16, int32](array.Int16),
	"UINT16": carried[uint16, int32](array.Uint16),
	"UINT32": carried[uint32, int64](array.Uint32),
	"UINT64": newDatatype(array.Uint64, func(r raw) (int64, error) {
		v, err := strconv.ParseUint(string(r), 10, 64)
		return int64(v), err
	}, func(to []byte, v int64) []byte { return strconv.AppendUint(to, uint64(v), 10) }, nil),
	"FP16": floatType(ebb.Float16, 32,
		func(v float64) ebb.F16 { return ebb.F16(half.ToFloat16(float32(v))) }, func(v ebb.F16) float64 { return float64(v.Float32()) }),
	"BF16": floatType(ebb.BFloat16, 32,
		func(v float64) ebb.BF16 { return ebb.BF16(half.ToBFloat16(float32(v))) }, func(v ebb.BF16) float64 { return float64(v.Float32()) }),
	"FP32": floatType(ebb.Float32, 32, func(v float64) float32 { return float32(v) }, func(v float32) float64 { return float64(v) }),
	"FP64": floatType(ebb.Float64, 64, func(v float64) float64 { return v }, func(v float64) float64 { return v }),
}

func datatypeNames() string {
	return strings.Join(slices.Sorted(maps.Keys(datatypes)), ", ") + " and " + bytesType
}

// nameOf returns "" for what is no element type.
func nameOf(of array.Type) string {
	if of == array.String {
		return bytesType
	}
	for name, t := range datatypes {
		if t.Type == of {
			return name
		}
	}
	return ""
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

func parseBool(r raw) (bool, error) {
	if kind := r.kind(); kind == 't' || kind == 'f' {
		return kind == 't', nil
	}
	return false, strconv.ErrSyntax
}

type integer interface {
	uint8 | int8 | int32 | int64 | int | int16 | uint16 | uint32
}

func parseInt[T integer](r raw) (T, error) {
	v, err := strconv.ParseInt(string(r), 10, 64)
	if err == nil && int64(T(v)) != v {
		err = strconv.ErrRange
	}
	return T(v), err
}

func intType[T uint8 | int8 | int32 | int64](dt ebb.DType) datatype {
	return carried[T, T](array.TypeOf(dt))
}

// carried returns the datatype of integers of type T, which tensors hold as Held.
func carried[T integer, Held uint8 | int8 | int32 | int64](t array.Type) datatype {
	parse := func(r raw) (Held, error) {
		v, err := parseInt[T](r)
		return Held(v), err
	}
	return newDatatype(t, parse, func(to []byte, v Held) []byte { return strconv.AppendInt(to, int64(v), 10) }, nil)
}

func floatType[T ebb.Element](dt ebb.DType, bits int, narrow func(float64) T, widen func(T) float64) datatype {
	bad := func(v T) bool { return !finite(widen(v)) }
	parse := func(r raw) (T, error) {
		v, err := strconv.ParseFloat(string(r), bits)
		if err == nil && bad(narrow(v)) {
			err = strconv.ErrRange
		}
		return narrow(v), err
	}
	return newDatatype(array.TypeOf(dt), parse, func(to []byte, v T) []byte { return strconv.AppendFloat(to, widen(v), 'g', -1, bits) }, bad)
}

func newDatatype[T ebb.Element](of array.Type, parse func(raw) (T, error), format func([]byte, T) []byte, bad func(T) bool) datatype {
	read := func(s ebb.Scope, in *inferInput) (_ ebb.Tensor, err error) {
		t, unusable := device.Make(s, of.Element().DType, in.shape, func(values []T) {
			i := 0
			err = in.eachValue(func(r raw) (err error) {
				if values[i], err = parse(r); err != nil {
					return invalidf("", "value %d is not one that %s can hold", i, in.Datatype)
				}
				i++
				return nil
			})
		})
		return t, cmp.Or(unusable, err)
	}
	write := func(w *bufio.Writer, t ebb.Tensor) (err error) {
		text := make([]byte, 0, 32)
		unusable := device.Each(t, func(values []T) bool {
			for i := 0; err == nil && i < len(values); i++ {
				_, err = w.Write(format(text, values[i]))
				text = append(text[:0], ',')
			}
			return err == nil
		})
		return cmp.Or(unusable, err)
	}
	fitsJSON := func(t ebb.Tensor) bool {
		fits := true
		if bad != nil {
			_ = device.Each(t, func(values []T) bool { // write reports it
				fits = !slices.ContainsFunc(values, bad)
				return fits
			})
		}
		return fits
	}
	return datatype{of, read, write, fitsJSON}
}

// eachValue visits the JSON data, which is flat or nested as the shape is, and calls f
// no more often than the shape has elements.
func (in *inferInput) eachValue(f func(raw) error) error {
	nesting := []int{int(in.len)}
	if in.Data.kind() != '[' && len(in.shape) == 0 {
		nesting = nil
	} else if in.Data.kind() == '[' && in.Data.firstKind() == '[' {
		nesting = in.shape
	}
	return in.walk(in.Data.decoder(), nesting, f)
}

func (in *inferInput) walk(dec *jsontext.Decoder, nesting []int, f func(raw) error) error {
	if kind := dec.PeekKind(); kind == ']' || (kind == '[') != (len(nesting) > 0) {
		return in.misshapen()
	}
	if len(nesting) == 0 {
		value, err := dec.ReadValue()
		if err != nil {
			return err
		}
		end := int(dec.InputOffset())
		return f(in.Data[end-len(value) : end])
	}
	_, err := dec.ReadToken()
	for i := 0; err == nil && i < nesting[0]; i++ {
		err = in.walk(dec, nesting[1:], f)
	}
	if err != nil {
		return err
	}
	if dec.PeekKind() != ']' {
		return in.misshapen()
	}
	_, err = dec.ReadToken()
	return err
}

func (in *inferInput) misshapen() error {
	return invalidf("", `"data" must have the %d values of the shape %v, flat or nested as that is`, in.len, in.shape)
}
