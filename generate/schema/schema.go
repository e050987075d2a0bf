// Package schema constrains generation with a JSON Schema, so that a text which ends by itself
// always parses and validates. It works by hiding, at each step, the tokens that could not
// lead to such a text.
//
// Not every valid text can be generated. Properties come in the order of the schema, an object
// that lists properties gets no others, and white space and digits are limited.
package schema

import (
	"fmt"
	"slices"
	"sync/atomic"
)

// Limits, above those of OpenAI's service.
const (
	maxBytes    = 1 << 20
	maxDepth    = 128  // of the schema's own JSON
	maxMembers  = 5000 // of one object or tuple
	maxBranches = 256  // of a oneOf
	maxStates   = 1 << 18
)

// A Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	source []byte
	start  *expr
	lastID int
	// character is what the compiler's anyCharacter made, if anything.
	character *expr
	// latest is the automaton for the vocabulary of the last hook.
	latest atomic.Pointer[automaton]
}

// Parse compiles a JSON Schema. For a keyword that it cannot enforce, the error names the
// keyword and its place, and matches errors.ErrUnsupported.
func Parse(data []byte) (*Schema, error) {
	if len(data) > maxBytes {
		return nil, fmt.Errorf("the schema has %d bytes, and the limit is %d", len(data), maxBytes)
	}
	root, err := parse(slices.Clone(data))
	if err != nil {
		return nil, err
	}
	return compile(root)
}

// JSON returns the schema's text. A model that is shown it in the prompt fills it in better.
func (s *Schema) JSON() []byte { return slices.Clone(s.source) }
