package vec

// SubTwice sets dst to (x - first) - second, which keeps a small second that
// first + second would lose.
func SubTwice[T Float](dst, x []T, first, second T) {
	x = x[:len(dst)]
	if inAsm[T]() {
		subTwiceAsm(ptr(dst), ptr(x), len(dst), float32(first), float32(second), wide())
		return
	}
	if inDoubleAsm[T]() {
		subTwiceDoubleAsm(ptr64(dst), ptr64(x), len(dst), float64(first), float64(second), wide())
		return
	}
	for i, v := range x {
		dst[i] = (v - first) - second
	}
}

// Normalize sets dst to (x - mean) * scale * weight + bias. Bias, or both bias
// and weight, may be nil.
func Normalize[T Float](dst, x, weight, bias []T, mean, scale float64) {
	x = x[:len(dst)]
	// Beyond these scales, a step in float32 could overflow or lose bits.
	if inAsm[T]() && scale > 0x1p-100 && scale < 0x1p100 {
		n, high := len(dst), float32(mean)
		rest := float32(mean - float64(high))
		switch {
		case weight == nil:
			normalizeAsm(ptr(dst), ptr(x), n, high, rest, float32(scale), wide())
		case bias == nil:
			normalizeWeightAsm(ptr(dst), ptr(x), ptr(weight[:n]), n, high, rest, float32(scale), wide())
		default:
			normalizeAffineAsm(ptr(dst), ptr(x), ptr(weight[:n]), ptr(bias[:n]), n, high, rest, float32(scale), wide())
		}
		return
	}
	if inDoubleAsm[T]() {
		switch n := len(dst); {
		case weight == nil:
			normalizeDoubleAsm(ptr64(dst), ptr64(x), n, mean, 0, scale, wide())
		case bias == nil:
			normalizeWeightDoubleAsm(ptr64(dst), ptr64(x), ptr64(weight[:n]), n, mean, 0, scale, wide())
		default:
			normalizeAffineDoubleAsm(ptr64(dst), ptr64(x), ptr64(weight[:n]), ptr64(bias[:n]), n, mean, 0, scale, wide())
		}
		return
	}
	for i, v := range x {
		y := (float64(v) - mean) * scale
		if weight != nil {
			y *= float64(weight[i])
		}
		if bias != nil {
			y += float64(bias[i])
		}
		dst[i] = T(y)
	}
}
