package vec

// A Half is a format of 16-bit floats.
type Half int

// The formats.
const (
	Float16 Half = iota
	BFloat16
)

func (h Half) widen(dst []float32, x []uint16) {
	if h == Float16 {
		FromFloat16(dst, x)
	} else {
		FromBFloat16(dst, x)
	}
}

func (h Half) narrow(dst []uint16, x []float32) {
	if h == Float16 {
		ToFloat16(dst, x)
	} else {
		ToBFloat16(dst, x)
	}
}

// A HalfOp is an elementwise operation that costs less than widening and rounding would in passes of their own.
type HalfOp int

// The operations. Only the first four read b, and only the next two use s.
const (
	HalfAdd HalfOp = iota
	HalfSub
	HalfMul
	HalfDiv
	HalfAddScalar
	HalfMulScalar
	HalfRelu
	HalfSqrt
	HalfRsqrt
)

var halfKernels = [...][2]func(dst, a, b *uint16, n int, s float32, wide bool){
	HalfAdd:       {addFloat16Asm, addBFloat16Asm},
	HalfSub:       {subFloat16Asm, subBFloat16Asm},
	HalfMul:       {mulFloat16Asm, mulBFloat16Asm},
	HalfDiv:       {divFloat16Asm, divBFloat16Asm},
	HalfAddScalar: {addScalarFloat16Asm, addScalarBFloat16Asm},
	HalfMulScalar: {mulScalarFloat16Asm, mulScalarBFloat16Asm},
	HalfRelu:      {reluFloat16Asm, reluBFloat16Asm},
	HalfSqrt:      {sqrtFloat16Asm, sqrtBFloat16Asm},
	HalfRsqrt:     {rsqrtFloat16Asm, rsqrtBFloat16Asm},
}

// widenedLen is how many elements the twins widen at a time, on the stack.
const widenedLen = 256

// Apply sets dst to an operation that is computed in float32, and then rounded.
func (h Half) Apply(op HalfOp, dst, a, b []uint16, s float32) {
	a, b = a[:len(dst)], b[:len(dst)]
	done := len(dst) &^ 15 * bit(onAMD64())
	if done > 0 {
		halfKernels[op][h](&dst[0], &a[0], &b[0], done, s, wide())
	}
	if done < len(dst) {
		h.applyTwin(op, dst[done:], a[done:], b[done:], s)
	}
}

func (h Half) applyTwin(op HalfOp, dst, a, b []uint16, s float32) {
	var buffers [2][widenedLen]float32
	for at := 0; at < len(dst); at += widenedLen {
		n := min(widenedLen, len(dst)-at)
		x, y := buffers[0][:n], buffers[1][:n]
		if h.widen(x, a[at:]); op <= HalfDiv {
			h.widen(y, b[at:])
		}
		switch op {
		case HalfAdd:
			Add(x, x, y)
		case HalfSub:
			Sub(x, x, y)
		case HalfMul:
			Mul(x, x, y)
		case HalfDiv:
			Div(x, x, y)
		case HalfAddScalar:
			AddScalar(x, x, s)
		case HalfMulScalar:
			MulScalar(x, x, s)
		case HalfRelu:
			Relu(x, x)
		case HalfSqrt:
			Sqrt(x, x)
		case HalfRsqrt:
			Sqrt(x, x)
			Reciprocal(x, x)
		}
		h.narrow(dst[at:at+n], x)
	}
}

// Sum returns the sum of x. Up to four terms at a time are added in float32, and the rest in float64.
func (h Half) Sum(x []uint16) (sum float64) {
	done := len(x) &^ 63 * bit(onAMD64())
	if done > 0 && h == Float16 {
		sum = sumFloat16Asm(&x[0], done, wide())
	} else if done > 0 {
		sum = sumBFloat16Asm(&x[0], done, wide())
	}
	if done < len(x) {
		var buffer [widenedLen]float32
		for ; done < len(x); done += widenedLen {
			widened := buffer[:min(widenedLen, len(x)-done)]
			h.widen(widened, x[done:])
			sum += Sum(widened)
		}
	}
	return sum
}

// AddRows adds rows of x, which start stride elements apart, to dst. It rounds as Sum does.
func (h Half) AddRows(dst []float64, x []uint16, stride, rows int) {
	cols, kernel := len(dst)&^15*bit(onAMD64()), addRowsFloat16Asm
	if h == BFloat16 {
		kernel = addRowsBFloat16Asm
	}
	row := func(i int) *uint16 { return &x[i*stride:][:cols][0] }
	for i := 0; i+4 <= rows && cols > 0; i += 4 {
		kernel(&dst[0], row(i), row(i+1), row(i+2), row(i+3), cols, wide())
	}
	var buffer [widenedLen]float32
	for i := range rows {
		for at := cols * bit(i < rows&^3); at < len(dst); at += widenedLen {
			widened := buffer[:min(widenedLen, len(dst)-at)]
			h.widen(widened, x[i*stride+at:])
			Accumulate(dst[at:at+len(widened)], widened)
		}
	}
}
