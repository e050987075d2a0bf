package vec

import "math"

// Relu sets dst to 0 where x is below 0, and to x elsewhere.
func Relu[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		reluAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		reluDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = relu(v)
	}
}

// LeakyRelu sets dst to x where that is above 0, and to x * slope elsewhere.
func LeakyRelu[T Float](dst, x []T, slope T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		leakyReluAsm(ptr(dst), ptr(x), len(dst), float32(slope), wide())
		return
	}
	if inDoubleAsm[T]() {
		leakyReluDoubleAsm(ptr64(dst), ptr64(x), len(dst), float64(slope), wide())
		return
	}
	for i, v := range x {
		if v <= 0 {
			v *= slope
		}
		dst[i] = v
	}
}

// Exp sets dst to e to the power x.
func Exp[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		expAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		expDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(exp(float64(v)))
	}
}

// Log sets dst to the natural logarithm of x.
func Log[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		logAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		logDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(log(float64(v)))
	}
}

// Expm1 sets dst to exp(x) - 1.
func Expm1[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		expm1Asm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		expm1DoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(math.Expm1(float64(v)))
	}
}

// Log1p sets dst to log(1 + x).
func Log1p[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		log1pAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		log1pDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(math.Log1p(float64(v)))
	}
}

// Softplus sets dst to log(1 + exp(x)), and to x above 20.
func Softplus[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		softplusAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		softplusDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(softplus(float64(v)))
	}
}

// Elu sets dst to x where that is above 0, and to alpha * (exp(x) - 1) elsewhere.
func Elu[T Float](dst, x []T, alpha T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		eluAsm(ptr(dst), ptr(x), len(dst), float32(alpha), wide())
		return
	}
	if inDoubleAsm[T]() {
		eluDoubleAsm(ptr64(dst), ptr64(x), len(dst), float64(alpha), wide())
		return
	}
	for i, v := range x {
		if v <= 0 {
			v = T(float64(alpha) * math.Expm1(float64(v)))
		}
		dst[i] = v
	}
}

// Tanh sets dst to the hyperbolic tangent of x.
func Tanh[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		tanhAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		tanhDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(math.Tanh(float64(v)))
	}
}

// Erf sets dst to the error function of x.
func Erf[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		erfAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		erfDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(math.Erf(float64(v)))
	}
}

// Sigmoid sets dst to 1 / (1 + exp(-x)).
func Sigmoid[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		sigmoidAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		sigmoidDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(sigmoid(float64(v)))
	}
}

// HardSwish sets dst to x times x/6 + 1/2, clamped to [0, 1].
func HardSwish[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		hardSwishAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		hardSwishDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = v * min(max((v+3)*(1.0/6), 0), 1)
	}
}

// Silu sets dst to x * sigmoid(x).
func Silu[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		siluAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		siluDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(float64(v) * sigmoid(float64(v)))
	}
}

// Gelu sets dst to x * Φ(x), where Φ is the normal distribution function.
func Gelu[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		geluAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		geluDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(gelu(float64(v)))
	}
}

// GeluTanh sets dst to the tanh approximation of Gelu.
func GeluTanh[T Float](dst, x []T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		geluTanhAsm(ptr(dst), ptr(x), len(dst), wide())
		return
	}
	if inDoubleAsm[T]() {
		geluTanhDoubleAsm(ptr64(dst), ptr64(x), len(dst), wide())
		return
	}
	for i, v := range x {
		dst[i] = T(geluTanh(float64(v)))
	}
}

func relu[T Float](x T) T {
	if x < 0 {
		return 0
	}
	return x
}

// exp is math.Exp, which on amd64 overflows from 709.44 rather than 709.78.
func exp(x float64) float64 {
	if x > 709 {
		return math.Exp(x-1) * math.E
	}
	return math.Exp(x)
}

// log is math.Log, which on amd64 is wrong for denormals.
func log(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p52) - 52*math.Ln2
	}
	return math.Log(x)
}

func softplus(x float64) float64 {
	const linearFrom = 20 // PyTorch's default threshold
	if x > linearFrom {
		return x
	}
	return math.Log1p(math.Exp(x))
}

func sigmoid(x float64) float64 {
	if x < 0 {
		e := math.Exp(x)
		return e / (1 + e)
	}
	return 1 / (1 + math.Exp(-x))
}

func gelu(x float64) float64 { return 0.5 * x * math.Erfc(-x/math.Sqrt2) }

// geluTanh uses (1 + tanh(u))/2 = sigmoid(2u), which does not cancel below 0.
func geluTanh(x float64) float64 {
	return x * sigmoid(2*math.Sqrt2/math.SqrtPi*x*(1+0.044715*x*x))
}
