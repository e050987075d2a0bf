package main

import (
	"math"
	"slices"

	"github.com/ebbml/ebb/asmgen/internal/blocks"
)

const (
	// abreast is the number of vectors that hold a word of each row of a panel. Package quant repeats the lanes.
	abreast   = 2
	slotBytes = abreast * vectorBytes
	cacheLine = 64
	eachByte  = 0x01010101
)

func blockProducts(f *file) {
	f.kernel("roundNEON", "dst, src *byte, spans, dstStride int", "", roundSpans)
	for _, format := range blocks.Formats[value]() {
		for _, extension := range []string{"NEON", "SDOT"} {
			f.kernel("multiply"+format.Name+extension, "scratch, weights, x *byte, blocks, rows, stride int, ahead uintptr", "", func(k *kernel) {
				multiplyBlocks(k, format, extension == "SDOT")
			})
		}
	}
	f.kernel("flushNEON", "out, scratch *byte, rows, stride int", "", func(k *kernel) {
		out, sums, stride, zeros := k.param("out"), k.param("scratch"), k.param("stride"), k.zeros(1)
		k.advance(sums, blocks.KeptSlots*slotBytes)
		k.by(k.param("rows"), 1, func() {
			k.store(out, slotBytes, k.load(sums, slotBytes))
			k.put(sums, slotBytes, zeros)
			k.step(out, stride)
		})
	})
}

// A blockMachine is the state of a kernel that multiplies, and implements blocks.Machine.
type blockMachine struct {
	*kernel
	levelBits        int
	hasSDOT          bool
	weights          []gpr // the current block of each row
	scratch, x, rows gpr
}

func multiplyBlocks(k *kernel, f blocks.Format[value], hasSDOT bool) {
	m := &blockMachine{
		kernel: k, levelBits: f.Bits, hasSDOT: hasSDOT, weights: k.spaced(k.param("weights"), k.param("stride"), abreast*lanes),
		scratch: k.param("scratch"), x: k.param("x"), rows: k.param("rows"),
	}
	ahead, step := k.param("ahead"), len(m.weights)*f.Size
	k.by(k.param("blocks"), 1, func() {
		for offset := 0; offset < step; offset += cacheLine {
			k.emit("PRFM %d(%s), PLDL2KEEP", offset, ahead)
		}
		f.Unpack(m)
		k.advance(ahead, step)
		for _, row := range m.weights {
			k.advance(row, f.Size)
		}
	})
}

func (k *kernel) loadAt(base gpr, offset int) value {
	v := k.fresh(1)
	k.emit("FMOVQ %d(%s), F%d", offset, base, v[0])
	return v
}

// Words loads 16 bytes of each row, and transposes those of four rows at a time.
func (m *blockMachine) Words(offset, n int) []value {
	words := make([]value, n)
	for four := range slices.Chunk(m.weights, lanes) {
		var rows value
		for _, row := range four {
			rows = append(rows, m.loadAt(row, offset)...)
		}
		for odd := range min(n, 2) {
			pairs := m.join(weaveWords[odd], rows)
			for i := odd; i < n; i += 2 {
				words[i] = append(words[i], m.join(weaveDoubles[i/2], pairs)...)
			}
		}
	}
	return words
}

func (m *blockMachine) Run(offset int) func(half int) []value {
	return func(half int) []value { return m.Words(offset+16*half, 4) }
}

func (m *blockMachine) Scale() value { return m.Half(m.Words(0, 1)[0]) }

func (m *blockMachine) Keep(slot int, v value) {
	m.emit("FSTPQ (F%d, F%d), %d(%s)", v[0], v[1], slot*slotBytes, m.scratch)
}

func (m *blockMachine) Kept(slot int) value {
	v := m.fresh(abreast)
	m.emit("FLDPQ %d(%s), (F%d, F%d)", slot*slotBytes, m.scratch, v[0], v[1])
	return v
}

func (m *blockMachine) And(v value, mask uint32) value { return m.do(and, v, m.lookUp(mask, 1)) }

func (m *blockMachine) Merge(base, from value, mask uint32) value {
	return m.onto(base, insertIf, from, m.lookUp(mask, 1))
}

func (m *blockMachine) Shift(v value, by int) value {
	switch {
	case by > 0:
		return m.do(shl(uint32(by)), v)
	case by < 0:
		return m.do(ushr(uint32(-by)), v)
	}
	return v
}

func (m *blockMachine) TakesBytes() bool { return false }

func (m *blockMachine) TakesHighNibbles() bool { return false }

func (m *blockMachine) Byte(v value, index int) value { return m.And(m.Shift(v, -8*index), 0xff) }

func (m *blockMachine) SignedByte(v value, index int) value {
	return m.do(sshr(24), m.Shift(v, 24-8*index))
}

func (m *blockMachine) AddFifths(levels []value, bits value, index int) (sums []value) {
	copies := m.do(mulWords, m.Byte(bits, index), m.lookUp(eachByte, 1))
	for j, low := range levels {
		sums = append(sums, m.Merge(low, m.do(cmtst, copies, m.lookUp(0x08040201<<(4*j), 1)), 16*eachByte))
	}
	return sums
}

func (m *blockMachine) Float(v value) value  { return m.do(scvtf, v) }
func (m *blockMachine) Half(v value) value   { return m.widen(fromFloat16, m.join(lowHalves, v)) }
func (m *blockMachine) Mul(a, b value) value { return m.mul(a, b) }

func (m *blockMachine) Times(v value, factor float32) value {
	return m.mul(v, m.lookUp(math.Float32bits(factor), 1))
}

// Multiply holds the span in registers, and runs through the rows. Their sums stay in memory.
func (m *blockMachine) Multiply(s blocks.Span[value]) {
	const scaleLane, termsLane = 1, 2 // in the last 16 bytes of a Span
	m.scope(func() {
		sums := m.fetch(m.scratch)
		m.advance(sums, blocks.KeptSlots*slotBytes)
		m.repeat(m.fetch(m.rows), func() {
			numbers, words := m.loadAt(m.x, blocks.SpanSize-vectorBytes), len(s.Levels)/len(s.Scales)
			var total value
			for part, scale := range s.Scales {
				dots := m.dots(m.do(spreadLane(termsLane+part), numbers), s.Levels[part*words:][:words], part*words)
				dots = m.sub(dots, m.lookUp(math.Float32bits(blocks.DotBias), 1))
				if part == 0 {
					total = m.mul(dots, scale)
				} else {
					m.into(total, fmla, dots, scale)
				}
			}
			sum := m.into(m.load(sums, slotBytes), byLane(fmlaByFirst, scaleLane), total, numbers)
			for _, minimum := range s.Minimums {
				m.into(sum, byLane(fmlaByFirst, termsLane+1), minimum, numbers)
			}
			m.put(sums, slotBytes, sum)
			m.advance(m.x, blocks.SpanSize)
		})
	})
}

// dots adds to start the products of some words of levels and those of the next span of x, from first on.
func (m *blockMachine) dots(start value, levels []value, first int) (dots value) {
	x := make([]value, len(levels)/lanes)
	for i := range x {
		x[i] = m.loadAt(m.x, 4*first+i*vectorBytes)
	}
	if m.hasSDOT {
		dots = m.copies(start, abreast)
		for j, word := range levels {
			m.into(dots, byLane(sdotByFirst, j%lanes), word, x[j/lanes])
		}
		return dots
	}
	// Each byte has a sum of 16 bits, to which products are added for as long as they fit.
	fit := math.MaxInt16 / (math.MaxInt8 * min(1<<m.levelBits-1, 128))
	for i := range abreast {
		var short, long [2]value
		for j, word := range levels {
			factors := m.do(spreadLane(j%lanes), x[j/lanes])
			for half := range 2 {
				if j%fit == 0 {
					short[half] = m.do(mulBytes[half], word[i:i+1], factors)
				} else {
					m.into(short[half], mulAddBytes[half], word[i:i+1], factors)
				}
				switch {
				case j%fit < fit-1 && j < len(levels)-1:
				case long[half] == nil:
					long[half] = m.do(addShortPairs, short[half])
				default:
					m.into(long[half], accumulateShortPairs, short[half])
				}
			}
		}
		dots = append(dots, m.do(addWords, m.do(addWordPairs, long[0], long[1]), start)...)
	}
	return dots
}

// roundSpans compares magnitudes as integers, which puts NaN above all.
func roundSpans(k *kernel) {
	dst, src, stride := k.param("dst"), k.param("src"), k.param("dstStride")
	k.by(k.param("spans"), 1, func() {
		v, most := k.take(src, 8*vectorBytes), k.constant(math.MaxInt8)
		peak := k.do(spread, k.do(umaxv, k.do(umax, k.fold(umax, k.abs(v)), k.constant(blocks.LeastPeak))))
		k.emit("FMOVS F%d, %d(%s)", k.div(peak, most)[0], blocks.SpanScale, dst)
		levels := k.do(fcvtns, k.mul(v, k.div(most, peak)))
		sums := k.join(addWordPairs, k.join(addWordPairs, k.join(addWords, k.join(addWords, levels))))
		k.emit("FMOVD F%d, %d(%s)", sums[0], blocks.SpanTerms, dst)
		k.store(dst, 2*vectorBytes, k.join(evenBytes, k.join(lowHalves, levels)))
		k.step(dst, stride)
	})
}
