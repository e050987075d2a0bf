package schema

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A node is a value in a schema's document. Unlike a map it keeps the order of members, which
// is the order in which a model should write them.
type node struct {
	path    string
	kind    jsontext.Kind
	raw     []byte
	text    string // of a string or a number
	keys    []string
	members map[string]*node
	items   []*node
}

func parse(data []byte) (*node, error) {
	d := jsontext.NewDecoder(bytes.NewReader(data))
	root, err := readNode(d, data, "#")
	if err == nil {
		if _, err = d.ReadToken(); errors.Is(err, io.EOF) {
			return root, nil
		}
		err = errors.New("there is more after its end")
	}
	return nil, fmt.Errorf("the schema is not usable JSON: %w", err)
}

func readNode(d *jsontext.Decoder, data []byte, path string) (*node, error) {
	if d.StackDepth() > maxDepth {
		return nil, fmt.Errorf("it is nested more than %d deep", maxDepth)
	}
	start := d.InputOffset()
	token, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	n := &node{path: path, kind: token.Kind(), text: token.String()}
	for (n.kind == '{' || n.kind == '[') && err == nil {
		if next := d.PeekKind(); next == '}' || next == ']' {
			_, err = d.ReadToken()
			break
		}
		err = n.readChild(d, data)
	}
	n.raw = bytes.TrimLeft(data[start:d.InputOffset()], ":, \t\r\n")
	return n, err
}

func (n *node) readChild(d *jsontext.Decoder, data []byte) error {
	key := strconv.Itoa(len(n.items))
	if n.kind == '{' {
		name, err := d.ReadToken()
		if err != nil {
			return err
		}
		key = name.String()
	}
	// Paths are only for messages, and long ones would take memory in the square of the depth.
	child, err := readNode(d, data, fmt.Sprintf("%.200s/%.40s", n.path, key))
	if n.members == nil {
		n.members = map[string]*node{}
	}
	n.keys, n.items, n.members[key] = append(n.keys, key), append(n.items, child), child
	return err
}

// find follows a JSON Pointer such as #/$defs/name, and returns nil if it leads nowhere.
func (n *node) find(reference string) *node {
	fragment, err := url.PathUnescape(reference)
	pointer, local := strings.CutPrefix(fragment, "#")
	if err != nil || !local || !jsontext.Pointer(pointer).IsValid() {
		return nil
	}
	for key := range jsontext.Pointer(pointer).Tokens() {
		if n = n.members[key]; n == nil {
			return nil
		}
	}
	return n
}

// compact returns a value with no white space.
func (n *node) compact() string {
	v := jsontext.Value(bytes.Clone(n.raw))
	_ = v.Compact() // it has been parsed
	return string(v)
}

// A types is a set of JSON types.
type types uint8

const (
	null types = 1 << iota
	boolean
	integer
	fraction // any other number
	str
	array
	object

	number  = integer | fraction
	anyType = null | boolean | number | str | array | object
)

var typeNames = map[string]types{
	"null": null, "boolean": boolean, "integer": integer, "number": number, "string": str, "array": array, "object": object,
}

// typeOf returns the type of a value.
func typeOf(n *node) types {
	if f, err := strconv.ParseFloat(n.text, 64); n.kind == '0' && (err != nil || f != float64(int64(f))) {
		return fraction
	}
	return kindTypes[n.kind]
}

var kindTypes = map[jsontext.Kind]types{'n': null, 't': boolean, 'f': boolean, '0': integer, '"': str, '[': array, '{': object}
