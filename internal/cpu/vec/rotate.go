package vec

// Rotate turns pairs of x by the angles with the given cosines and sines. Pair k is the elements
// k and k + len(cos), or 2k and 2k + 1 if adjacent is set. Every processor gives the same bits.
func Rotate[T Float](dst, x, cos, sin []T, adjacent bool) {
	pairs, done := len(cos), 0
	dst, x, sin = dst[:2*pairs], x[:2*pairs], sin[:pairs]
	if inAsm[T]() && pairs >= 8 {
		if done = eights(pairs); adjacent {
			rotateAdjacentAsm(ptr(dst), ptr(x), ptr(cos), ptr(sin), done)
		} else {
			rotateAsm(ptr(dst), ptr(dst[pairs:]), ptr(x), ptr(x[pairs:]), ptr(cos), ptr(sin), done)
		}
	}
	for k := done; k < pairs; k++ {
		i, j := k, k+pairs
		if adjacent {
			i, j = 2*k, 2*k+1
		}
		dst[i], dst[j] = RotatePair(x[i], x[j], cos[k], sin[k])
	}
}

// RotatePair is [Rotate] for one pair.
func RotatePair[T Float](a, b, cos, sin T) (_, _ T) {
	return T(a*cos) - T(b*sin), T(b*cos) + T(a*sin) //nolint:unconvert // They forbid fused multiply-adds.
}
