package tokenizer

import "fmt"

// tokens are those of one text, with nothing around them.
type tokens struct {
	ids   []int
	marks []mark // one for each id, if spans are wanted
	cut   bool   // whether the text has more
	// text is what the marks point into, which is the caller's less skipped bytes.
	text    string
	skipped int
}

func (t tokens) slice(start, end int) tokens {
	t.cut, t.ids = t.cut || end-start < len(t.ids), t.ids[start:end]
	if len(t.marks) > 0 {
		t.marks = t.marks[start:end]
	}
	return t
}

// An encoder takes one text through the stages.
type encoder struct {
	*Tokenizer
	tokens
	job       job
	marking   bool
	word      int32
	untrusted [][2]int // ranges of the text, in order, that may not become control tokens
	forged    bool     // whether the model made a control token of such text in this word
	afterWord func()   // if set, is called after each word and each added token
}

func (t *Tokenizer) newEncoder(spans bool) *encoder {
	return &encoder{Tokenizer: t, marking: spans}
}

func (e *encoder) encode(text string) error {
	if err := checkText(text); err != nil {
		return err
	}
	e.text, e.job = text, job{original: text, tracks: e.marking || e.needsOffsets || len(e.untrusted) > 0}
	encodeWord := e.model.wordEncoder()
	onWord := func(word piece) {
		if e.job.err != nil {
			return
		}
		// Few words spell a control token, and only those are cut again without them.
		before := len(e.ids)
		e.forged = false
		if encodeWord(e, word, nil); e.forged {
			e.takeBack(before)
			encodeWord(e, word, e.controls)
		}
		e.endWord()
	}
	onNormalized := func(p piece) { e.preTokenize(p, onWord) }
	e.addedRaw.split(e, piece{text: text, job: &e.job}, func(p piece) {
		if e.job.err == nil {
			e.addedNormalized.split(e, e.normalize(p), onNormalized)
		}
	})
	if e.job.err != nil {
		return fmt.Errorf("tokenizer: %w", e.job.err)
	}
	return nil
}

// add appends one of the model's tokens, which stands for word.text[start:end].
func (e *encoder) add(id int32, word piece, start, end int) {
	e.forged = e.forged || !e.controls.allows(id) && !e.trusts(word, start, end)
	e.addUnknown(id, word, start, end)
}

// addUnknown is add for the unknown token, which any text may become.
func (e *encoder) addUnknown(id int32, word piece, start, end int) {
	if e.ids = append(e.ids, int(id)); e.marking {
		token, _ := e.vocab.own(int(id))
		e.mark(token, word, start, end)
	}
}

// addToken appends an added token, which counts as a word.
func (e *encoder) addToken(id int, p piece) {
	if e.ids = append(e.ids, id); e.marking {
		e.mark(p.text, p, 0, len(p.text))
	}
	e.endWord()
}

// takeBack removes all but the first count tokens.
func (e *encoder) takeBack(count int) {
	if e.ids = e.ids[:count]; e.marking {
		e.marks = e.marks[:count]
	}
}

func (e *encoder) endWord() {
	if e.word++; e.afterWord != nil && e.job.err == nil {
		e.afterWord()
	}
}
