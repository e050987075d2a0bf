package main

// rotations writes kernels that take a multiple of 8 pairs.
func rotations(f *file) {
	const pairs, bytes = 2 * lanes, 2 * vectorBytes
	rotate := func(k *kernel, a, b value, cos, sin gpr) (_, _ value) {
		c, s := k.take(cos, bytes), k.take(sin, bytes)
		return k.sub(k.mul(a, c), k.mul(b, s)), k.add(k.mul(b, c), k.mul(a, s))
	}
	f.kernel("rotateAsm", "dstA, dstB, a, b, cos, sin *float32, n int", "", func(k *kernel) {
		p := each("dstA dstB a b cos sin", k.param)
		k.by(k.param("n"), pairs, func() {
			a, b := rotate(k, k.take(p[2], bytes), k.take(p[3], bytes), p[4], p[5])
			k.put(p[0], bytes, a)
			k.put(p[1], bytes, b)
		})
	})
	f.kernel("rotateAdjacentAsm", "dst, x, cos, sin *float32, n int", "", func(k *kernel) {
		p := each("dst x cos sin", k.param)
		k.by(k.param("n"), pairs, func() {
			x := k.take(p[1], 2*bytes)
			a, b := rotate(k, k.join(unzipWords[0], x), k.join(unzipWords[1], x), p[2], p[3])
			low, high := k.do(zipWords[0], a, b), k.do(zipWords[1], a, b)
			k.put(p[0], 2*bytes, value{low[0], high[0], low[1], high[1]})
		})
	})
}
