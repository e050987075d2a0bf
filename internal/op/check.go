package op

import (
	"encoding/binary"
	"math"
)

// ErrZeroDivisor is the failure of NonZeroInt.
var ErrZeroDivisor = Errorf(ErrIndex, "integer division by zero")

// BadIndex returns the failure of InRange.
func BadIndex(index int64, axis, size int) error {
	return Errorf(ErrIndex, "index %d on axis %d, whose size is %d", index, axis, size)
}

// CheckPeak returns the failure of PeakLogit for a row with this greatest logit, or nil.
func CheckPeak(row int, peak float64) error {
	switch {
	case math.IsNaN(peak):
		return Errorf(ErrIndex, "row %d of the logits holds NaN", row)
	case math.IsInf(peak, 1):
		return Errorf(ErrIndex, "row %d of the logits holds +Inf", row)
	case math.IsInf(peak, -1):
		return Errorf(ErrIndex, "row %d of the logits is all -Inf, so no class can be drawn", row)
	}
	return nil
}

// BoundOf returns a number above all the dense indices in memory, or 0 if one is negative or huge.
func BoundOf(d DType, memory []byte) int {
	var most uint64
	for ; d == Int64 && len(memory) >= 8; memory = memory[8:] {
		most = max(most, binary.NativeEndian.Uint64(memory))
	}
	for ; d == Int32 && len(memory) >= 4; memory = memory[4:] {
		most = max(most, uint64(binary.NativeEndian.Uint32(memory)))
	}
	if !Indices.Has(d) || most >= math.MaxInt32 {
		return 0
	}
	return int(most) + 1
}

// arangeBound, randomBound and clampBound are the PositionBound of Arange, RandInt and Clamp.
func arangeBound(c *Call) int {
	a := c.Args.Arange()
	return boundOfRange(c, a.Start, a.Start+float64(c.Out[0].Len()-1)*a.Step)
}

func randomBound(c *Call) int {
	return boundOfRange(c, c.Args.Uniform().Low, math.Ceil(c.Args.Uniform().High)-1)
}

func clampBound(c *Call) int { return boundOfRange(c, c.Args.Clamp().Low, c.Args.Clamp().High) }

func boundOfRange(c *Call, a, b float64) int {
	if !Indices.Has(c.Out[0].DType) || !(min(a, b) >= 0 && max(a, b) < math.MaxInt32) {
		return 0
	}
	return int(math.Ceil(max(a, b))) + 1
}

// IndexLimit returns the size of the axis that the indices of c refer to, or 0 if it takes none.
func IndexLimit(c *Call) int {
	if specs[c.Op].Check != InRange {
		return 0
	}
	return c.In[0].Shape[c.Args.Axis()]
}

// CheckValues tests the Check of c's operation on In[1], an integer array whose
// first element starts memory.
func CheckValues(c *Call, memory []byte) error {
	values := c.In[1]
	values.DropRepeats()
	size, inRange, limit := values.DType.Size(), specs[c.Op].Check == InRange, IndexLimit(c)
	if values.IsDense() && size >= 4 && allPass(memory[:values.Len()*size], size, inRange, limit) {
		return nil
	}
	var buf [512]byte
	for from, total := 0, values.Len(); from < total; from += len(buf) / size {
		chunk := buf[:min(len(buf), (total-from)*size)]
		values.Gather(chunk, memory, from)
		for ; len(chunk) > 0; chunk = chunk[size:] {
			v := int64(chunk[0])
			switch size {
			case 4:
				v = int64(int32(binary.NativeEndian.Uint32(chunk)))
			case 8:
				v = int64(binary.NativeEndian.Uint64(chunk))
			}
			if !inRange && v == 0 {
				return ErrZeroDivisor
			}
			if inRange && (v < 0 || v >= int64(limit)) {
				return BadIndex(v, c.Args.Axis(), limit)
			}
		}
	}
	return nil
}

// allPass is a quick form of CheckValues for dense integers of 4 or 8 bytes. It finds no culprit.
func allPass(memory []byte, size int, inRange bool, limit int) bool {
	// Each check passes one range of unsigned numbers, which starts at 1 for divisors.
	start, count := uint64(1), uint64(math.MaxUint64)
	if inRange {
		start, count = 0, min(uint64(limit), 1<<(8*size-1))
	}
	passes := func(v uint64) bool { return v-start < count }
	for ; size == 8 && len(memory) >= 32; memory = memory[32:] {
		if !passes(binary.NativeEndian.Uint64(memory)) || !passes(binary.NativeEndian.Uint64(memory[8:])) ||
			!passes(binary.NativeEndian.Uint64(memory[16:])) || !passes(binary.NativeEndian.Uint64(memory[24:])) {
			return false
		}
	}
	for ; size == 8 && len(memory) >= 8; memory = memory[8:] {
		if !passes(binary.NativeEndian.Uint64(memory)) {
			return false
		}
	}
	for ; size == 4 && len(memory) >= 16; memory = memory[16:] {
		if a, b := binary.NativeEndian.Uint64(memory), binary.NativeEndian.Uint64(memory[8:]); !passes(a>>32) || !passes(a<<32>>32) || !passes(b>>32) || !passes(b<<32>>32) {
			return false
		}
	}
	for ; len(memory) >= 4; memory = memory[4:] {
		if !passes(uint64(binary.NativeEndian.Uint32(memory))) {
			return false
		}
	}
	return true
}
