package cpu

import (
	"math/bits"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// A permutation lists its positions in the order of a random key for each. The keys are those that
// Uniform turns into float64, and they are spread evenly. So a radix sort on a few more bits than
// a position has leaves almost nothing for the insertion sort that follows.
//
// An entry is one word, with the top of the key above the position.
type permutation struct {
	key                     op.RandomKey
	positionBits, digitBits int
}

const (
	maxDigitBits = 11
	// spareKeyBits leaves 1/16 of the entries, at most, tied after the radix sort.
	spareKeyBits = 4
)

type digitCounts [1 << maxDigitBits]int

func runPermutation(j *job) error {
	n := j.Out[0].Len()
	p := permutation{key: j.Args.Uniform().Key, positionBits: bits.Len(uint(n - 1))}
	sorted := min(p.positionBits+spareKeyBits, 64-p.positionBits, 53)
	passes := ceilDiv(sorted, maxDigitBits)
	p.digitBits = sorted / passes
	memory, err := j.borrow(1, int(unsafe.Sizeof(digitCounts{}))*passes+8*(min(n, maxBytes/16)+3))
	if err != nil {
		return err
	}
	counts := slice[digitCounts](unsafe.Pointer(&memory[0]), passes)
	clear(counts)
	out, spare := slice[uint64](j.Out[0].Data, n), slice[uint64](unsafe.Pointer(&memory[len(counts)*int(unsafe.Sizeof(counts[0]))]), n)
	shift := func(pass int) int { return 64 - (passes-pass)*p.digitBits }

	j.lines.len = n
	entries, other := spare, out
	err = j.inPieces(func(from, to int) {
		for ; from < to; from += blockLen {
			// The last group of words may reach 3 past the end, for which spare has room.
			part := randomWords(p.key, unsafe.Pointer(&spare[from]), from, min(blockLen, to-from))
			p.addPositions(part, from)
			for pass := range counts {
				p.count(&counts[pass], part, shift(pass))
			}
		}
	})
	for pass := 0; pass < passes && err == nil; pass++ {
		next := 0
		for digit, count := range counts[pass][:1<<p.digitBits] {
			counts[pass][digit], next = next, next+count
		}
		err = j.inPieces(func(from, to int) { p.distribute(other, &counts[pass], entries[from:to], shift(pass)) })
		entries, other = other, entries
	}
	if err == nil {
		err = j.inPieces(func(from, to int) { p.settle(entries[:to], max(from, 1)) })
	}
	if err != nil {
		return err
	}
	return j.inPieces(func(from, to int) {
		vec.IntegersScalar(vec.And, slice[int64](j.Out[0].Data, n)[from:to], slice[int64](unsafe.Pointer(&entries[from]), to-from), int64(p.positionMask()))
	})
}

func (p *permutation) positionMask() uint64 { return 1<<p.positionBits - 1 }

func (p *permutation) addPositions(words []uint64, first int) {
	keep := ^(p.positionMask() | (1<<11 - 1))
	for i, word := range words {
		words[i] = word&keep | uint64(first+i)
	}
}

//go:noinline
func (p *permutation) count(counts *digitCounts, entries []uint64, shift int) {
	mask := uint64(1<<p.digitBits-1) % uint64(len(counts))
	for _, e := range entries {
		counts[e>>(shift&63)&mask]++
	}
}

//go:noinline
func (p *permutation) distribute(dst []uint64, slots *digitCounts, entries []uint64, shift int) {
	mask := uint64(1<<p.digitBits-1) % uint64(len(slots))
	for _, e := range entries {
		slot := &slots[e>>(shift&63)&mask]
		dst[*slot] = e
		*slot++
	}
}

// settle moves each of the entries from first on back to its place.
func (p *permutation) settle(entries []uint64, first int) {
	mask := p.positionMask()
	for i := first; i < len(entries); i++ {
		if e := entries[i]; e&^mask <= entries[i-1] {
			at := i
			for ; at > 0 && p.before(e, entries[at-1]); at-- {
				entries[at] = entries[at-1]
			}
			entries[at] = e
		}
	}
}

// before draws the keys again if what the entries hold of them is the same.
func (p *permutation) before(a, b uint64) bool {
	if a^b > p.positionMask() {
		return a < b
	}
	keyA, keyB := p.keyAt(a&p.positionMask()), p.keyAt(b&p.positionMask())
	return keyA < keyB || keyA == keyB && a < b
}

func (p *permutation) keyAt(position uint64) uint64 {
	var group [4]uint64
	group[0], group[1], group[2], group[3] = vec.Philox(position/4, 0, p.key.Seed, p.key.Stream)
	return group[position%4] >> 11
}
