package schema

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

type typeSchemas = map[reflect.Type]*jsonschema.Schema

// knownTypes are those whose kind does not say which values they take.
var knownTypes = typeSchemas{
	reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
	reflect.TypeFor[json.Number]():     {Type: "number"},
	reflect.TypeFor[json.RawMessage](): {},
}

// For returns the schema of the texts that encoding/json decodes into a T. Fields are required
// unless they have omitempty or omitzero, and a field's jsonschema tag is its description.
// It refuses a type that decodes itself, other than time.Time and json.RawMessage.
func For[T any]() (*Schema, error) {
	types := maps.Clone(knownTypes)
	if err := checkType(reflect.TypeFor[T](), types); err != nil {
		return nil, fmt.Errorf("a schema for %v: %w: %w", reflect.TypeFor[T](), errors.ErrUnsupported, err)
	}
	maps.DeleteFunc(types, func(_ reflect.Type, s *jsonschema.Schema) bool { return s == nil })
	s, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: types})
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	return Parse(data)
}

// checkType finds a part of t into which a valid text might not decode. It adds the types
// that it meets to seen, with a schema for any that needs one.
func checkType(t reflect.Type, seen typeSchemas) error {
	if _, ok := seen[t]; ok {
		return nil
	}
	seen[t] = nil
	switch p := reflect.PointerTo(t); {
	case p.Implements(reflect.TypeFor[json.Unmarshaler]()), p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return fmt.Errorf("%v decodes itself by rules of its own", t)
	case t.Kind() == reflect.Interface && t.NumMethod() > 0:
		return fmt.Errorf("%v is an interface with methods", t)
	}
	switch t.Kind() {
	case reflect.Float32:
		seen[t] = &jsonschema.Schema{Type: "number", Minimum: new(-math.MaxFloat32), Maximum: new(math.MaxFloat32)}
	case reflect.Map:
		return errors.Join(checkType(t.Key(), seen), checkType(t.Elem(), seen))
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return checkType(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if err := checkField(field, seen); err != nil {
				return fmt.Errorf("field %s: %w", field.Name, err)
			}
		}
	}
	return nil
}

func checkField(field reflect.StructField, seen typeSchemas) error {
	switch tag := field.Tag.Get("json"); {
	case tag == "-", !field.IsExported() && !field.Anonymous:
		return nil
	case slices.Contains(strings.Split(tag, ",")[1:], "string"):
		return errors.New("its tag has the option string")
	case !field.IsExported() && field.Type.Kind() == reflect.Pointer:
		return errors.New("it embeds a pointer to a type that is not exported")
	}
	return checkType(field.Type, seen)
}
