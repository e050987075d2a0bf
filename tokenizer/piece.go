package tokenizer

import (
	"fmt"
	"sort"
	"unicode/utf8"
)

// A piece is some text on its way through the stages, and knows where it came from.
type piece struct {
	text string
	// at is where text starts in the output of from or, if that is nil, in the original.
	// Both are meaningless unless the job tracks offsets.
	at   int
	from *origin
	job  *job
}

// A job is what the pieces of one text share.
type job struct {
	original string
	tracks   bool
	err      error  // the first, after which the rest of the work is wasted
	buffer   []byte // for the one rewriter that is at work
}

func (p piece) slice(start, end int) piece {
	return piece{p.text[start:end], p.at + start, p.from, p.job}
}

// An origin maps each character that a stage wrote to one that it read. It records only
// where the distance between the two changes, so unchanged text costs nothing.
type origin struct {
	shifts []shift
	parent *origin
	at     int // where the stage's input starts in the output of parent
}

// A shift says that output from the offset out on comes from input from the offset in on.
type shift struct{ out, in int32 }

// source returns the offset in the original of the character that has byte i of p.
func (p piece) source(i int) int {
	for i > 0 && !utf8.RuneStart(p.text[i]) {
		i--
	}
	i += p.at
	for o := p.from; o != nil; o = o.parent {
		if n := sort.Search(len(o.shifts), func(n int) bool { return int(o.shifts[n].out) > i }); n > 0 {
			i += int(o.shifts[n-1].in - o.shifts[n-1].out)
		}
		i += o.at
	}
	return i
}

// span returns the whole characters of the original behind p.text[start:end].
func (p piece) span(start, end int) (int, int) {
	last := p.source(end - 1)
	_, size := utf8.DecodeRuneInString(p.job.original[last:])
	return p.source(start), last + size
}

// Stages may make a text 64 times as long, and no longer than 32 bits can count. NFKD
// makes one character 11 times as long, but a chain of Replace steps has no bound.
const (
	maxGrowth         = 64
	spareGrowthBytes  = 64 << 10
	maxRewrittenBytes = 1 << 30
)

// A rewriter changes parts of a piece from left to right, and copies the rest.
type rewriter struct {
	in       piece
	next     int // the input before this is dealt with
	out      []byte
	shifts   []shift
	distance int // from output to input, since the last shift
	changed  bool
}

func (p piece) rewrite() rewriter { return rewriter{in: p, out: p.job.buffer[:0]} }

// cut drops the input from start to end. What is put next takes its place.
func (w *rewriter) cut(start, end int) {
	if !w.changed && cap(w.out) < len(w.in.text) {
		w.out = make([]byte, 0, len(w.in.text)+len(w.in.text)/8+64)
	}
	if w.next < start {
		w.align(len(w.out), w.next)
		w.out = append(w.out, w.in.text[w.next:start]...)
	}
	w.next, w.changed = end, true
}

// put writes r, as coming from the character at an offset of the input.
func (w *rewriter) put(r rune, from int) {
	w.align(len(w.out), from)
	w.out = utf8.AppendRune(w.out, r)
}

// putText is put for each character of text.
func (w *rewriter) putText(text string, from int) {
	if !w.tooLong() {
		for _, r := range text {
			w.put(r, from)
		}
	}
}

// align says where the output from the offset out on comes from.
func (w *rewriter) align(out, in int) {
	if in-out != w.distance && w.in.job.tracks {
		w.shifts, w.distance = append(w.shifts, shift{int32(out), int32(in)}), in-out
	}
}

func (w *rewriter) tooLong() bool {
	job := w.in.job
	limit := min(spareGrowthBytes+maxGrowth*int64(len(job.original)), maxRewrittenBytes)
	if int64(len(w.out)) > limit && job.err == nil {
		job.err = fmt.Errorf("the file's stages turn a text of %d bytes into more than %d", len(job.original), limit)
	}
	return job.err != nil
}

func (w *rewriter) finish() piece {
	if !w.changed {
		return w.in
	}
	w.cut(len(w.in.text), len(w.in.text))
	out := piece{job: w.in.job}
	if out.job.buffer = w.out; w.tooLong() {
		return out
	}
	if out.text = string(w.out); out.job.tracks {
		out.from = &origin{w.shifts, w.in.from, w.in.at}
	}
	return out
}

// dropped is what a mapping returns for a character that it removes.
const dropped rune = -1

// mapRunes is strings.Map for a piece.
func (p piece) mapRunes(mapping func(rune) rune) piece {
	w := p.rewrite()
	for i, r := range p.text {
		if to := mapping(r); to != r {
			if w.cut(i, i+utf8.RuneLen(r)); to != dropped {
				w.put(to, i)
			}
		}
	}
	return w.finish()
}

// prepend puts text before p, as coming from its first character. Empty text stays empty.
func (p piece) prepend(text string) piece {
	if p.text == "" {
		return p
	}
	w := p.rewrite()
	w.cut(0, 0)
	w.putText(text, 0)
	return w.finish()
}
