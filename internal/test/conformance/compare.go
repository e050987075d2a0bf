package conformance

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/ebbml/ebb"
)

// A tolerance says how far a float may be from the exact result. Integers and bools
// must be equal, and so must infinities, and NaN must match NaN.
type tolerance struct {
	// Epsilons is the relative error, in machine epsilons of the type that computes.
	// The 16-bit types compute in float32, and may then round either way.
	Epsilons float64
	// InFloat64 stands in for Epsilons in that type, if it is greater.
	InFloat64 float64 `json:"in_float64"`
	// Floor is the magnitude below which the error stops shrinking, for results
	// that come from a difference of larger numbers.
	Floor float64
	// AnyZero lets 0 and -0 stand for each other.
	AnyZero bool `json:"any_zero"`
}

var floatTypes = map[ebb.DType]struct{ epsilon, rounding, smallest float64 }{
	ebb.Float64:  {0x1p-52, 0, 0x1p-1022},
	ebb.Float32:  {0x1p-23, 0, 0x1p-126},
	ebb.Float16:  {0x1p-23, 0x1p-10, 0x1p-24},
	ebb.BFloat16: {0x1p-23, 0x1p-7, 0x1p-126},
}

func (tol tolerance) compare(got []byte, want *array) error {
	expected, size := want.bytes(), want.dtype.Size()
	if bytes.Equal(got, expected) {
		return nil
	}
	var wrong []string
	count := 0
	for at := 0; at < len(got); at += size {
		g, w := got[at:at+size], expected[at:at+size]
		if bytes.Equal(g, w) || want.dtype.IsFloat() && tol.allows(want.dtype, number(want.dtype, g), number(want.dtype, w)) {
			continue
		}
		if count++; count <= 3 {
			wrong = append(wrong, fmt.Sprintf("element %d is %v, want %v", at/size, element(want.dtype, g), element(want.dtype, w)))
		}
	}
	if count == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d differ: %q", count, want.len(), wrong)
}

func (tol tolerance) allows(dt ebb.DType, got, want float64) bool {
	switch {
	case math.IsNaN(got) || math.IsNaN(want):
		return math.IsNaN(got) && math.IsNaN(want)
	case got == want:
		return tol.AnyZero || math.Signbit(got) == math.Signbit(want)
	case tol.Epsilons == 0 || math.IsInf(want, 0):
		return false
	}
	if dt == ebb.Float64 {
		tol.Epsilons = max(tol.Epsilons, tol.InFloat64)
	}
	f, size := floatTypes[dt], math.Abs(want)
	return math.Abs(got-want) <= tol.Epsilons*f.epsilon*max(size, tol.Floor)+f.rounding*size+f.smallest
}

// compareDistribution takes the data of want as evenly spaced quantiles, from the
// least value to the greatest.
func compareDistribution(got []byte, want *array) error {
	// A right generator misses this, on 20,000 draws, for under one seed in 100,000.
	const slack = 0.02
	draws, quantiles := numbers(want.dtype, got), numbers(want.dtype, want.data)
	if slices.ContainsFunc(draws, func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }) {
		return errors.New("a draw is not finite")
	}
	slices.Sort(draws)
	for i, q := range quantiles {
		level, n := float64(i)/float64(len(quantiles)-1), float64(len(draws))
		below := float64(sort.SearchFloat64s(draws, q)) / n
		upTo := float64(sort.SearchFloat64s(draws, math.Nextafter(q, math.Inf(1)))) / n
		if level < below-slack || level > upTo+slack {
			return fmt.Errorf("%v is quantile %.3f to %.3f of the draws, want %.3f", q, below, upTo, level)
		}
	}
	return nil
}

func numbers(dt ebb.DType, data []byte) (values []float64) {
	for b := range slices.Chunk(data, dt.Size()) {
		values = append(values, number(dt, b))
	}
	return values
}

// element is number for people to read, with no rounding of large integers.
func element(dt ebb.DType, b []byte) any {
	if dt == ebb.Int64 {
		return int64(binary.LittleEndian.Uint64(b))
	}
	return number(dt, b)
}

func number(dt ebb.DType, b []byte) float64 {
	le := binary.LittleEndian
	switch dt {
	case ebb.Float64:
		return math.Float64frombits(le.Uint64(b))
	case ebb.Float32:
		return float64(math.Float32frombits(le.Uint32(b)))
	case ebb.Float16:
		return float64(ebb.F16(le.Uint16(b)).Float32())
	case ebb.BFloat16:
		return float64(ebb.BF16(le.Uint16(b)).Float32())
	case ebb.Int64:
		return float64(int64(le.Uint64(b)))
	case ebb.Int32:
		return float64(int32(le.Uint32(b)))
	case ebb.Int8:
		return float64(int8(b[0]))
	}
	return float64(b[0])
}
