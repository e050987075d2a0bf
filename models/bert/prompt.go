package bert

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/ebbml/ebb/tokenizer"
)

// A prompt is a reader that puts the same words before each text.
type prompt struct {
	reader
	words string
	// controls has the ids of the prompt as far as its last control token, and words the rest.
	// They go at the index at, after the tokens that start every text.
	controls []int
	at       int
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
	if trusted {
		if err := p.takeControls(); err != nil {
			return nil, fmt.Errorf("the prompt: %w", err)
		}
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

// takeControls lets a prompt of the model's own spell control tokens, though the text after it cannot.
func (p *prompt) takeControls() error {
	plain, err := p.reader.text(p.words)
	if err != nil {
		return err
	}
	e, err := p.trusting.WithSpans().EncodeWithin(p.words, p.maxTokens)
	if err != nil || slices.Equal(e.IDs, plain.IDs) {
		return err
	}
	if p.tokenizer.Settings().TruncatesLeft {
		return unsupported("it has a control token, and truncation_side is left")
	}
	words := p.words
	p.at = slices.IndexFunc(e.Spans, func(s tokenizer.Span) bool { return s.Text == 0 })
	for i, span := range e.Spans {
		if span.Text == 0 && p.tokenizer.IsSpecial(e.IDs[i]) {
			p.controls, p.words = e.IDs[p.at:i+1], words[span.End:]
		}
	}
	p.maxTokens -= len(p.controls)
	return nil
}

func (p *prompt) text(text string) (piece, error) { return p.complete(p.reader.text(p.before(text))) }

func (p *prompt) pair(first, second string) (piece, error) {
	return p.complete(p.reader.pair(p.before(first), second))
}

func (p *prompt) complete(read piece, err error) (piece, error) {
	if err == nil && p.controls != nil {
		read.IDs = slices.Insert(read.IDs, p.at, p.controls...)
		read.Types = slices.Insert(read.Types, p.at, make([]int, len(p.controls))...)
	}
	read.unpooled = len(p.lead)
	return read, err
}

// before puts the words before text. It copies little more than the tokenizer reads.
func (p *prompt) before(text string) string {
	size := max(1<<20, 256*p.maxTokens)
	if p.words == "" || len(text) > size && p.tokenizer.Settings().TruncatesLeft {
		return text
	}
	return p.words + text[:min(len(text), size+utf8.UTFMax)]
}
