#version 460
// Chooses between the elements of two operands.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = INT32;

PARAMS {
    In condition, a, b;
    Out dst;
    Layout conditionLayout, aLayout, bLayout;
    uint count;
};
#include "main.glsl"
#include "quad.glsl"

void run(uint group) {
    uint first = firstOf(group), size = sizeOf(TYPE);
    if (first >= p.count) return;
    uvec4 positions = positionsOf(first, p.count);
    Quad condition = loadQuad(p.condition, offsetsOf(p.conditionLayout, positions), 1);
    Quad a = loadQuad(p.a, offsetsOf(p.aLayout, positions), size), b = loadQuad(p.b, offsetsOf(p.bLayout, positions), size);
    u64vec4 chosen = mix(bitsOf(b, size), bitsOf(a, size), bvec4(wordsOf(condition, 1)));
    storeQuad(p.dst, positions, size, tidied(fromBits(chosen, size), TYPE));
}
