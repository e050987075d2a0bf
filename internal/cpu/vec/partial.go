package vec

import (
	"math"
	"unsafe"
)

// A partialFunction has a kernel only for ordinary arguments. That gives NaN for the
// others, which the Go twin then computes.
type partialFunction int

const (
	quotient partialFunction = iota
	remainder
	angle
	power
)

// FloorDiv sets dst to the floor of the exact a / b.
func FloorDiv[T Float](dst, a, b []T) { partial(dst, a, b, quotient) }

// Mod sets dst to the remainder of FloorDiv, which has the sign of b.
func Mod[T Float](dst, a, b []T) { partial(dst, a, b, remainder) }

// Atan2 sets dst to the angle of the point (b, a).
func Atan2[T Float](dst, a, b []T) { partial(dst, a, b, angle) }

// Pow sets dst to a to the power b.
func Pow[T Float](dst, a, b []T) { partial(dst, a, b, power) }

// PowScalar sets dst to x to the power s.
func PowScalar[T Float](dst, x []T, s T) {
	var powers [partialLen]T
	for i := range min(len(dst), partialLen) {
		powers[i] = s
	}
	for at := 0; at < len(dst); at += partialLen {
		Pow(dst[at:min(at+partialLen, len(dst))], x[at:], powers[:])
	}
}

// partialLen is how many results wait on the stack, since dst may be an argument that the twin needs.
const partialLen = 256

func partial[T Float](dst, a, b []T, f partialFunction) {
	a, b = a[:len(dst)], b[:len(dst)]
	if !onAMD64() && (!inAsm[T]() || f == power) {
		for i := range dst {
			dst[i] = partialTwin(a[i], b[i], f)
		}
		return
	}
	var buffer [partialLen]T
	for at := 0; at < len(dst); at += partialLen {
		results := buffer[:min(partialLen, len(dst)-at)]
		partialAsm(results, a[at:], b[at:], f)
		for i := Index(results, T(math.NaN())); i < len(results); i++ {
			if results[i] != results[i] {
				results[i] = partialTwin(a[at+i], b[at+i], f)
			}
		}
		copy(dst[at:], results)
	}
}

func partialAsm[T Float](dst, a, b []T, f partialFunction) {
	switch n, single := len(dst), inAsm[T](); {
	case single && f == quotient:
		floorDivAsm(ptr(dst), ptr(a), ptr(b), n, wide())
	case single && f == remainder:
		modAsm(ptr(dst), ptr(a), ptr(b), n, wide())
	case single && f == angle:
		atan2Asm(ptr(dst), ptr(a), ptr(b), n, wide())
	case single:
		var x, y [partialLen]float64
		ToFloat64(x[:n], unsafe.Slice(ptr(a), n))
		ToFloat64(y[:n], unsafe.Slice(ptr(b), n))
		roughPowDoubleAsm(&x[0], &x[0], &y[0], n, wide())
		FromFloat64(unsafe.Slice(ptr(dst), n), x[:])
	case f == quotient:
		floorDivDoubleAsm(ptr64(dst), ptr64(a), ptr64(b), n, wide())
	case f == remainder:
		modDoubleAsm(ptr64(dst), ptr64(a), ptr64(b), n, wide())
	case f == angle:
		atan2DoubleAsm(ptr64(dst), ptr64(a), ptr64(b), n, wide())
	default:
		powDoubleAsm(ptr64(dst), ptr64(a), ptr64(b), n, wide())
	}
}

func partialTwin[T Float](a, b T, f partialFunction) T {
	switch f {
	case quotient:
		return floorDiv(a, b)
	case remainder:
		return T(mod(float64(a), float64(b)))
	case angle:
		// math.Atan2 loses the sign where a / b underflows.
		return T(math.Copysign(math.Atan2(float64(a), float64(b)), float64(a)))
	}
	return pow(a, b)
}

// truncatedMod is math.Mod, which takes a step for each bit of the quotient,
// with a short cut for quotients that a float holds exactly.
func truncatedMod(x, y float64) float64 {
	if q := math.Trunc(x / y); math.Abs(q) < 1<<52 && !math.IsInf(y, 0) {
		// If the quotient was rounded up, the remainder has the wrong sign.
		if r := math.FMA(-q, y, x); r == 0 || r < 0 == (x < 0) {
			return math.Copysign(r, x)
		}
	}
	return math.Mod(x, y)
}

// mod gives a remainder with the sign of y.
func mod(x, y float64) float64 {
	r := truncatedMod(x, y)
	if r != 0 && r < 0 != (y < 0) {
		r += y
	}
	return r
}

// floorDiv starts from the exact remainder, as Python does, because x / y
// can round up to a whole number.
func floorDiv[T Float](x, y T) T {
	if y == 0 {
		return x / y
	}
	r := T(truncatedMod(float64(x), float64(y)))
	q := (x - r) / y
	if r != 0 && r < 0 != (y < 0) {
		q--
	}
	if q == 0 {
		return T(math.Copysign(0, float64(x/y)))
	}
	whole := T(math.Floor(float64(q)))
	if q-whole > 0.5 {
		whole++
	}
	return whole
}

func pow[T Float](x, y T) T {
	a, b := float64(x), float64(y)
	// Float64 has the bits to spare for this short cut to a float32.
	if unsafe.Sizeof(x) == 4 && a > 0 && a != 1 && b != 0 {
		return T(math.Exp(b * math.Log(a)))
	}
	// On amd64, math.Pow is wrong for fractional powers of denormals.
	if a > 0 && a < 0x1p-1022 && math.Abs(b) < 2 {
		return T(math.Pow(a*0x1p52, b) * math.Pow(0x1p-52, b))
	}
	return T(math.Pow(a, b))
}
