#version 460
// Rounds activations to 8 bits with a scale for each 32, as quant.Span does on the CPU.
#include "memory.glsl"
#include "bytes.glsl"
#include "quotient.glsl"
#include "span_values.glsl"

layout(constant_id = 0) const uint THREADS = 64;

PARAMS {
    In src;
    Out levels, terms;
    uint spans;
};
#include "main.glsl"

void run(uint group) {
    uint span = group * THREADS + thread;
    if (span >= p.spans) return;
    // A least peak of 2^-100 keeps the factor finite. A NaN becomes the scale, and so reaches the result.
    vec4 values[8];
    float peak = uintBitsToFloat(max(floatBitsToUint(loadValues(p.src, span, values)) & 0x7fffffffu, 27u << 23));
    float scale = quotient(peak, 127.0), factor = quotient(127.0, peak);
    uvec4 words[2];
    int sum = 0;
    [[unroll]] for (uint i = 0; i < 8; i++) {
        ivec4 levels = truncated(roundEven(values[i] * factor));
        words[i / 4][i % 4] = wordOf(levels);
        sum += total(levels);
    }
    store32x4(p.levels, 2 * span, words[0]);
    store32x4(p.levels, 2 * span + 1, words[1]);
    store32x2(p.terms, span, floatBitsToUint(vec2(scale, scale * float(sum))));
}
