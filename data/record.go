package data

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/ebbml/ebb/internal/files/records"
)

// A Record is a row of a table or a JSON object, for a program that learns the names of its
// columns only as it runs. A name matches in any letter case.
type Record struct {
	header *header
	fields []string
	object json.RawMessage
}

type header struct {
	names []string
	line  int
}

// doubt adds advice to an error that a title above the header would also cause.
func (h *header) doubt(err error) error {
	return fmt.Errorf("%w. Line %d is read as the header: if it is not, add one, or remove the lines above it", err, h.line)
}

// A row is a record whose columns have been listed.
type row struct {
	Record
	names  []string
	values map[string]json.RawMessage
}

func (r Record) row() row {
	if r.header != nil {
		return row{Record: r, names: r.header.names}
	}
	var values map[string]json.RawMessage
	_ = json.Unmarshal(r.object, &values) // it was parsed when it was read
	return row{r, slices.Sorted(maps.Keys(values)), values}
}

// Names returns those of the columns in order, or those of the keys sorted.
func (r Record) Names() []string { return slices.Clone(r.row().names) }

// Text returns the value of a column. A JSON number or boolean is given as it is written.
func (r Record) Text(name string) (text string, err error) {
	err = r.Get(name, &text)
	return text, err
}

// Get stores the value of a column in what v points to, as [Record.Decode] does in a field.
func (r Record) Get(name string, v any) error {
	pointer := reflect.ValueOf(v)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("data: Get needs a pointer, and was given %T", v)
	}
	return r.row().store(name, pointer.Elem())
}

// Decode fills the exported fields of the struct that v points to. A field takes the column of its
// own name, or the one that its json tag gives. Other columns are left out.
//
// A field may be a string, a bool, a number or an [encoding.TextUnmarshaler]. Any other type is read
// from JSON, also in a table. A missing value is an error, unless the field is a pointer, which stays nil.
func (r Record) Decode(v any) error {
	pointer := reflect.ValueOf(v)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("data: Decode needs a pointer to a struct, and was given %T", v)
	}
	columns, err := columnsOf(pointer.Type().Elem())
	if err != nil {
		return fmt.Errorf("data: %w", err)
	}
	return r.fill(pointer.Elem(), columns)
}

// A column is a field of a struct.
type column struct {
	name  string
	index []int
}

func columnsOf(t reflect.Type) (columns []column, err error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("a record can be read as a struct or a data.Record, and not as %v", t)
	}
	for _, field := range reflect.VisibleFields(t) {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case field.Anonymous && field.Type.Kind() != reflect.Struct:
			return nil, fmt.Errorf("%v embeds %v, and can embed only structs", t, field.Type)
		case field.IsExported() && !field.Anonymous && name != "-":
			columns = append(columns, column{cmp.Or(name, field.Name), field.Index})
		}
	}
	if columns == nil {
		return nil, fmt.Errorf("%v has no exported field to read a record into", t)
	}
	return columns, nil
}

func decoderFor[T any]() (func(Record) (T, error), error) {
	if same, ok := any(func(r Record) (Record, error) { return r, nil }).(func(Record) (T, error)); ok {
		return same, nil
	}
	columns, err := columnsOf(reflect.TypeFor[T]())
	return func(r Record) (value T, err error) {
		err = r.fill(reflect.ValueOf(&value).Elem(), columns)
		return value, err
	}, err
}

func (r Record) fill(v reflect.Value, columns []column) error {
	listed := r.row()
	for _, c := range columns {
		if err := listed.store(c.name, v.FieldByIndex(c.index)); err != nil {
			return err
		}
	}
	return nil
}

func (r row) store(name string, v reflect.Value) error {
	optional := v.Kind() == reflect.Pointer
	if optional {
		if v.SetZero(); len(records.Matching(r.names, name)) == 0 {
			return nil
		}
	}
	kind := "key"
	if r.header != nil {
		kind = "column"
	}
	at, err := records.FindColumn(kind, r.names, name)
	if err != nil && r.header != nil {
		return r.header.doubt(err)
	} else if err != nil {
		return err
	}
	text, raw, missing := r.value(at)
	if optional {
		if missing {
			return nil
		}
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	// A table cannot tell a missing text from an empty one.
	if missing && (r.header == nil || v.Kind() != reflect.String) {
		return fmt.Errorf("the %s %q has no value", kind, r.names[at])
	}
	if err := parse(v, text, raw); err != nil {
		return fmt.Errorf("the %s %q is %.60q: %w", kind, r.names[at], text, err)
	}
	return nil
}

// value returns a column as text, and also as JSON if the record is that.
func (r row) value(at int) (text string, raw json.RawMessage, missing bool) {
	if r.header != nil {
		// A program that keeps a short field must not keep its whole line alive.
		return strings.Clone(r.fields[at]), nil, r.fields[at] == ""
	}
	raw = r.values[r.names[at]]
	if raw[0] != '"' || json.Unmarshal(raw, &text) != nil {
		text = string(raw)
	}
	return text, raw, string(raw) == "null"
}

func parse(v reflect.Value, text string, raw json.RawMessage) error {
	target := v.Addr().Interface()
	if own, ok := target.(json.Unmarshaler); ok && raw != nil {
		return own.UnmarshalJSON(raw)
	} else if own, ok := target.(encoding.TextUnmarshaler); ok {
		return own.UnmarshalText([]byte(text))
	}
	switch {
	case v.Kind() == reflect.String && raw != nil && (raw[0] == '{' || raw[0] == '['):
		return errors.New("it must be a text")
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		truth, err := strconv.ParseBool(strings.ToLower(text))
		if err != nil {
			return errors.New("it must be true, false, 1 or 0")
		}
		v.SetBool(truth)
	case v.CanInt(), v.CanUint():
		return parseInteger(v, text)
	case v.CanFloat():
		number, err := strconv.ParseFloat(text, v.Type().Bits())
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return errors.New("it must be a finite number such as -1234.5, with a point for decimals and no other marks")
		}
		v.SetFloat(number)
	case raw != nil:
		return json.Unmarshal(raw, target)
	default:
		return json.Unmarshal([]byte(text), target)
	}
	return nil
}

func parseInteger(v reflect.Value, text string) error {
	// pandas writes 3.0 for the integers of a column that has a gap.
	text = strings.TrimSuffix(text, ".0")
	if n, err := strconv.ParseInt(text, 10, v.Type().Bits()); v.CanInt() && err == nil {
		v.SetInt(n)
	} else if n, err := strconv.ParseUint(text, 10, v.Type().Bits()); v.CanUint() && err == nil {
		v.SetUint(n)
	} else {
		return fmt.Errorf("it must be a whole number that fits in %v, with no marks between its digits", v.Kind())
	}
	return nil
}
