package tokenizer

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"
)

// unknownPenalty is how far the score of an unknown character is below that of any token.
const unknownPenalty = 10

// unigram cuts a word into the tokens whose scores have the highest sum.
type unigram struct {
	index        *trie
	scores       []float64 // by id
	unknown      int32
	unknownScore float64
	fallback     *byteTokens
}

func (s *modelSpec) buildUnigram(v *vocabulary) (*unigram, error) {
	if len(s.Vocab.roughScores) == 0 {
		return nil, errors.New("the vocabulary of a Unigram model must be a list of tokens with their scores")
	}
	m := &unigram{index: v.index, scores: s.Vocab.roughScores, unknown: none}
	m.unknownScore = slices.Min(m.scores) - unknownPenalty
	if id := s.UnknownID; id != nil {
		if *id < 0 || *id >= len(m.scores) {
			return nil, fmt.Errorf("unk_id %d is not in the vocabulary", *id)
		}
		m.unknown = int32(*id)
	}
	if s.ByteFallback {
		m.fallback = v.byteTokens()
	}
	return m, v.checkLengths()
}

// roughFloat returns a JSON number as Hugging Face's library reads it: its digits as an
// integer, scaled by a power of ten. That can differ from exact in the last bit, which
// decides between cuts with equal scores, such as the orders of "." and "..". Python
// reads numbers exactly, so classes of transformers that pass them on get the other cut.
func roughFloat(number []byte, exact float64) float64 {
	var digits uint64
	power, fraction := 0, false
	for i, c := range number {
		if c == 'e' || c == 'E' {
			exponent, _ := strconv.Atoi(string(number[i+1:])) // too large a one is caught below
			power += max(-1000, min(exponent, 1000))
			break
		}
		if fraction = fraction || c == '.'; c < '0' {
			continue
		} else if digits >= math.MaxUint64/10 {
			return exact
		}
		if digits = digits*10 + uint64(c-'0'); fraction {
			power--
		}
	}
	if power > 0 || power < -308 {
		return exact
	}
	return math.Copysign(float64(digits)/math.Pow10(-power), exact)
}

// A cut is the best way found to spell a word up to some offset.
type cut struct {
	score    float64
	id, size int32 // of its last token; a size of 0 means that there is no way yet
}

func (c *cut) offer(score float64, id int32, size int) {
	if c.size == 0 || score > c.score {
		*c = cut{score, id, int32(size)}
	}
}

func (m *unigram) wordEncoder() func(*encoder, piece, idSet) {
	var best []cut
	var ends []int32
	return func(e *encoder, word piece, banned idSet) {
		best = slices.Grow(best[:0], len(word.text)+1)[:len(word.text)+1]
		clear(best)
		m.search(best, word.text, banned)

		// Going back from the end, a run of unknown characters becomes one token.
		ends = ends[:0]
		for end := int32(len(word.text)); end > 0; end -= best[end].size {
			if len(ends) == 0 || best[end].id != m.unknown || best[ends[len(ends)-1]].id != m.unknown {
				ends = append(ends, end)
			}
		}
		start := 0
		for _, end := range slices.Backward(ends) {
			if id := best[end].id; id != m.unknown {
				e.add(id, word, start, int(end))
			} else {
				m.addUnknown(e, word.slice(start, int(end)), banned)
			}
			start = int(end)
		}
	}
}

// search is Viterbi's algorithm. It fills best, which has a place for each offset.
func (m *unigram) search(best []cut, word string, banned idSet) {
	for start, r := range word {
		score, size, known := best[start].score, utf8.RuneLen(r), false
		var node int32
		for end := start + 1; end <= len(word); end++ {
			if node = m.index.child(node, word[end-1]); node == 0 {
				break
			}
			if id := m.index.values[node]; banned.allows(id) {
				best[end].offer(score+m.scores[id], id, end-start)
				known = known || end-start == size
			}
		}
		if !known {
			best[start+size].offer(score+m.unknownScore, m.unknown, size)
		}
	}
}

func (m *unigram) addUnknown(e *encoder, run piece, banned idSet) {
	switch id := m.index.find(run.text); {
	case banned.allows(id): // the unknown token itself, spelled out
		e.add(id, run, 0, len(run.text))
	case m.fallback.spell(run.text, banned):
		for i := range len(run.text) {
			e.add(m.fallback[run.text[i]], run, 0, len(run.text))
		}
	case m.unknown != none:
		e.addUnknown(m.unknown, run, 0, len(run.text))
	case run.job.err == nil:
		run.job.err = fmt.Errorf("the vocabulary cannot spell %.20q, and has no unk_id", run.text)
	}
}
