package chat

import (
	"slices"
	"strings"

	"github.com/ebbml/ebb/generate"
)

// A Delta is what has become certain of a reply with one more token. It may have no text.
type Delta struct {
	Content, Thinking string
	// Calls come whole, when the reply has ended.
	Calls []Call
	// Token is nil in what follows the last token.
	Token *generate.Token
}

// String returns the content, so that a Delta can be printed.
func (d Delta) String() string { return d.Content }

// A Reader sorts the text of one reply into thinking, content and calls.
type Reader struct {
	prompt *Prompt
	form   *callForm // nil if no tools are offered
	part   part
	// held may yet turn out to be a mark, or the space around one.
	held                     string
	thinking, content, calls strings.Builder
	parsed                   []Call
	started, thought         bool
	// due says that the token of the mark that is awaited has come. A stop string may delay its text.
	due bool
}

type part int

const (
	atStart part = iota
	thinkingPart
	atAnswer
	contentPart
	callsPart
)

const space = " \t\r\n"

func newReader(p *Prompt) *Reader {
	r := &Reader{prompt: p, part: atAnswer}
	if len(p.opts.offered()) > 0 {
		r.form = p.template.form
	}
	if p.thinking {
		r.part = thinkingPart
	} else if p.mayThink {
		r.part = atStart
	}
	return r
}

// Add takes the next token.
func (r *Reader) Add(token generate.Token) Delta {
	text := token.Text
	if !r.started && text != "" {
		// SentencePiece starts a text with a space that is not part of it.
		if alone, err := r.prompt.template.tokenizer.Decode([]int{token.ID}); err == nil && !strings.HasPrefix(alone, " ") {
			text = strings.TrimPrefix(text, " ")
		}
		r.started = true
	}
	r.held += text
	return r.advance(&token)
}

// End follows the last token. It returns the calls, and any text that was held back.
func (r *Reader) End() Delta { return r.advance(nil) }

func (r *Reader) advance(token *generate.Token) Delta {
	thinking, content, id, last := r.thinking.Len(), r.content.Len(), -1, token == nil
	if !last {
		id = token.ID
	}
	for before := part(-1); r.part != before; {
		before = r.part
		r.sort(id, last)
	}
	d := Delta{Token: token}
	if last && r.part == callsPart {
		r.parseCalls()
		d.Calls = r.parsed
	}
	d.Thinking, d.Content = r.thinking.String()[thinking:], r.content.String()[content:]
	return d
}

// Message returns what has been certain so far.
func (r *Reader) Message() Message {
	return Message{Role: Assistant, Content: r.content.String(), Thinking: r.thinking.String(), Calls: r.parsed}
}

// sort moves what it can out of r.held, up to the next change of part.
func (r *Reader) sort(id int, last bool) {
	trimmed, o := strings.TrimLeft(r.held, space), &r.prompt.opts
	switch r.part {
	case atStart:
		if rest, ok := strings.CutPrefix(trimmed, startThinking); ok {
			r.held, r.part = rest, thinkingPart
		} else if last || !strings.HasPrefix(startThinking, trimmed) {
			r.part = atAnswer
		}
	case thinkingPart:
		if r.thinking.Len() == 0 {
			r.held = trimmed
		}
		if r.passUntil(&r.thinking, endThinking, id, last) {
			r.held, r.part, r.thought = strings.TrimLeft(r.held, space)[len(endThinking):], atAnswer, true
		}
	case atAnswer:
		if r.thought || o.Schema != nil {
			r.held = trimmed
		}
		switch {
		case trimmed == "" && !last:
		case r.form == nil:
			r.part = contentPart
		case o.mustCall(), strings.HasPrefix(trimmed, r.form.opener), r.form.bare && o.Schema == nil && strings.HasPrefix(trimmed, "{"):
			r.part = callsPart
		default:
			r.part = contentPart
		}
	case contentPart:
		if r.form == nil || o.Schema != nil {
			r.content.WriteString(r.held)
			r.held = ""
		} else if r.passUntil(&r.content, r.form.opener, id, last) {
			r.part = callsPart
		}
	case callsPart:
		r.calls.WriteString(r.held)
		r.held = ""
	}
}

// passUntil moves text to out, up to a mark and the space before it, and reports whether it found the mark.
func (r *Reader) passUntil(out *strings.Builder, mark string, id int, last bool) (found bool) {
	end := len(r.held)
	// Where the mark has a token of its own, its spelling in other tokens is only text.
	if own := r.prompt.template.ids(mark); own == nil {
		if at := strings.Index(r.held, mark); at >= 0 {
			end, found = at, true
		}
	} else if r.due = r.due || slices.Contains(own, id); r.due {
		if at := strings.LastIndex(r.held, mark); at >= 0 {
			end, found, r.due = at, true, false
		}
	}
	for n := min(len(mark)-1, end); n > 0 && !found && !last && end == len(r.held); n-- {
		if strings.HasSuffix(r.held, mark[:n]) {
			end -= n
		}
	}
	if found || !last {
		end = len(strings.TrimRight(r.held[:end], space))
	}
	out.WriteString(r.held[:end])
	r.held = r.held[end:]
	return found
}

// parseCalls leaves as content a call that is cut off, broken, or to no tool that was offered.
func (r *Reader) parseCalls() {
	o := &r.prompt.opts
	if r.parsed = r.form.parse(r.calls.String(), o.Tools); r.parsed == nil {
		r.content.WriteString(r.calls.String())
	} else if o.OneCall {
		r.parsed = r.parsed[:1]
	}
	r.calls.Reset()
}
