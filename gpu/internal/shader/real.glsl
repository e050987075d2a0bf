// Floating point and fixed point in integers. This gives float64 to devices that lack it, and results
// that do not depend on how a device rounds or whether it keeps subnormals.

// A Real is mantissa * 2^exponent, with a sign.
struct Real { bool negative; uint64_t mantissa; int exponent; };

const uint64_t TOP_BIT = 1ul << 63;

// multiplyHigh returns the upper half of the product.
uint64_t multiplyHigh(uint64_t a, uint64_t b) {
    uint64_t a0 = a & 0xfffffffful, a1 = a >> 32, b0 = b & 0xfffffffful, b1 = b >> 32;
    uint64_t middle = a1 * b0 + (a0 * b0 >> 32);
    return a1 * b1 + (middle >> 32) + (a0 * b1 + (middle & 0xfffffffful) >> 32);
}

// normalized moves the highest bit of the mantissa to the top.
Real normalized(Real r) {
    uvec2 halves = unpackUint2x32(r.mantissa);
    int shift = halves.y != 0 ? 31 - findMSB(halves.y) : 63 - findMSB(halves.x | 1u);
    return Real(r.negative, r.mantissa << shift, r.exponent - shift);
}

uint64_t magnitudeOf(int64_t v) { return v < 0 ? 0ul - uint64_t(v) : uint64_t(v); }

Real realOf(int64_t v) { return Real(v < 0, magnitudeOf(v), 0); }

Real timesPowerOfTwo(Real r, int n) { return Real(r.negative, r.mantissa, r.exponent + n); }

// unpacked reads an IEEE format with so many bits of fraction and of exponent. An infinity becomes the
// power of two just past the finite values.
Real unpacked(uint64_t bits, int fraction, int width) {
    int biased = int(bits >> fraction) & (1 << width) - 1, bias = (1 << width - 1) - 1;
    uint64_t mantissa = bits & (1ul << fraction) - 1 | uint64_t(biased != 0) << fraction;
    return Real(bits >> fraction + width != 0, mantissa, max(biased, 1) - bias - fraction);
}

// rounded is its inverse, to the nearest value with ties to even.
uint64_t rounded(Real r, int fraction, int width) {
    r = normalized(r);
    int bias = (1 << width - 1) - 1, biased = r.exponent + 63 + bias, dropped = 63 - fraction + max(1 - biased, 0);
    uint64_t signBit = uint64_t(r.negative) << fraction + width;
    if (r.mantissa == 0 || dropped > 64) return signBit;
    uint64_t kept = r.mantissa >> dropped - 1 >> 1;
    kept += uint64_t((r.mantissa << 64 - dropped | kept & 1) > TOP_BIT);
    // The leading bit of what is kept, and any carry, count towards the exponent.
    return signBit | min((uint64_t(clamp(biased - 1, 0, 2 * bias)) << fraction) + kept, uint64_t(2 * bias + 1) << fraction);
}

Real fromFloat32(float v) { return unpacked(uint64_t(floatBitsToUint(v)), 23, 8); }
Real fromFloat64(uint64_t bits) { return unpacked(bits, 52, 11); }
float toFloat32(Real r) { return uintBitsToFloat(uint(rounded(r, 23, 8))); }
uint64_t toFloat64(Real r) { return rounded(r, 52, 11); }

// truncated rounds towards 0, and saturates.
int64_t truncated(Real r) {
    r = normalized(r);
    if (r.mantissa == 0 || r.exponent <= -64) return 0l;
    if (r.exponent >= 0) return int64_t(r.negative ? TOP_BIT : TOP_BIT - 1);
    int64_t magnitude = int64_t(r.mantissa >> -r.exponent);
    return r.negative ? -magnitude : magnitude;
}

// product and sum set the lowest bit if they drop any, so their results round as the exact ones would.
Real product(Real a, Real b) {
    a = normalized(a);
    b = normalized(b);
    return Real(a.negative != b.negative, multiplyHigh(a.mantissa, b.mantissa) | uint64_t(a.mantissa * b.mantissa != 0), a.exponent + b.exponent + 64);
}

// sum takes mantissas of up to 53 bits.
Real sum(Real a, Real b) {
    if (a.mantissa == 0 && b.mantissa == 0) return Real(a.negative && b.negative, 0ul, 0);
    if (a.mantissa == 0) return b;
    if (b.mantissa == 0) return a;
    a = normalized(a);
    b = normalized(b);
    if (a.exponent < b.exponent || a.exponent == b.exponent && a.mantissa < b.mantissa) {
        Real greater = b;
        b = a;
        a = greater;
    }
    int shift = min(a.exponent - b.exponent + 1, 63);
    uint64_t large = a.mantissa >> 1, small = b.mantissa >> shift | uint64_t(b.mantissa << 64 - shift != 0);
    uint64_t total = a.negative == b.negative ? large + small : large - small;
    return Real(a.negative && total != 0, total, a.exponent + 1);
}

// affine64 returns offset + x * scale as float64 arithmetic gives it, in two roundings. All must be finite.
uint64_t affine64(Real x, uint64_t scale, uint64_t offset) {
    const uint64_t ONE = 0x3ff0000000000000ul;
    if (scale != ONE) x = fromFloat64(toFloat64(product(x, fromFloat64(scale))));
    return toFloat64(sum(x, fromFloat64(offset)));
}

// ordinalOf returns an integer that sorts as the bits of a float of some size do, with -0 equal to 0.
int64_t ordinalOf(uint64_t bits, uint size) {
    uint64_t signBit = 1ul << 8 * size - 1;
    return bits >= signBit ? -int64_t(bits - signBit) : int64_t(bits);
}

// decay returns exp(-d / 2^64) * 2^63, to 44 bits or more while d / 2^64 is below 0.75.
uint64_t decay(uint64_t d) {
    const uint64_t TERMS[] = {
        TOP_BIT, TOP_BIT, TOP_BIT / 2, TOP_BIT / 6, TOP_BIT / 24, TOP_BIT / 120, TOP_BIT / 720, TOP_BIT / 5040, TOP_BIT / 40320, TOP_BIT / 362880,
        TOP_BIT / 3628800, TOP_BIT / 39916800, TOP_BIT / 479001600, TOP_BIT / 6227020800ul, TOP_BIT / 87178291200ul
    };
    uint64_t total = 0;
    for (int k = TERMS.length() - 1; k >= 0; k--) total = TERMS[k] - multiplyHigh(d, total);
    return total;
}
