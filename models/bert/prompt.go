package bert

import (
	"fmt"
	"unicode/utf8"
)

// A prompt is a reader that puts the same words before each text.
type prompt struct {
	reader
	words string
	// lead has the ids that a text starts with, if pooling leaves them out.
	lead []int
}

// newPrompt refuses words that leave no room for a text. They are trusted if they come from the
// model's own files.
func newPrompt(r reader, words string, trusted, pooled bool) (*prompt, error) {
	p := &prompt{reader: r, words: words}
	if words == "" {
		return p, nil
	}
	alone, err := p.text("")
	if err != nil {
		return nil, fmt.Errorf("the prompt: %w", err)
	}
	if len(alone.IDs) >= r.maxTokens || alone.Truncated[0] {
		return nil, invalid("the prompt leaves no room for a text within the model's %d tokens", r.maxTokens)
	}
	if !pooled {
		if p.lead = alone.IDs; len(p.lead) > 0 && r.tokenizer.IsSpecial(p.lead[len(p.lead)-1]) {
			p.lead = p.lead[:len(p.lead)-1]
		}
	}
	return p, nil
}

func (p *prompt) text(text string) (piece, error) {
	read, err := p.reader.text(p.before(text))
	read.unpooled = len(p.lead)
	return read, err
}

func (p *prompt) pair(first, second string) (piece, error) {
	return p.reader.pair(p.before(first), second)
}

// before puts the words before text. It copies little more than the tokenizer reads.
func (p *prompt) before(text string) string {
	size := max(1<<20, 256*p.maxTokens)
	if p.words == "" || len(text) > size && p.tokenizer.Settings().TruncatesLeft {
		return text
	}
	return p.words + text[:min(len(text), size+utf8.UTFMax)]
}
