package tokenizer

import (
	"cmp"
	"slices"
)

// rankByScores gives the model SentencePiece's merges, for a vocabulary that has scores in place of
// a list of them, as a GGUF file's does. Any two tokens that spell a third merge into it. The
// best score goes first, and equal scores share a rank, so that they go from left to right.
func (m *bpe) rankByScores(v *vocabulary, scores []float64) error {
	if err := v.checkLengths(); err != nil {
		return err
	}
	better := func(a, b float64) int { return cmp.Compare(b, a) }
	order := slices.SortedFunc(slices.Values(scores), better)
	for id, score := range scores {
		token, _ := v.own(id)
		rank, _ := slices.BinarySearchFunc(order, score, better)
		var node int32
		for cut := 1; cut < len(token); cut++ {
			node = v.index.child(node, token[cut-1])
			if left := v.index.values[node]; left != none {
				if right := v.index.find(token[cut:]); right != none {
					m.merges[pack(left, right)] = merge{int32(rank), int32(id)}
				}
			}
		}
	}
	return nil
}
