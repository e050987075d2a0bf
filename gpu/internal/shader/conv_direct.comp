#version 460
// Convolution one row at a time, for groups with few filters, as in a depthwise one. A thread has four
// columns. If the tile has only four, the threads share out their depth.
#include "conv.glsl"

const uint SPACING = TILE_COLUMNS / 4;
const uint LANES = THREADS / SPACING;

shared vec4 laneSums[LANES];

void run(uint tile) {
    if (!start(tile)) return;
    uint first = firstColumn + thread % SPACING, lane = thread / SPACING;
    Term own[4];
    [[unroll]] for (uint i = 0; i < 4; i++) own[i] = columnTerm(first + i * SPACING);
    vec4 sums = vec4(0);
    if (firstDepth < endDepth) {
        // Carrying digits saves two divisions for each tap.
        uvec3 digits = digitsOf(firstDepth + lane, taps), step = digitsOf(LANES, taps);
        for (uint depth = firstDepth + lane; depth < endDepth; depth += LANES) {
            // Lavapipe may load for one round past the last, so that round must stay inside the filters.
            Term term = depthTerm(uvec3(min(digits.x, p.channels - 1), digits.yz));
            float weight = loadFilter(firstRow, term);
            [[unroll]] for (uint i = 0; i < 4; i++) sums[i] += weight * loadSource(own[i], term);
            digits += step;
            if (digits.z >= taps.y) digits += uvec3(0, 1, -taps.y);
            if (digits.y >= taps.x) digits += uvec3(1, -taps.x, 0);
        }
    }
    for (uint kept = LANES / 2; kept > 0; kept /= 2) {
        // A thread writes only once, so one barrier a round is enough.
        if (lane >= kept && lane < 2 * kept) laneSums[lane] = sums;
        barrier();
        if (lane < kept) sums += laneSums[lane + kept];
    }
    if (lane > 0) return;
    sums += biasOf(firstRow);
    [[unroll]] for (uint i = 0; i < 4; i++) {
        if (first + i * SPACING < columns) finish(firstRow, own[i], sums[i]);
    }
}
