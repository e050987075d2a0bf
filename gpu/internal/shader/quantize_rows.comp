#version 460
// Turns a row of floats or bytes into levels less 128, as package cpu/quant does. Its terms are its zero
// level less 128, the sum of its levels less the zero level, and its scale.
#include "memory.glsl"
#include "bytes.glsl"
#include "quotient.glsl"

layout(constant_id = 0) const uint THREADS = 64;
layout(constant_id = 1) const uint TYPE = FLOAT32;

PARAMS {
    In src;
    Out levels, terms;
    // Each of these is absent, or has a step of 0 or 1 from one row to the next.
    In scales, zeros;
    // If this is given, the grid spans the bounds of so many floats of it.
    In bounded;
    uint scaleStep, zeroStep, boundedStep, boundedCount;
    uint flip; // what turns a zero point into a level
    uint depth, rowWords;
};
#include "main.glsl"
#include "bounds.glsl"

int levelOf(float x, float scale, float inverse, int zero) {
    // The product is within 1e-4 of any quotient that has a level, so only near a half can it round otherwise.
    float steps = x * inverse;
    if (!(abs(steps - roundEven(steps)) < 0.499) || inverse == 0) steps = quotient(x, scale);
    float level = roundEven(steps) + float(zero);
    return level > 0 ? int(min(level, 255.0)) : 0;
}

shared int sum;

void run(uint row) {
    float scale = isGiven(p.scales) ? load(p.scales, row * p.scaleStep, FLOAT32) : 1;
    int zero = int((isGiven(p.zeros) ? load8(p.zeros, row * p.zeroStep) : 0) ^ p.flip);
    if (TYPE == FLOAT32 && isGiven(p.bounded)) {
        vec2 bounds = boundsOf(p.bounded, row * p.boundedStep, row * p.boundedStep + p.boundedCount);
        scale = quotient(bounds.y - bounds.x, 255.0);
        if (scale == 0) scale = 1;
        else zero = levelOf(-bounds.x, scale, 0, 0);
    }
    if (thread == 0) sum = 0;
    barrier();
    float inverse = quotient(1.0, scale);
    int own = 0;
    for (uint k = 4 * thread; k < p.depth; k += 4 * THREADS) {
        ivec4 levels = ivec4(0);
        [[unroll]] for (uint i = 0; i < 4; i++) {
            uint at = row * p.depth + min(k + i, p.depth - 1);
            int level = TYPE == FLOAT32 ? levelOf(load(p.src, at, FLOAT32), scale, inverse, zero) : int(load8(p.src, at) ^ (TYPE == INT8 ? 0x80u : 0));
            if (k + i < p.depth) levels[i] = level - 128;
        }
        store32(p.levels, row * p.rowWords + k / 4, wordOf(levels));
        own += total(levels);
    }
    atomicAdd(sum, own);
    barrier();
    if (thread == 0) store32x4(p.terms, row, uvec4(zero - 128, sum - int(p.depth) * (zero - 128), floatBitsToUint(scale), 0));
}
