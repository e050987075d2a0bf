// Package blocks says how to unpack GGUF's block formats, once for every instruction set.
// Package quant of ebb describes their bytes, and the kernels that are built from this.
//
// Each 32-bit lane of a vector works for one row of the weights.
package blocks

// These repeat package quant: the layout of a Span, and the room for kept vectors.
const (
	SpanScale = 32
	SpanTerms = 36
	SpanSize  = 44
	KeptSlots = 30
	// DotBias is the float at whose bits each dot product starts.
	DotBias = 3 << 22
	// LeastPeak is the least peak that a span is scaled by.
	LeastPeak = 0x1p-100
)

// A Machine writes instructions on vectors of type V. None changes its operands.
type Machine[V any] interface {
	// Words returns the first n of the 4 words that lie at an offset in the block.
	Words(offset, n int) []V
	// Run returns a function that gives each half of the 8 words at an offset.
	Run(offset int) func(half int) []V
	// Scale converts the Float16 at the start of the block.
	Scale() V
	// Keep stores v in a slot, so that it takes no register until Kept loads it.
	Keep(slot int, v V)
	Kept(slot int) V

	And(v V, mask uint32) V
	// Merge returns base | from&mask, for a base that has no bit of mask.
	Merge(base, from V, mask uint32) V
	// Shift moves the bits of each word left, or right if by is negative.
	Shift(v V, by int) V
	// Byte returns one byte of each word, and SignedByte extends its sign.
	Byte(v V, index int) V
	SignedByte(v V, index int) V
	// AddFifths adds 16 to each of the 8 levels of two vectors whose bit is set in one byte of bits.
	AddFifths(levels []V, bits V, index int) []V

	// Float converts integers, and Half converts the Float16 in the low bits of each word.
	Float(v V) V
	Half(v V) V
	Mul(a, b V) V
	Times(v V, factor float32) V

	// TakesBytes reports whether the levels of any format may be as great as 255.
	TakesBytes() bool
	// TakesHighNibbles reports whether a Span may set HighNibbles.
	TakesHighNibbles() bool
	// Multiply adds the product of s and the next span of each row of activations to that row's sums.
	Multiply(s Span[V])
}

// A Span is 32 weights of each row.
type Span[V any] struct {
	Levels   []V // 4 in each word
	Scales   []V // for the whole span, or for each half
	Minimums []V // one or none
	// HighNibbles says that the last four words of Levels are 16 times too great.
	HighNibbles bool
}

// A Format is a layout of blocks.
type Format[V any] struct {
	Name string
	Size int // of a block, in bytes
	Bits int // in a level. Levels of 8 bits are signed.
	// Unpack multiplies by each span of one block.
	Unpack func(m Machine[V])
}

// Formats lists the layouts.
func Formats[V any]() []Format[V] {
	return []Format[V]{
		{"Q8_0", 34, 8, q8_0[V]},
		{"Q4_0", 18, 4, q4_0[V]},
		{"Q5_0", 22, 5, q5_0[V]},
		{"Q4_K", 144, 4, func(m Machine[V]) { withMinimums(m, 16, false) }},
		{"Q5_K", 176, 5, func(m Machine[V]) { withMinimums(m, 48, true) }},
		{"Q6_K", 210, 6, q6K[V]},
	}
}

const (
	eachByte  = 0x01010101
	lowNibble = 0x0f * eachByte
)

// The slots of kept vectors. The first two are runs of 8.
const (
	nibbleSlots   = 0
	topSlots      = 8
	scaleSlots    = 16
	unitSlots     = 20
	sixteenthSlot = 22
)

func q8_0[V any](m Machine[V]) {
	scale, run := m.Scale(), m.Run(2)
	m.Multiply(Span[V]{Levels: append(run(0), run(1)...), Scales: []V{scale}})
}

func nibble[V any](m Machine[V], v V, high int) V { return m.And(m.Shift(v, -4*high), lowNibble) }

func nibbles[V any](m Machine[V], offset int, inPlace bool) []V {
	levels := make([]V, 8)
	for i, word := range m.Words(offset, 4) {
		if levels[i] = nibble(m, word, 0); inPlace {
			levels[4+i] = m.And(word, lowNibble<<4)
		} else {
			levels[4+i] = nibble(m, word, 1)
		}
	}
	return levels
}

func q4_0[V any](m Machine[V]) {
	span := Span[V]{Scales: []V{m.Scale()}, HighNibbles: m.TakesHighNibbles()}
	span.Levels = nibbles(m, 2, span.HighNibbles)
	m.Multiply(span)
}

func q5_0[V any](m Machine[V]) {
	header := m.Words(0, 2)
	span, low := Span[V]{Scales: []V{m.Half(header[0])}}, nibbles(m, 6, false)
	for i := range 4 {
		span.Levels = append(span.Levels, m.AddFifths(low[2*i:2*i+2], header[(2+i)/4], (2+i)%4)...)
	}
	m.Multiply(span)
}

// keep stores the 8 words at an offset in a run of slots.
func keep[V any](m Machine[V], slots, offset int) {
	run := m.Run(offset)
	for half := range 2 {
		for i, word := range run(half) {
			m.Keep(slots+4*half+i, word)
		}
	}
}

// withMinimums unpacks Q4_K and Q5_K.
func withMinimums[V any](m Machine[V], nibblesAt int, hasFifths bool) {
	header := m.Words(0, 4)
	for which := range 2 { // scales, then minimums, with a byte for each
		m.Keep(unitSlots+which, m.Half(m.Shift(header[0], -16*which)))
		packed := header[1+which]
		m.Keep(scaleSlots+2*which, m.And(packed, 0x3f*eachByte))
		m.Keep(scaleSlots+2*which+1, m.Merge(nibble(m, header[3], which), m.Shift(packed, -2), 0x30*eachByte))
	}
	// A high nibble that stays in place is 16 times its level, which the scale makes up for exactly.
	inPlace := m.TakesBytes() && !hasFifths
	if hasFifths {
		keep(m, topSlots, 16)
	} else if inPlace {
		m.Keep(sixteenthSlot, m.Times(m.Kept(unitSlots), 1.0/16))
	}
	for g := range 8 {
		if g%2 == 0 {
			keep(m, nibbleSlots, nibblesAt+16*g)
		}
		number := func(which, unit int) []V {
			return []V{m.Mul(m.Float(m.Byte(m.Kept(scaleSlots+2*which+g/4), g%4)), m.Kept(unit))}
		}
		unit, take := unitSlots, func(v V) V { return nibble(m, v, g%2) }
		if inPlace && g%2 == 1 {
			unit, take = sixteenthSlot, func(v V) V { return m.And(v, lowNibble<<4) }
		}
		span := Span[V]{Scales: number(0, unit), Minimums: number(1, unitSlots+1)}
		for i := range 8 {
			levels := take(m.Kept(nibbleSlots + i))
			if hasFifths {
				levels = m.Merge(levels, m.Shift(m.Kept(topSlots+i), 4-g), 0x10*eachByte)
			}
			span.Levels = append(span.Levels, levels)
		}
		m.Multiply(span)
	}
}

func q6K[V any](m Machine[V]) {
	// The unit is the last of the block, and nothing beyond it may be read.
	m.Keep(unitSlots, m.Half(m.Shift(m.Words(194, 4)[3], -16)))
	for i, word := range m.Words(192, 4) {
		m.Keep(scaleSlots+i, word)
	}
	// In each half of the block, a run of nibbles makes spans 0 and 2, and another makes 1 and 3.
	// All four share a run of top bits. The later spans are kept until their turn.
	later := [2]int{nibbleSlots, KeptSlots - 8}
	for g := range 8 {
		var span Span[V]
		for half := range 2 {
			span.Scales = append(span.Scales, m.Mul(m.Float(m.SignedByte(m.Kept(scaleSlots+g/2), 2*(g%2)+half)), m.Kept(unitSlots)))
		}
		var topRun, nibbleRun func(int) []V
		if g%4 == 0 {
			topRun = m.Run(128 + 8*g)
		}
		if g%4 < 2 {
			nibbleRun = m.Run(64*(g/4) + 32*(g%4))
		}
		for i := 0; i < 8 && g%4 < 2; i += 4 {
			var tops []V
			if g%4 == 0 {
				tops = topRun(i / 4)
			}
			for j, word := range nibbleRun(i / 4) {
				if g%4 == 0 {
					m.Keep(topSlots+i+j, tops[j])
				} else {
					tops = append(tops, m.Kept(topSlots+i+j))
				}
				levels := func(high int) V {
					return m.Merge(nibble(m, word, high), m.Shift(tops[j], 4-2*(g%4)-4*high), 0x30*eachByte)
				}
				m.Keep(later[g%2]+i+j, levels(1))
				span.Levels = append(span.Levels, levels(0))
			}
		}
		for i := len(span.Levels); i < 8; i++ {
			span.Levels = append(span.Levels, m.Kept(later[g%2]+i))
		}
		m.Multiply(span)
	}
}
