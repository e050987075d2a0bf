package vec

import "math"

// Round rounds to the nearest whole number, ties to even.
func Round[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		roundAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		roundDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(math.RoundToEven(float64(v)))
	}
}

// Floor rounds down.
func Floor[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		floorAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		floorDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(math.Floor(float64(v)))
	}
}

// Ceil rounds up.
func Ceil[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		ceilAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		ceilDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(math.Ceil(float64(v)))
	}
}

// Trunc rounds toward 0.
func Trunc[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		truncAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		truncDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(math.Trunc(float64(v)))
	}
}
