package cpu

import (
	"math"
	"math/bits"
	"sort"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/half"
	"github.com/ebbml/ebb/internal/op"
)

type generatorState struct {
	// next makes the n elements from position first in a block of float64 or int64.
	next      func(j *job, block unsafe.Pointer, first, n int)
	dtype     op.DType
	low, high float64 // bound the results; for integers, high is just past them
}

func (j *job) generate(cost int, g generatorState) error {
	j.generator = g
	return j.run(plan{units: j.Out[0].Len(), cost: cost, together: blockLen, buffered: true, body: generateBlocks})
}

func generateBlocks(j *job, t thread, from, to int) error {
	block := operand{t.in[2].data(), j.generator.dtype}
	for first := from; first < to; first += blockLen {
		n := min(blockLen, to-first)
		j.generator.next(j, block.data, first, n)
		t.convertRow(operandOf(&j.Out[0]).at(first), block, n)
	}
	return nil
}

func runArange(j *job) error {
	exact := func(v float64) bool { return v == math.Trunc(v) && op.Int64.Holds(v) }
	if a := j.Args.Arange(); op.Integers.Has(j.Out[0].DType) && exact(a.Start) && exact(a.Step) {
		return j.generate(4, generatorState{next: countIntegers, dtype: op.Int64})
	}
	return j.generate(4, generatorState{next: countFloats, dtype: op.Float64})
}

func countIntegers(j *job, block unsafe.Pointer, first, n int) {
	dst, step := slice[int64](block, n), int64(j.Args.Arange().Step)
	v := int64(j.Args.Arange().Start) + int64(first)*step
	for i := range dst {
		dst[i] = v
		v += step
	}
}

// countFloats gives start + position * step, so that no error builds up.
func countFloats(j *job, block unsafe.Pointer, first, n int) {
	dst := slice[float64](block, n)
	for i := range min(n, shortRow) {
		dst[i] = float64(first + i)
	}
	for done := shortRow; done < n; done *= 2 {
		vec.AddScalar(dst[done:min(2*done, n)], dst, float64(done))
	}
	vec.MulScalar(dst, dst, j.Args.Arange().Step)
	vec.AddScalar(dst, dst, j.Args.Arange().Start)
}

// UniformBounds returns the least and the greatest value of a type in a range, or an error if it has
// none. For an integer type, high is just past the greatest.
func UniformBounds(d op.DType, a *op.UniformArgs) (low, high float64, err error) {
	if op.Integers.Has(d) {
		if low, high = math.Ceil(a.Low), math.Ceil(a.High); low >= high || !d.Holds(high-1) {
			err = op.Errorf(op.ErrIndex, "[%v, %v) is not a range of %v", a.Low, a.High, d)
		}
		return low, high, err
	}
	low, _ = neighbours(d, a.Low)
	if _, high = neighbours(d, a.High); low > high {
		err = op.Errorf(op.ErrIndex, "no %v lies in [%v, %v)", d, a.Low, a.High)
	}
	return low, high, err
}

func runUniform(j *job) error {
	low, high, err := UniformBounds(j.Out[0].DType, j.Args.Uniform())
	switch {
	case err != nil:
		return err
	case j.Op == op.RandInt:
		return j.generate(16, generatorState{randInt, op.Int64, low, high})
	}
	return j.generate(16, generatorState{uniform, op.Float64, low, high})
}

// neighbours returns the least value of a float type that is v or more, and the
// one before that.
func neighbours(d op.DType, v float64) (atLeast, below float64) {
	if d == op.Float64 {
		return v, math.Nextafter(v, math.Inf(-1))
	}
	// Magnitudes sort as their bits do, up to those of infinity.
	magnitude := func(bits int) float64 {
		switch d {
		case op.Float16:
			return float64(half.FromFloat16(uint16(min(bits, 0x7c00))))
		case op.BFloat16:
			return float64(half.FromBFloat16(uint16(min(bits, 0x7f80))))
		}
		return float64(math.Float32frombits(uint32(bits)))
	}
	const infinity = 0x7f800000
	if v > 0 {
		i := sort.Search(infinity, func(i int) bool { return magnitude(i) >= v })
		return magnitude(i), magnitude(i - 1)
	}
	i := sort.Search(infinity, func(i int) bool { return magnitude(i) > -v })
	return 0 - magnitude(i-1), -magnitude(i)
}

func uniform(j *job, block unsafe.Pointer, first, n int) {
	a := j.Args.Uniform()
	dst, start, width, low, high := slice[float64](block, n), a.Low, a.High-a.Low, j.generator.low, j.generator.high
	for i, word := range randomWords(a.Key, block, first, n) {
		v := start + float64(float64(int64(word>>11))*0x1p-53*width)
		if v < low {
			v = low
		} else if v > high {
			v = high
		}
		dst[i] = v
	}
}

// randInt is Lemire's method: it scales a word to the range, and draws again in
// the few cases that would make some results more likely than others.
func randInt(j *job, block unsafe.Pointer, first, n int) {
	dst, low, key := slice[int64](block, n), int64(j.generator.low), j.Args.Uniform().Key
	width := uint64(int64(j.generator.high) - low)
	reject := -width % width
	for i, word := range randomWords(key, block, first, n) {
		offset, rest := bits.Mul64(word, width)
		for attempt := uint64(1); rest < reject; attempt++ {
			word, _, _, _ = vec.Philox(uint64(first+i), attempt, key.Seed, key.Stream)
			offset, rest = bits.Mul64(word, width)
		}
		dst[i] = low + int64(offset)
	}
}

// randomWords fills a block with a word for each of n positions from first,
// which is a multiple of 4.
func randomWords(key op.RandomKey, block unsafe.Pointer, first, n int) []uint64 {
	vec.PhiloxGroups(slice[[4]uint64](block, ceilDiv(n, 4)), uint64(first/4), key.Seed, key.Stream)
	return slice[uint64](block, n)
}
