#version 460
// Draws the floats or the integers that the CPU draws from a range.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = FLOAT32;

PARAMS {
    Out dst;
    uint64_t seed, stream;
    uint64_t start, width;     // as float64 or as integers
    uint64_t least, greatest;  // of the floats of the type within the range, as float64
    uint64_t rejected;         // 2^64 modulo the width of an integer range
    uint count;
};
#include "main.glsl"
#include "quad.glsl"
#include "real.glsl"
#include "convert.glsl"
#include "philox.glsl"

uint64_t drawFloat(uint64_t word) {
    uint64_t v = affine64(Real(false, word >> 11, -53), p.width, p.start);
    if (ordinalOf(v, 8) < ordinalOf(p.least, 8)) v = p.least;
    else if (ordinalOf(v, 8) > ordinalOf(p.greatest, 8)) v = p.greatest;
    return convert(v, FLOAT64, TYPE);
}

// drawInteger is Lemire's method.
uint64_t drawInteger(uint64_t word, uint position) {
    for (uint attempt = 1; word * p.width < p.rejected; attempt++) word = philox(position, attempt).x;
    return p.start + multiplyHigh(word, p.width);
}

void run(uint group) {
    uint first = firstOf(group);
    if (first >= p.count) return;
    u64vec4 words = philox(first / 4, 0);
    EACH(words, isFloat(TYPE) ? drawFloat(words[k]) : drawInteger(words[k], first + k));
    storeQuad(p.dst, positionsOf(first, p.count), sizeOf(TYPE), fromBits(words, sizeOf(TYPE)));
}
