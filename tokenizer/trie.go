package tokenizer

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// A trie finds the keys that a text starts with. Its nodes are numbered level by level,
// so that the children of each lie together and a node takes nine bytes. Node 0 is the
// root, which is no node's child.
type trie struct {
	top      [256]int32 // the root's children, by label
	labels   []byte     // the byte that leads to each node
	children []int32    // those of node n are from children[n] up to children[n+1]
	values   []int32    // none where no key ends
}

// newTrie holds each of values under its key. Of two with one key, the larger wins.
// It reorders values.
func newTrie(values []int32, key func(int32) string) *trie {
	slices.SortFunc(values, func(a, b int32) int { return cmp.Or(strings.Compare(key(a), key(b)), int(a-b)) })
	nodes, previous := 1, ""
	for _, value := range values {
		k, shared := key(value), 0
		for shared < min(len(k), len(previous)) && k[shared] == previous[shared] {
			shared++
		}
		nodes, previous = nodes+len(k)-shared, k
	}
	t := &trie{labels: make([]byte, 1, nodes), children: make([]int32, 0, nodes+1), values: make([]int32, 0, nodes)}

	// Each node of a level stands for a range of values, whose keys agree up to depth.
	level, next := [][2]int32{{0, int32(len(values))}}, [][2]int32(nil)
	for depth := 0; len(level) > 0; depth++ {
		for _, node := range level {
			at, end, value := node[0], node[1], int32(none)
			for ; at < end && len(key(values[at])) == depth; at++ {
				value = values[at]
			}
			t.values, t.children = append(t.values, value), append(t.children, int32(len(t.labels)))
			for at < end {
				start, label := at, key(values[at])[depth]
				for at++; at < end && key(values[at])[depth] == label; {
					at++
				}
				if depth == 0 {
					t.top[label] = int32(len(t.labels))
				}
				t.labels, next = append(t.labels, label), append(next, [2]int32{start, at})
			}
		}
		level, next = next, level[:0]
	}
	t.children = append(t.children, int32(len(t.labels)))
	return t
}

// child returns the node that label leads to from node, or 0.
func (t *trie) child(node int32, label byte) int32 {
	if node == 0 {
		return t.top[label]
	}
	first := t.children[node]
	if at := bytes.IndexByte(t.labels[first:t.children[node+1]], label); at >= 0 {
		return first + int32(at)
	}
	return 0
}

// walk returns the node that text leads to from node, or none. From none it leads nowhere.
func (t *trie) walk(node int32, text string) int32 {
	for i := 0; i < len(text) && node != none; i++ {
		if node = t.child(node, text[i]); node == 0 {
			return none
		}
	}
	return node
}

// find returns the value of the key that is all the parts joined, or none.
func (t *trie) find(parts ...string) int32 {
	var node int32
	for _, part := range parts {
		if node = t.walk(node, part); node == none {
			return none
		}
	}
	return t.values[node]
}
