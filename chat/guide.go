package chat

import (
	"bytes"
	"math"
	"slices"

	"github.com/ebbml/ebb/generate/schema"
	"github.com/ebbml/ebb/tokenizer"
)

// A guide is the hook of a reply that must hold JSON. It lets the model think first, and choose
// between calls and an answer. Each of those steps is marked by one token.
type guide struct {
	*Prompt
	// Each has the id of a mark, or nothing if the reply has no such mark.
	think, thought, opener, closer, space []int

	phase phase
	read  int // tokens
	// json is the hook of the value that starts at token from.
	json         func([]int, []float32) error
	from         int
	inCall, done bool
	// others has the marks that may come instead of more JSON.
	others []int
	// mayStartCall says that a brace would start a call with no opener.
	mayStartCall bool
}

type phase int

const (
	// beforeJSON allows what starts g.json, if there is one, and g.others.
	beforeJSON phase = iota
	inThought
	inJSON
	inText
)

func newGuide(p *Prompt) *guide {
	t := p.template
	g := &guide{Prompt: p, thought: t.ids(endThinking)}
	if p.mayThink && g.thought != nil {
		g.think = t.ids(startThinking)
	}
	if p.calls != nil {
		g.opener, g.closer = t.ids(t.form.opener), t.ids(t.form.closer)
	}
	for _, text := range []string{"\n", "\n\n"} {
		if ids, err := t.tokenizer.EncodeParts(tokenizer.Part{Text: text}); err == nil && len(ids) > 0 {
			g.space = append(g.space, ids[len(ids)-1])
		}
	}
	if g.beginAnswer(g.think); p.thinking {
		g.phase = inThought
	}
	return g
}

// beginAnswer expects the answer or the calls, or else one of the given tokens.
func (g *guide) beginAnswer(others []int) {
	switch o := &g.opts; {
	case o.mustCall() && (g.opener == nil || g.template.form.bare):
		g.expect(g.calls, others)
	case o.mustCall():
		g.expect(nil, others, g.opener)
	case o.Schema != nil:
		g.expect(o.Schema, others, g.opener)
	default:
		g.phase, g.mayStartCall = inText, g.template.form.bare
	}
}

func (g *guide) expect(s *schema.Schema, others ...[]int) {
	g.phase, g.json, g.from, g.others = beforeJSON, nil, g.read, slices.Concat(others...)
	if g.inCall, g.done = s == g.calls, false; s != nil {
		g.json = s.Hook(g.template.vocabulary())
	}
}

// advance follows one token.
func (g *guide) advance(id int) {
	is := func(ids []int) bool { return slices.Contains(ids, id) }
	g.read++
	switch {
	case g.phase == inThought:
		if is(g.thought) {
			g.beginAnswer(g.space)
		}
	case g.phase == inJSON && !g.done:
	case g.read == 1 && is(g.think):
		g.phase = inThought
	case is(g.opener):
		g.expect(g.calls)
	case g.phase == inText:
		if start := g.template.firstByte(id); g.mayStartCall && start == '{' {
			g.expect(g.calls)
			g.phase, g.from = inJSON, g.read-1
		} else if start != 0 {
			g.mayStartCall = false
		}
	case !is(g.others):
		g.phase, g.others = inJSON, nil
	case is(g.closer):
		g.expect(nil, g.template.ends, g.space, g.nextOpener())
	default:
		// One space is enough.
		g.phase, g.from, g.done = beforeJSON, g.read, false
		g.others = slices.DeleteFunc(slices.Clone(g.others), func(id int) bool { return slices.Contains(g.space, id) })
	}
}

func (g *guide) nextOpener() []int {
	if g.opts.OneCall {
		return nil
	}
	return g.opener
}

var hidden = float32(math.Inf(-1))

func (g *guide) mask(generated []int, logits []float32) error {
	for _, id := range generated[g.read:] {
		g.advance(id)
	}
	ends := g.template.ends
	switch g.phase {
	case inText:
		if g.mayStartCall {
			return g.maskBraces(logits)
		}
		return nil
	case inThought:
		for _, id := range ends {
			logits[id] = hidden
		}
		return nil
	}
	// The value is complete when its hook lets an end token through.
	kept := slices.Concat(g.others, g.closer, g.space, ends)
	before := map[int]float32{}
	for _, id := range kept {
		before[id] = logits[id]
	}
	if g.json != nil {
		logits[ends[0]] = 0
		if err := g.json(generated[g.from:], logits); err != nil {
			return err
		}
		if logits[ends[0]] != hidden {
			if logits[ends[0]] = before[ends[0]]; g.inCall && g.closer != nil {
				g.json, g.done, g.others = nil, true, slices.Concat(ends, g.space, g.closer)
			}
		}
	}
	if g.json == nil {
		for id := range logits {
			logits[id] = hidden
		}
	}
	for _, id := range g.others {
		logits[id] = before[id]
	}
	return nil
}

// maskBraces hides the tokens that would start a call which cannot be valid.
func (g *guide) maskBraces(logits []float32) error {
	asCall := slices.Clone(logits)
	err := g.calls.Hook(g.template.vocabulary())(nil, asCall)
	for _, id := range g.template.braces() {
		logits[id] = asCall[id]
	}
	return err
}

// firstByte returns the first byte of a token that is not white space, or 0.
func (t *Template) firstByte(id int) byte {
	return append(bytes.TrimLeft(t.tokenizer.Bytes(id), space), 0)[0]
}

func (t *Template) findBraces() (ids []int) {
	for id := range min(t.spec.Vocabulary, t.tokenizer.VocabSize()) {
		if t.firstByte(id) == '{' {
			ids = append(ids, id)
		}
	}
	return ids
}
