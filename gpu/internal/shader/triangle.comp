#version 460
// Zeroes what lies on one side of a diagonal of each matrix.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = INT32;

PARAMS {
    In src;
    Out dst;
    Layout srcLayout;
    int lowest, highest; // of the diagonals that are kept
    uint rows, cols, count;
};
#include "main.glsl"
#include "quad.glsl"

void run(uint group) {
    uint first = firstOf(group), size = sizeOf(TYPE);
    if (first >= p.count) return;
    uvec4 positions = positionsOf(first, p.count), lines = positions / p.cols;
    ivec4 diagonals = ivec4(positions - lines * p.cols) - ivec4(lines % p.rows);
    bvec4 kept = equal(min(max(diagonals, p.lowest), p.highest), diagonals);
    u64vec4 bits = u64vec4(0);
    if (any(kept)) bits = mix(bits, bitsOf(loadQuad(p.src, offsetsOf(p.srcLayout, positions), size), size), kept);
    storeQuad(p.dst, positions, size, tidied(fromBits(bits, size), TYPE));
}
