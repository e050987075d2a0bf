package vec

import "math"

// maxAngle is the most that assembly reduces to a quadrant accurately.
const maxAngle = 1 << 15

type circularFunction int

const (
	sine circularFunction = iota
	cosine
	tangent
)

// Sin sets dst to the sine of x.
func Sin[T Float](dst, x []T) { circular(dst, x, sine) }

// Cos sets dst to the cosine of x.
func Cos[T Float](dst, x []T) { circular(dst, x, cosine) }

// Tan sets dst to the tangent of x.
func Tan[T Float](dst, x []T) { circular(dst, x, tangent) }

func circular[T Float](dst, x []T, f circularFunction) {
	x = x[:len(dst)]
	switch assembly := inAsm[T]() || inDoubleAsm[T](); {
	case assembly && Min(x) >= -maxAngle && Max(x) <= maxAngle:
		circularAsm(dst, x, f)
	case assembly && len(x) > 1:
		// Only its own size may decide how an angle is treated.
		mid := len(x) / 2
		circular(dst[:mid], x, f)
		circular(dst[mid:], x[mid:], f)
	default:
		twin := [...]func(float64) float64{math.Sin, math.Cos, math.Tan}[f]
		for i, v := range x {
			dst[i] = T(twin(float64(v)))
		}
	}
}

func circularAsm[T Float](dst, x []T, f circularFunction) {
	switch n, single := len(dst), inAsm[T](); {
	case single && f == sine:
		sinAsm(ptr(dst), ptr(x), n, wide())
	case single && f == cosine:
		cosAsm(ptr(dst), ptr(x), n, wide())
	case single:
		tanAsm(ptr(dst), ptr(x), n, wide())
	case f == sine:
		sinDoubleAsm(ptr64(dst), ptr64(x), n, wide())
	case f == cosine:
		cosDoubleAsm(ptr64(dst), ptr64(x), n, wide())
	default:
		tanDoubleAsm(ptr64(dst), ptr64(x), n, wide())
	}
}
