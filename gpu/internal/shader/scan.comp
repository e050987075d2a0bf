#version 460
// Writes the running sums of each segment of each line, or only its total. A thread writes only the
// elements that it has read itself, so dst may be src.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const bool FLOATS = true;

PARAMS {
    In src;
    In carries; // the running sums of each line's totals, unless it is one segment
    Out dst;
    Layout starts, dstStarts;
    uint tiling[6];
    uint srcType, dstType; // or 0, for sums as they are held here
    uint srcStep, dstStep;
    bool onlyTotals;
};
#include "main.glsl"
#include "lines.glsl"

// A sum is 64 bits of an integer, or a float and what rounding it lost. So it hardly depends on the order
// of its terms, and the sums of probabilities do not fall where two threads' parts meet.
uvec2 plus(uvec2 a, uvec2 b) {
    if (!FLOATS) return unpackUint2x32(packUint2x32(a) + packUint2x32(b));
    vec2 x = uintBitsToFloat(a), y = uintBitsToFloat(b);
    precise float sum = x.x + y.x, ofY = sum - x.x, lost = ((x.x - (sum - ofY)) + (y.x - ofY)) + (x.y + y.y);
    precise float high = sum + lost, low = lost - (high - sum);
    return floatBitsToUint(isnan(low) || isinf(low) ? vec2(sum, 0) : vec2(high, low));
}

uvec2 termAt(uint at) {
    if (p.srcType == 0) return load32x2(p.src, at);
    return FLOATS ? uvec2(floatBitsToUint(load(p.src, at, p.srcType)), 0) : unpackUint2x32(uint64_t(loadInt(p.src, at, p.srcType)));
}

shared uvec2 laneSums[THREADS];

// scanLanes leaves the running sums of the lanes in laneSums.
void scanLanes(uvec2 sum) {
    barrier();
    laneSums[thread] = sum;
    barrier();
    for (uint apart = 1; apart < LANES; apart *= 2) {
        if (lane >= apart) sum = plus(laneSums[thread - apart * laneStep], sum);
        barrier();
        laneSums[thread] = sum;
        barrier();
    }
}

void run(uint group) {
    findPlace(group);
    bool exists = line < LINES;
    uint start = offsetOf(p.starts, line), dstStart = offsetOf(p.dstStarts, line);
    uvec2 carry = uvec2(0);
    if (exists && segment > 0 && isGiven(p.carries)) carry = load32x2(p.carries, line * SEGMENTS + segment - 1);
    for (uint turn = 0; turn < ROUNDS; turn++) {
        uint from = roundStart(turn) + lane * ITEMS, to = exists ? min(from + ITEMS, LENGTH) : 0;
        uvec2 sum = uvec2(0);
        for (uint i = from; i < to; i++) sum = plus(sum, termAt(start + i * p.srcStep));
        scanLanes(sum);
        sum = carry;
        if (lane > 0) sum = plus(carry, laneSums[thread - laneStep]);
        carry = plus(carry, laneSums[thread + (LANES - 1 - lane) * laneStep]);
        for (uint i = from; i < to && !p.onlyTotals; i++) {
            sum = plus(sum, termAt(start + i * p.srcStep));
            if (FLOATS && p.dstType != 0) store(p.dst, dstStart + i * p.dstStep, p.dstType, uintBitsToFloat(sum.x));
            else store32x2(p.dst, dstStart + i * p.dstStep, sum);
        }
    }
    if (p.onlyTotals && exists && lane == 0) store32x2(p.dst, line * SEGMENTS + segment, carry);
}
