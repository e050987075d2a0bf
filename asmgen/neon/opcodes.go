package main

import (
	"fmt"
	"strings"
)

// An opcode is a vector instruction, which Go's assembler mostly lacks. Its text is in
// Arm's syntax, with a verb for each register. They go to bits 0, 5 and 16, in order.
type opcode struct {
	text string
	bits uint32
}

func twoOf(name, to, from string, bits uint32) opcode {
	return opcode{name + " v%d." + to + ", v%d." + from, bits}
}

func threeOf(name, lanes string, bits uint32) opcode {
	return opcode{twoOf(name, lanes, lanes, 0).text + ", v%d." + lanes, bits}
}

var (
	fadd  = threeOf("fadd", "4s", 0x4e20d400)
	fsub  = threeOf("fsub", "4s", 0x4ea0d400)
	fmul  = threeOf("fmul", "4s", 0x6e20dc00)
	fdiv  = threeOf("fdiv", "4s", 0x6e20fc00)
	fmax  = threeOf("fmax", "4s", 0x4e20f400)
	fmin  = threeOf("fmin", "4s", 0x4ea0f400)
	fmla  = threeOf("fmla", "4s", 0x4e20cc00)
	faddp = threeOf("faddp", "4s", 0x6e20d400)
	fcmeq = threeOf("fcmeq", "4s", 0x4e20e400)
	fcmge = threeOf("fcmge", "4s", 0x6e20e400)
	fcmgt = threeOf("fcmgt", "4s", 0x6ea0e400)

	faddDouble  = threeOf("fadd", "2d", 0x4e60d400)
	fsubDouble  = threeOf("fsub", "2d", 0x4ee0d400)
	fmlaDouble  = threeOf("fmla", "2d", 0x4e60cc00)
	faddpDouble = threeOf("faddp", "2d", 0x6e60d400)

	fmlaByFirst       = opcode{"fmla v%d.4s, v%d.4s, v%d.s[0]", 0x4f801000}
	fmlaByFirstDouble = opcode{"fmla v%d.2d, v%d.2d, v%d.d[0]", 0x4fc01000}

	and      = threeOf("and", "16b", 0x4e201c00)
	andNot   = threeOf("bic", "16b", 0x4e601c00)
	or       = threeOf("orr", "16b", 0x4ea01c00)
	orNot    = threeOf("orn", "16b", 0x4ee01c00)
	xor      = threeOf("eor", "16b", 0x6e201c00)
	bsl      = threeOf("bsl", "16b", 0x6e601c00)
	insertIf = threeOf("bit", "16b", 0x6ea01c00)
	cmtst    = threeOf("cmtst", "16b", 0x4e208c00)
	addWords = threeOf("add", "4s", 0x4ea08400)
	subWords = threeOf("sub", "4s", 0x6ea08400)
	mulWords = threeOf("mul", "4s", 0x4ea09c00)
	umax     = threeOf("umax", "4s", 0x6ea06400)

	addWordPairs         = threeOf("addp", "4s", 0x4ea0bc00)
	addShortPairs        = twoOf("saddlp", "4s", "8h", 0x4e602800)
	accumulateShortPairs = twoOf("sadalp", "4s", "8h", 0x4e606800)
	// sdotByFirst needs the dot product extension.
	sdotByFirst = opcode{"sdot v%d.4s, v%d.16b, v%d.4b[0]", 0x4f80e000}

	evenBytes  = threeOf("uzp1", "16b", 0x4e001800)
	lowHalves  = threeOf("uzp1", "8h", 0x4e401800)
	highHalves = threeOf("uzp2", "8h", 0x4e405800)

	fabs   = twoOf("fabs", "4s", "4s", 0x4ea0f800)
	fneg   = twoOf("fneg", "4s", "4s", 0x6ea0f800)
	fsqrt  = twoOf("fsqrt", "4s", "4s", 0x6ea1f800)
	frintn = twoOf("frintn", "4s", "4s", 0x4e218800)
	frintm = twoOf("frintm", "4s", "4s", 0x4e219800)
	frintp = twoOf("frintp", "4s", "4s", 0x4ea18800)
	frintz = twoOf("frintz", "4s", "4s", 0x4ea19800)
	fcvtzs = twoOf("fcvtzs", "4s", "4s", 0x4ea1b800)
	fcvtns = twoOf("fcvtns", "4s", "4s", 0x4e21a800)
	scvtf  = twoOf("scvtf", "4s", "4s", 0x4e21d800)

	lowBytes    = twoOf("xtn", "8b", "8h", 0x0e212800)
	extendBytes = twoOf("sxtl", "8h", "8b", 0x0f08a400)

	fmaxv = opcode{"fmaxv s%d, v%d.4s", 0x6e30f800}
	fminv = opcode{"fminv s%d, v%d.4s", 0x6eb0f800}
	umaxv = opcode{"umaxv s%d, v%d.4s", 0x6eb0a800}

	spread       = twoOf("dup", "4s", "s[0]", 0x4e040400)
	spreadDouble = twoOf("dup", "2d", "d[0]", 0x4e080400)
	clearAll     = opcode{"movi v%d.2d, #0", 0x6f00e400}
)

// Of these pairs, the first reads or writes the low half of the vector of narrow
// elements, and the second the high half.
var (
	fromFloat16  = [2]opcode{twoOf("fcvtl", "4s", "4h", 0x0e217800), twoOf("fcvtl2", "4s", "8h", 0x4e217800)}
	fromBFloat16 = [2]opcode{twoOf("shll", "4s", "4h, #16", 0x2e613800), twoOf("shll2", "4s", "8h, #16", 0x6e613800)}
	fromInt16    = [2]opcode{twoOf("sxtl", "4s", "4h", 0x0f10a400), twoOf("sxtl2", "4s", "8h", 0x4f10a400)}
	toFloat64    = [2]opcode{twoOf("fcvtl", "2d", "2s", 0x0e617800), twoOf("fcvtl2", "2d", "4s", 0x4e617800)}
	toFloat16    = [2]opcode{twoOf("fcvtn", "4h", "4s", 0x0e216800), twoOf("fcvtn2", "8h", "4s", 0x4e216800)}
	fromFloat64  = [2]opcode{twoOf("fcvtn", "2s", "2d", 0x0e616800), twoOf("fcvtn2", "4s", "2d", 0x4e616800)}
	mulBytes     = [2]opcode{{"smull v%d.8h, v%d.8b, v%d.8b", 0x0e20c000}, {"smull2 v%d.8h, v%d.16b, v%d.16b", 0x4e20c000}}
	mulAddBytes  = [2]opcode{{"smlal v%d.8h, v%d.8b, v%d.8b", 0x0e208000}, {"smlal2 v%d.8h, v%d.16b, v%d.16b", 0x4e208000}}
)

// These interleave the even lanes of two vectors, and the odd ones.
var (
	weaveWords   = [2]opcode{threeOf("trn1", "4s", 0x4e802800), threeOf("trn2", "4s", 0x4e806800)}
	weaveDoubles = [2]opcode{threeOf("trn1", "2d", 0x4ec02800), threeOf("trn2", "2d", 0x4ec06800)}
)

// These interleave the low halves of two vectors and the high ones, and undo that.
var (
	zipWords   = [2]opcode{threeOf("zip1", "4s", 0x4e803800), threeOf("zip2", "4s", 0x4e807800)}
	unzipWords = [2]opcode{threeOf("uzp1", "4s", 0x4e801800), threeOf("uzp2", "4s", 0x4e805800)}
)

// atLane returns the text of o, which names lane 0 of a vector, for another lane.
func (o opcode) atLane(lane int) string {
	return strings.Replace(o.text, "[0]", fmt.Sprintf("[%d]", lane), 1)
}

// byLane turns a product by the first word of a vector into one by any word.
func byLane(o opcode, lane int) opcode {
	return opcode{o.atLane(lane), o.bits | uint32(lane%2<<21|lane/2<<11)}
}

func spreadLane(lane int) opcode { return opcode{spread.atLane(lane), spread.bits | uint32(lane<<19)} }

func shift(name string, by, bits uint32) opcode {
	return twoOf(name, "4s", fmt.Sprint("4s, #", by), bits)
}

func shl(by uint32) opcode  { return shift("shl", by, 0x4f005400|(32+by)<<16) }
func ushr(by uint32) opcode { return shift("ushr", by, 0x6f000400|(64-by)<<16) }
func sshr(by uint32) opcode { return shift("sshr", by, 0x4f000400|(64-by)<<16) }

// assemble returns a line of Go assembly.
func (o opcode) assemble(registers ...any) string {
	word := o.bits
	for i, r := range registers {
		word |= uint32(r.(int)) << [...]int{0, 5, 16}[i]
	}
	return fmt.Sprintf("WORD $0x%08x // %s", word, fmt.Sprintf(o.text, registers...))
}
