package serve

import (
	"strings"
	"unicode/utf8"

	"github.com/ebbml/ebb/generate"
	"github.com/ebbml/ebb/tokenizer"
)

// A choice is one continuation of /v1/completions, or the part of it that has not been sent.
type choice struct {
	index  int
	text   strings.Builder
	reason string // why it ended
	// scores is nil unless log probabilities were asked for.
	scores *logprobs
	// characters counts those of all its text so far.
	characters int
}

type logprobs struct {
	Tokens  []string             `json:"tokens"`
	Values  []float64            `json:"token_logprobs"`
	Top     []map[string]float64 `json:"top_logprobs"`
	Offsets []int                `json:"text_offset"`
}

// scoreBytes is about what a token or an alternative takes in a logprobs.
const scoreBytes = 96

func (c *choice) add(t generate.Token, tok *tokenizer.Tokenizer) {
	if s := c.scores; s != nil {
		spell := func(id int) string {
			text, _ := tok.Decode([]int{id}) // a model may have spare ids, which have no text
			return text
		}
		// As at OpenAI, the chosen token is always listed.
		top := map[string]float64{spell(t.ID): t.LogProb}
		for _, other := range t.Alternatives {
			if _, listed := top[spell(other.ID)]; !listed {
				top[spell(other.ID)] = other.LogProb
			}
		}
		s.Tokens, s.Values = append(s.Tokens, spell(t.ID)), append(s.Values, t.LogProb)
		s.Top, s.Offsets = append(s.Top, top), append(s.Offsets, c.characters)
	}
	c.text.WriteString(t.Text)
	c.reason, c.characters = finishReason(t.Stop), c.characters+utf8.RuneCountInString(t.Text)
}

// take returns what has been added since it was last called.
func (c *choice) take() object {
	form := object{"index": c.index, "text": c.text.String(), "finish_reason": orNull(c.reason), "logprobs": c.scores}
	if c.text.Reset(); c.scores != nil {
		c.scores = new(logprobs)
	}
	return form
}
