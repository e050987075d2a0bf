package tokenizer

import (
	"slices"
	"unicode/utf8"
)

// A merger encodes one word at a time, in O(n log n), reusing its buffers.
type merger struct {
	*bpe
	symbols []symbol
	queue   minHeap // of pack(rank, position of the left symbol)
	banned  idSet
}

// A symbol is a token in a doubly linked list.
type symbol struct {
	id, size, prev, next int32
	merge                merge // what it would make with the next, or noMerge
}

var noMerge = merge{none, none}

func (m *bpe) wordEncoder() func(*encoder, piece, idSet) { return (&merger{bpe: m}).encode }

func (m *merger) encode(e *encoder, word piece, banned idSet) {
	raw := m.byteIDs != nil
	// Offsets after a missing byte depend on how the bytes are spelled.
	if raw && (!m.everyByte || banned != nil) && !m.byteIDs.spell(word.text, banned) {
		word, raw = spellBytes(word), false
	}
	if m.ignoreMerges {
		if id := m.wholeWord(word.text, raw); banned.allows(id) {
			e.add(id, word, 0, len(word.text))
			return
		}
	}
	m.symbols, m.banned = slices.Grow(m.symbols[:0], len(word.text)), banned
	if raw {
		for i := range len(word.text) {
			m.push(m.byteIDs[word.text[i]], 1)
		}
	} else {
		m.start(word.text)
	}
	if len(m.symbols) == 0 {
		return
	}
	m.symbols[len(m.symbols)-1].next = none

	m.queue = slices.Grow(m.queue, len(m.symbols))
	for at := range int32(len(m.symbols)) {
		m.offer(at)
	}
	for len(m.queue) > 0 {
		best := m.queue.pop()
		at, rank := int32(best), int32(best>>32)
		// An earlier merge may have changed the pair since it was offered.
		if next := m.symbols[at].merge; next.rank == rank {
			m.merge(at, next.id)
		}
	}
	start := 0
	for at := int32(0); at != none; at = m.symbols[at].next {
		end := start + int(m.symbols[at].size)
		e.add(m.symbols[at].id, word, start, end)
		start = end
	}
}

func (m *merger) push(id int32, size int) {
	at := int32(len(m.symbols))
	m.symbols = append(m.symbols, symbol{id, int32(size), at - 1, at + 1, noMerge})
}

// start makes a symbol of each character. As in Hugging Face's library, one that the
// vocabulary lacks becomes its bytes, or else unk_token, or else is left out; and an
// unk_token waits for the next known character, so bytes can overtake it.
func (m *merger) start(word string) {
	waiting := 0
	flush := func() {
		if waiting > 0 {
			m.push(m.unknown, waiting)
		}
		waiting = 0
	}
	for i, r := range word {
		end, prefix, suffix := i+utf8.RuneLen(r), m.prefix, ""
		if i == 0 {
			prefix = ""
		}
		if end == len(word) {
			suffix = m.suffix
		}
		switch id := m.index.find(prefix, word[i:end], suffix); {
		case m.banned.allows(id):
			flush()
			m.push(id, end-i)
		case m.fallback.spell(word[i:end], m.banned):
			for at := i; at < end; at++ {
				m.push(m.fallback[word[at]], 1)
			}
		case m.unknown != none:
			if !m.fuseUnknown {
				flush()
			}
			waiting += end - i
		}
	}
	flush()
}

// offer queues the pair that starts at a position, if it has a rank.
func (m *merger) offer(at int32) {
	left := &m.symbols[at]
	if left.merge = noMerge; left.next == none {
		return
	}
	if next, ok := m.merges[pack(left.id, m.symbols[left.next].id)]; ok && m.banned.allows(next.id) {
		left.merge = next
		m.queue.push(pack(next.rank, at))
	}
}

func (m *merger) merge(at, id int32) {
	left := &m.symbols[at]
	right := &m.symbols[left.next]
	left.id, left.size, left.next, right.merge = id, left.size+right.size, right.next, noMerge
	if left.next != none {
		m.symbols[left.next].prev = at
	}
	if left.prev != none {
		m.offer(left.prev)
	}
	m.offer(at)
}

// minHeap is a binary heap. container/heap would allocate for each element.
type minHeap []uint64

func (h *minHeap) push(v uint64) {
	s := append(*h, v)
	i := len(s) - 1
	for ; i > 0 && s[(i-1)/2] > v; i = (i - 1) / 2 {
		s[i] = s[(i-1)/2]
	}
	s[i], *h = v, s
}

func (h *minHeap) pop() uint64 {
	s := *h
	n := len(s) - 1
	top, last, i := s[0], s[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && s[child+1] < s[child] {
			child++
		}
		if last <= s[child] {
			break
		}
		s[i], i = s[child], child
	}
	s[i], *h = last, s[:n]
	return top
}
