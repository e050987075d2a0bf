package schema

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// Hook returns a function for generate.Request.Hook, which serves one request. Before each
// token, it sets the logits of those that may not come next to -Inf.
func (s *Schema) Hook(v *Vocabulary) func(generated []int, logits []float32) error {
	if s == nil || s.start == nil || v == nil || v.plainUpTo[0] == nil {
		return func([]int, []float32) error {
			return errors.New("schema: a hook needs a schema from Parse or For, and a vocabulary from NewVocabulary")
		}
	}
	a := s.latest.Load()
	if a == nil || a.vocabulary != v {
		a = &automaton{vocabulary: v, character: s.character, builder: newBuilder(s.lastID)}
		s.latest.Store(a)
	}
	return (&matcher{automaton: a, rest: s.start}).mask
}

// A matcher follows one text through an automaton.
type matcher struct {
	automaton *automaton
	// rest is what may follow the tokens that it has read.
	rest *expr
	read int
}

func (m *matcher) mask(generated []int, logits []float32) error {
	v := m.automaton.vocabulary
	if len(generated) < m.read {
		return errors.New("schema: a hook serves one request, and this one has been used")
	}
	for _, id := range generated[m.read:] {
		if id < 0 || id >= len(v.texts) || v.texts[id] == nil {
			return fmt.Errorf("schema: token %d is not part of a JSON text", id)
		}
	}
	rest, allowed, err := m.automaton.follow(m.rest, generated[m.read:])
	if err != nil {
		return err
	}
	m.rest, m.read = rest, len(generated)
	for _, id := range v.ends {
		if rest.nullable && 0 <= id && id < len(logits) {
			defer func(logit float32) { logits[id] = logit }(logits[id])
		}
	}
	hideOthers(logits, allowed)
	return nil
}

var hidden = slices.Repeat([]float32{float32(math.Inf(-1))}, 64)

func hideOthers(logits []float32, allowed tokenSet) {
	for i := 0; 64*i < len(logits); i++ {
		part := logits[64*i:]
		if i >= len(allowed) || allowed[i] == 0 {
			copy(part, hidden)
			continue
		}
		for others := ^allowed[i]; others != 0; others &= others - 1 {
			if at := bits.TrailingZeros64(others); at < len(part) {
				part[at] = hidden[0]
			}
		}
	}
}
