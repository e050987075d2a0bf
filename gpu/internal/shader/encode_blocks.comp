#version 460
// Rounds floats to blocks of Q8_0 or Q4_0, with the same bytes as quant.Encode.
#include "memory.glsl"
#include "bytes.glsl"
#include "quotient.glsl"
#include "span_values.glsl"

layout(constant_id = 0) const uint THREADS = 64;
layout(constant_id = 1) const bool NIBBLES = false;

PARAMS {
    In src;
    Out blocks;
    uint spans;
};
#include "main.glsl"

uint encode(vec4 values, float factor) {
    precise vec4 levels = values * factor;
    if (NIBBLES) {
        levels += 8.5;
        return wordOf(min(truncated(levels), 15));
    }
    // Halves go away from zero.
    vec4 whole = trunc(levels);
    precise vec4 rounded = whole + trunc(2 * (levels - whole));
    return wordOf(truncated(rounded));
}

void run(uint group) {
    uint span = group * THREADS + thread;
    if (span >= p.spans) return;
    vec4 values[8];
    float extreme = loadValues(p.src, span, values);
    float scale = NIBBLES ? extreme * -0.125 : quotient(abs(extreme), 127.0), factor = scale == 0 ? 0 : quotient(1.0, scale);
    uint at = span * (NIBBLES ? 9 : 17);
    store16(p.blocks, at, toFloat16(scale));
    [[unroll]] for (uint i = 0; i < (NIBBLES ? 4 : 8); i++) {
        uint word = encode(values[i], factor);
        if (NIBBLES) word |= encode(values[i % 4 + 4], factor) << 4;
        store16(p.blocks, at + 1 + 2 * i, word & 0xffffu);
        store16(p.blocks, at + 2 + 2 * i, word >> 16);
    }
}
