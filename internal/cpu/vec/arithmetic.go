package vec

import "math"

// Add sets dst to a + b.
func Add[T Float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if inAsm[T]() {
		addAsm(ptr(dst), ptr(a), ptr(b), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		addDoubleAsm(ptr64(dst), ptr64(a), ptr64(b), len(dst), wide())
		return
	}
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

// Sub sets dst to a - b.
func Sub[T Float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if inAsm[T]() {
		subAsm(ptr(dst), ptr(a), ptr(b), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		subDoubleAsm(ptr64(dst), ptr64(a), ptr64(b), len(dst), wide())
		return
	}
	for i := range dst {
		dst[i] = a[i] - b[i]
	}
}

// Mul sets dst to a * b.
func Mul[T Float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if inAsm[T]() {
		mulAsm(ptr(dst), ptr(a), ptr(b), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		mulDoubleAsm(ptr64(dst), ptr64(a), ptr64(b), len(dst), wide())
		return
	}
	for i := range dst {
		dst[i] = a[i] * b[i]
	}
}

// Div sets dst to a / b.
func Div[T Float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if inAsm[T]() {
		divAsm(ptr(dst), ptr(a), ptr(b), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		divDoubleAsm(ptr64(dst), ptr64(a), ptr64(b), len(dst), wide())
		return
	}
	for i := range dst {
		dst[i] = a[i] / b[i]
	}
}

// Maximum sets dst to the greater of a and b, or NaN if either is.
func Maximum[T Float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if inAsm[T]() {
		maximumAsm(ptr(dst), ptr(a), ptr(b), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		maximumDoubleAsm(ptr64(dst), ptr64(a), ptr64(b), len(dst), wide())
		return
	}
	for i := range dst {
		dst[i] = max(a[i], b[i])
	}
}

// Minimum sets dst to the lesser of a and b, or NaN if either is.
func Minimum[T Float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if inAsm[T]() {
		minimumAsm(ptr(dst), ptr(a), ptr(b), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		minimumDoubleAsm(ptr64(dst), ptr64(a), ptr64(b), len(dst), wide())
		return
	}
	for i := range dst {
		dst[i] = min(a[i], b[i])
	}
}

// AddScalar sets dst to x + s.
func AddScalar[T Float](dst, x []T, s T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		addScalarAsm(ptr(dst), ptr(x), len(dst), float32(s), wide())
		return
	}
	if inDoubleAsm[T]() {
		addScalarDoubleAsm(ptr64(dst), ptr64(x), len(dst), float64(s), wide())
		return
	}
	for i, v := range x {
		dst[i] = v + s
	}
}

// MulScalar sets dst to x * s.
func MulScalar[T Float](dst, x []T, s T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		mulScalarAsm(ptr(dst), ptr(x), len(dst), float32(s), wide())
		return
	}
	if inDoubleAsm[T]() {
		mulScalarDoubleAsm(ptr64(dst), ptr64(x), len(dst), float64(s), wide())
		return
	}
	for i, v := range x {
		dst[i] = v * s
	}
}

// Sqrt sets dst to the square root of x.
func Sqrt[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		sqrtAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		sqrtDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(math.Sqrt(float64(v)))
	}
}

// Reciprocal sets dst to 1 / x.
func Reciprocal[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		reciprocalAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		reciprocalDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = 1 / v
	}
}

// Clamp sets dst to x, moved into [low, high]. NaN stays.
func Clamp[T Float](dst, x []T, low, high T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		clampAsm(ptr(dst), ptr(x), len(dst), float32(low), float32(high), wide())
		return
	}
	if inDoubleAsm[T]() {
		clampDoubleAsm(ptr64(dst), ptr64(x), len(dst), float64(low), float64(high), wide())
		return
	}
	for i, v := range x {
		if v < low {
			v = low
		} else if v > high {
			v = high
		}
		dst[i] = v
	}
}

// Abs sets dst to the magnitude of x.
func Abs[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		absAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		absDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(math.Abs(float64(v)))
	}
}

// Cube sets dst to x * x * x.
func Cube[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		cubeAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		cubeDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = v * v * v
	}
}

// Sign sets dst to -1, 0 or 1. NaN gives 0.
func Sign[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		signAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		signDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(bit(v > 0) - bit(v < 0))
	}
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
