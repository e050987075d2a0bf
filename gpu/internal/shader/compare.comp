#version 460
// Compares elements of any type. Floats are compared by their bits, so subnormals count on any device.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = FLOAT32;

PARAMS {
    In a, b; // without b, the magnitude of a is compared with infinity
    Out dst;
    Layout aLayout, bLayout;
    uint outcomes; // has a bit for each of those below that gives true
    uint count;
};
#include "main.glsl"
#include "quad.glsl"
#include "real.glsl"

const uint LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8;

const int64_t INFINITE = TYPE == FLOAT64 ? 0x7ff0000000000000l : TYPE == FLOAT32 ? 0x7f800000l : TYPE == FLOAT16 ? 0x7c00l : 0x7f80l;

i64vec4 ordinalsOf(In x, Layout l, uvec4 positions) {
    Quad q = loadQuad(x, offsetsOf(l, positions), sizeOf(TYPE));
    if (!isFloat(TYPE)) return integersOf(q, TYPE);
    u64vec4 bits = bitsOf(q, sizeOf(TYPE));
    i64vec4 ordinals;
    [[unroll]] EACH(ordinals, ordinalOf(bits[k], sizeOf(TYPE)));
    return ordinals;
}

uint outcomeOf(int64_t x, int64_t y) {
    if (isFloat(TYPE) && max(abs(x), abs(y)) > INFINITE) return UNORDERED;
    return x < y ? LESS : x == y ? EQUAL : GREATER;
}

void run(uint group) {
    uint first = firstOf(group);
    if (first >= p.count) return;
    uvec4 positions = positionsOf(first, p.count), outcomes;
    i64vec4 x = ordinalsOf(p.a, p.aLayout, positions), y = i64vec4(INFINITE);
    if (isGiven(p.b)) y = ordinalsOf(p.b, p.bLayout, positions);
    else x = abs(x);
    [[unroll]] EACH(outcomes, outcomeOf(x[k], y[k]));
    storeQuad(p.dst, positions, 1, fromWords(min(outcomes & p.outcomes, 1u), 1));
}
