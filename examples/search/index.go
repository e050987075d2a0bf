package main

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/ebbml/ebb/models/task"
	"github.com/ebbml/ebb/tokenizer"
)

// passageTokens is about a paragraph. A longer passage blurs its topics into one vector.
const passageTokens = 128

// A passage is part of a document.
type passage struct {
	doc        *document
	start, end int // in bytes
	vector     []float32
}

func (p passage) text() string { return p.doc.text[p.start:p.end] }

func (p passage) lines() (first, last int) {
	first = 1 + strings.Count(p.doc.text[:p.start], "\n")
	return first, first + strings.Count(p.text(), "\n")
}

// An index holds the documents, and a vector for each of their passages.
type index struct {
	embedder task.Embedder
	reranker task.Reranker
	passages []passage
}

func (x *index) add(ctx context.Context, doc *document) error {
	passages, err := x.split(doc)
	if err != nil {
		return err
	}
	// The embedder works in batches, so its memory does not grow with the number of texts.
	embeddings, err := x.embedder.Embed(ctx, texts(passages), task.EmbedOptions{PromptName: task.Document})
	if err != nil {
		return err
	}
	for i, p := range passages {
		p.vector = embeddings[i].Vector
		x.passages = append(x.passages, p)
	}
	return nil
}

// split cuts a document into passages that overlap, so that a sentence which is cut in one is
// likely to be whole in the next.
func (x *index) split(doc *document) (passages []passage, err error) {
	model, ok := x.embedder.(interface {
		task.Tokenized
		task.Limited
	})
	if !ok {
		return nil, errors.New("the embedder does not say how it counts tokens")
	}
	size := min(passageTokens, model.TokenLimit()*3/4) // the rest is room for the prompt
	for window, err := range model.Tokenizer().Windows(doc.text, size, size/4) {
		if err != nil {
			return nil, err
		}
		// The tokens that the model puts around a text are no part of it.
		spans := slices.DeleteFunc(window.Spans, func(s tokenizer.Span) bool { return s.Text < 0 })
		if len(spans) > 0 {
			start, end := wholeWords(doc.text, spans[0].Start, spans[len(spans)-1].End)
			passages = append(passages, passage{doc: doc, start: start, end: end})
		}
	}
	return passages, nil
}

// wholeWords widens a part of a text to the nearest spaces, since a token may be half a word.
func wholeWords(text string, start, end int) (int, int) {
	const reach, spaces = 20, " \t\n"
	before, after := text[max(0, start-reach):start], text[end:min(len(text), end+reach)]
	if i := strings.LastIndexAny(before, spaces); i >= 0 {
		start -= len(before) - i - 1
	}
	return start, end + max(0, strings.IndexAny(after, spaces))
}

type hit struct {
	passage
	score float32
}

// search reranks the passages whose vectors are nearest the query's, and returns the best.
func (x *index) search(ctx context.Context, query string, candidates, top int) ([]hit, error) {
	q, err := x.embedder.Embed(ctx, []string{query}, task.EmbedOptions{PromptName: task.Query})
	if err != nil {
		return nil, err
	}
	nearest := x.nearest(q[0].Vector, candidates)
	matches, err := x.reranker.Rank(ctx, query, texts(nearest))
	if err != nil {
		return nil, err
	}
	var hits []hit
	for _, m := range matches {
		p := nearest[m.Index]
		repeats := func(h hit) bool { return h.doc == p.doc && h.start < p.end && p.start < h.end }
		if len(hits) < top && !slices.ContainsFunc(hits, repeats) {
			hits = append(hits, hit{p, m.Score})
		}
	}
	return hits, nil
}

// nearest compares the query with every passage. Millions of passages would want a vector database.
func (x *index) nearest(query []float32, n int) []passage {
	var best []hit // in order, and at most n
	for _, p := range x.passages {
		score := cosine(query, p.vector)
		at, _ := slices.BinarySearchFunc(best, score, func(h hit, score float32) int { return cmp.Compare(score, h.score) })
		best = slices.Insert(best, at, hit{p, score})
		best = best[:min(n, len(best))]
	}
	passages := make([]passage, len(best))
	for i, h := range best {
		passages[i] = h.passage
	}
	return passages
}

func cosine(a, b []float32) float32 {
	var ab, aa, bb float32
	for i := range a {
		ab, aa, bb = ab+a[i]*b[i], aa+a[i]*a[i], bb+b[i]*b[i]
	}
	return ab / float32(math.Sqrt(float64(aa*bb)))
}

func texts(passages []passage) []string {
	texts := make([]string, len(passages))
	for i, p := range passages {
		texts[i] = p.text()
	}
	return texts
}
