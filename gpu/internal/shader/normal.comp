#version 460
// Draws from a normal distribution by the CPU's ziggurat. It takes the same decisions and gives the same
// bits, but for the rounding of the few values in the tails, whose logarithms are in float32.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = FLOAT32;

struct Layer {
    uint64_t width; // as float64
    uint64_t drop;  // how far the density falls across its wedge, in units of 2^-64 of the density at the top
};

PARAMS {
    Out dst;
    uint64_t seed, stream;
    uint64_t mean, deviation; // as float64
    uint count;
    Layer layers[]; // 256 from the lowest up, and one of no width
};
#include "main.glsl"
#include "quad.glsl"
#include "real.glsl"
#include "convert.glsl"
#include "functions.glsl"
#include "philox.glsl"

// logFraction returns the logarithm of the number in (0, 1] that a word stands for.
float logFraction(uint64_t word) {
    uint64_t units = (word >> 11) + 1;
    if (units < 1ul << 52) return logarithm(toFloat32(Real(false, units, -53)));
    return log1p(toFloat32(Real(true, (1ul << 53) - units, -53)));
}

// isUnderDensity takes a point of a wedge: its distance x from 0, where the wedge starts, and a word for its height.
bool isUnderDensity(uint64_t x, uint64_t start, uint64_t drop, uint64_t word) {
    uint64_t far = uint64_t(truncated(timesPowerOfTwo(fromFloat64(x), 60))), near = uint64_t(truncated(timesPowerOfTwo(fromFloat64(start), 60)));
    uint64_t halfSquares = multiplyHigh(far - near << 6, far + near << 1); // (far² - near²) / 2, with 64 bits of fraction
    return TOP_BIT - (multiplyHigh(~word, drop) >> 1) < decay(halfSquares);
}

// standard returns a float64.
uint64_t standard(uint64_t word, uint position) {
    for (uint attempt = 1;; attempt++) {
        uint layer = uint(word) & 255;
        Real place = timesPowerOfTwo(realOf(int64_t(word) >> 10 | 1), -53);
        uint64_t x = toFloat64(product(place, fromFloat64(p.layers[layer].width))), inner = p.layers[layer + 1].width;
        if ((x & ~TOP_BIT) < inner) return x;
        u64vec4 more = philox(position, attempt);
        if (layer == 0) {
            // The word stays, so the next attempt is in the tail again.
            float beyond = -logFraction(more.x) / toFloat32(fromFloat64(inner));
            if (beyond * beyond < -2 * logFraction(more.y)) return x & TOP_BIT | toFloat64(sum(fromFloat64(inner), fromFloat32(beyond)));
        } else if (isUnderDensity(x & ~TOP_BIT, inner, p.layers[layer].drop, more.x)) {
            return x;
        } else {
            word = more.y;
        }
    }
}

void run(uint group) {
    uint first = firstOf(group);
    if (first >= p.count) return;
    u64vec4 words = philox(first / 4, 0);
    [[dont_unroll]] EACH(words, convert(affine64(fromFloat64(standard(words[k], first + k)), p.deviation, p.mean), FLOAT64, TYPE));
    storeQuad(p.dst, positionsOf(first, p.count), sizeOf(TYPE), fromBits(words, sizeOf(TYPE)));
}
