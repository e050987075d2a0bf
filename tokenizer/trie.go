package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/binary"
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

// newTrie holds the key of each value below count. Of two values with one key, the larger
// wins, and an empty key is left out.
func newTrie(count int, key func(value int32) string) *trie {
	sorted := sortKeys(count, key)
	// Each key needs a node at each depth past what it shares with the one before.
	// next first counts the nodes of each depth, and then numbers them.
	next, previous := []int32{1, 0}, ""
	for i := range sorted {
		k := key(sorted[i].value)
		var shared int32
		for int(shared) < min(len(k), len(previous)) && k[shared] == previous[shared] {
			shared++
		}
		next = append(next, make([]int32, max(0, len(k)+2-len(next)))...)
		for depth := int(shared); depth < len(k); depth++ {
			next[depth+1]++
		}
		sorted[i].shared, previous = shared, k
	}
	var nodes int32
	for depth, size := range next {
		next[depth], nodes = nodes, nodes+size
	}

	t := &trie{labels: make([]byte, nodes), children: make([]int32, nodes+1), values: slices.Repeat([]int32{none}, int(nodes))}
	t.children[0], t.children[nodes] = 1, nodes
	for _, s := range sorted {
		k := key(s.value)
		for depth := int(s.shared) + 1; depth <= len(k); depth++ {
			t.labels[next[depth]], t.children[next[depth]] = k[depth-1], next[depth+1]
			next[depth]++
		}
		t.top[k[0]], t.values[next[len(k)]-1] = next[1]-1, s.value
	}
	return t
}

type sortedKey struct {
	head          uint64 // the first bytes, which settle most comparisons without a look at the key
	value, shared int32
}

func sortKeys(count int, key func(int32) string) []sortedKey {
	sorted := make([]sortedKey, 0, count)
	for value := range int32(count) {
		if head := [8]byte{}; copy(head[:], key(value)) > 0 {
			sorted = append(sorted, sortedKey{head: binary.BigEndian.Uint64(head[:]), value: value})
		}
	}
	slices.SortFunc(sorted, func(a, b sortedKey) int {
		if a.head != b.head {
			return cmp.Compare(a.head, b.head)
		}
		return cmp.Or(strings.Compare(key(a.value), key(b.value)), int(a.value-b.value))
	})
	return sorted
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
