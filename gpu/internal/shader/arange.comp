#version 460
// Gives each position start + position * increment, in int64 or in float64.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = FLOAT32;
layout(constant_id = 2) const bool WHOLE = true; // start and increment are int64

PARAMS {
    Out dst;
    uint64_t start, increment;
    uint count;
};
#include "main.glsl"
#include "real.glsl"
#include "convert.glsl"

void run(uint group) {
    uint i = group * THREADS + thread;
    if (i >= p.count) return;
    uint64_t bits = WHOLE ? p.start + i * p.increment : affine64(realOf(int64_t(i)), p.increment, p.start);
    storeBits(p.dst, i, sizeOf(TYPE), convert(bits, WHOLE ? INT64 : FLOAT64, TYPE));
}
