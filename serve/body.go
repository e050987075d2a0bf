package serve

import (
	"bytes"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ebbml/ebb/internal/mem"
)

const (
	maxJSONBytes = 32 << 20
	// maxTextBytes limits each text, which is copied.
	maxTextBytes = 4 << 20
)

// A nesting limits a body's depth, and its objects and their members, each of which costs more
// to decode than its text. A request's type may have a method of that name.
type nesting struct{ depth, members int }

// A tensor of the highest rank lies 11 deep.
var usualNesting = nesting{depth: 16, members: 10_000}

func tooMuchJSON(int64) error {
	return failf(http.StatusRequestEntityTooLarge, "the body has more than %s of JSON or texts, which is the limit", mem.FormatBytes(maxJSONBytes))
}

// readBytes returns the next size bytes of a body that has been received. They last until
// the request's work ends.
func (x *exchange) readBytes(size int64) ([]byte, error) {
	if size > maxJSONBytes {
		return nil, tooMuchJSON(size)
	}
	if err := x.beginDecoding(size); err != nil {
		return nil, err
	}
	data, err := x.buffer(int(size))
	if err == nil {
		_, err = x.body.ReadAt(data, x.decoded)
	}
	if x.decoded += size; x.decoded == x.body.size {
		x.body.clear()
		x.decoded = 0
	}
	return data, err
}

// receiveJSON decodes a body that is all JSON.
func (x *exchange) receiveJSON(into any) error {
	if err := x.receive(maxJSONBytes, tooMuchJSON); err != nil {
		return err
	}
	return x.readJSON(x.body.size, into)
}

// halfPairs lets an escape of half a surrogate pair stand for U+FFFD. JavaScript and Java
// write those when they cut a text short. The option would also let bytes through that are
// not UTF-8, which readJSON refuses first: a text in another encoding would lose its letters.
var halfPairs = jsontext.AllowInvalidUTF8(true)

// A raw is a JSON value that is still part of its body, or nil for null. Arrays whose
// length a client chooses are kept so, and read one element at a time.
type raw []byte

// readJSON decodes the next size bytes into a struct, which names all that is supported.
func (x *exchange) readJSON(size int64, into any) error {
	text, err := x.readBytes(size)
	if err != nil {
		return err
	}
	return parseJSON(text, into)
}

// byteOrderMark starts the files that Windows saves.
var byteOrderMark = []byte("\ufeff")

func parseJSON(text []byte, into any) error {
	text = bytes.TrimPrefix(text, byteOrderMark)
	if !utf8.Valid(text) {
		return invalidf("", "the JSON is not valid UTF-8")
	}
	limits := usualNesting
	if own, ok := into.(interface{ nesting() nesting }); ok {
		limits = own.nesting()
	}
	if err := limits.check(text); err != nil {
		return err
	}
	return decodeJSON(text, "", into)
}

// decodeJSON takes the value's place in its body, which is empty for the whole.
func decodeJSON(text []byte, place string, into any) error {
	return explainJSON(json.Unmarshal(text, into, halfPairs, json.RejectUnknownMembers(true), keepRaw(text)), place)
}

// keepRaw is the option that leaves each raw in the text that is decoded.
func keepRaw(text []byte) json.Options {
	return json.WithUnmarshalers(json.UnmarshalFromFunc(func(dec *jsontext.Decoder, r *raw) error {
		value, err := dec.ReadValue()
		if end := int(dec.InputOffset()); err == nil && value.Kind() != 'n' {
			*r = text[end-len(value) : end]
		}
		return err
	}))
}

// check applies the limits that the decoder lacks. It leaves the syntax to that.
func (n nesting) check(text []byte) error {
	depth, members, quoted := 0, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == ']' || c == '}':
			depth--
		case c == '[':
			depth++
		case c == '{':
			depth, members = depth+1, members+1
		case c == ':':
			members++
		}
		if depth > n.depth {
			return invalidf("", "the JSON nests more than %d deep", n.depth)
		} else if members > n.members {
			return invalidf("", "the JSON has more than %d objects and members", n.members)
		}
	}
	return nil
}

func explainJSON(err error, place string) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return invalidf("", "the JSON is malformed at byte %d: %.200s", syntax.ByteOffset, syntax.Err)
	}
	meaning, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	param := strings.TrimPrefix(place+string(meaning.JSONPointer[:min(len(meaning.JSONPointer), 100)]), "/")
	if place == "" && meaning.JSONPointer == "" {
		return invalidf("", "the body must be a JSON object")
	}
	if errors.Is(err, json.ErrUnknownName) {
		return unsupported(param)
	}
	want := "a whole number that fits in 64 bits"
	if kind, known := jsonKinds[meaning.GoType.Kind()]; known {
		want = kind
	}
	return invalidf(param, "%q must be %s", param, want)
}

var jsonKinds = map[reflect.Kind]string{
	reflect.Bool: "true or false", reflect.Float64: "a number", reflect.String: "a string",
	reflect.Slice: "an array", reflect.Struct: "an object", reflect.Map: "an object",
}

func unsupported(param string) error {
	f := invalidf(param, "the parameter %q is not supported", param)
	f.code = "unsupported_parameter"
	return f
}

func unsupportedValue(param, format string, args ...any) error {
	f := invalidf(param, format, args...)
	f.code = "unsupported_value"
	return f
}

// The methods of raw rely on readJSON having checked the syntax.

func (r raw) kind() jsontext.Kind { return jsontext.Value(r).Kind() }

// firstKind returns the kind of an array's first element.
func (r raw) firstKind() jsontext.Kind { return r[1:].kind() }

func (r raw) decoder() *jsontext.Decoder { return jsontext.NewDecoder(bytes.NewBuffer(r), halfPairs) }

// pick decodes the members of an object that a struct names, and skips the others.
func (r raw) pick(into any) error { return json.Unmarshal(r, into, halfPairs, keepRaw(r)) }

// decode is like readJSON for a part of a body. It does nothing for null.
func (r raw) decode(param string, into any) error {
	if r == nil {
		return nil
	}
	return decodeJSON(r, param, into)
}

// list returns the elements of an array of at most limit.
func (r raw) list(param string, limit int) (elements []raw, err error) {
	if r.kind() != '[' {
		return nil, invalidf(param, "%q must be an array", param)
	}
	dec := r.decoder()
	for _, err = dec.ReadToken(); err == nil && dec.PeekKind() != ']'; {
		if len(elements) == limit {
			return nil, invalidf(param, "%q has more than %d elements, which is the limit", param, limit)
		}
		var value jsontext.Value
		value, err = dec.ReadValue()
		end := int(dec.InputOffset())
		elements = append(elements, r[end-len(value):end])
	}
	return elements, err
}

// counts returns an array of at most limit whole numbers, none of them negative.
func (r raw) counts(param string, limit int) ([]int, error) {
	elements, err := r.list(param, limit)
	numbers := make([]int, len(elements))
	for i, element := range elements {
		if numbers[i], err = parseInt[int](element); err != nil || numbers[i] < 0 {
			return nil, invalidf(param, "element %d of %q must be a whole number from 0 to 2^63 - 1", i, param)
		}
	}
	return numbers, err
}

func (r raw) text(param string) (string, error) {
	t, err := r.asText(param)
	return t.String(), err
}

var errLongText = failf(http.StatusRequestEntityTooLarge, "a text has more than %s, which is the limit", mem.FormatBytes(maxTextBytes))
