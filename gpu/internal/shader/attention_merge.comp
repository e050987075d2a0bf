#version 460
// Finishes the rows of attention whose keys were taken in parts. A thread has one column of one row.
#include "memory.glsl"
#include "attention_weight.glsl"

layout(constant_id = 0) const uint THREADS = 64;
layout(constant_id = 1) const uint TYPE = FLOAT32;

PARAMS {
    In states; // for each part of each row: its peak, its total, and the row's place in result or NONE
    In sums; // for the same, pitch floats
    Out result;
    uint rows, parts, width, pitch;
};
#include "main.glsl"

void run(uint group) {
    uint row = (group * THREADS + thread) / p.width, column = (group * THREADS + thread) % p.width;
    if (row >= p.rows) return;
    uint first = row * p.parts, at = load32x4(p.states, first).z;
    if (at == NONE) return;
    float peak = LOWEST, total = 0, sum = 0;
    for (uint i = first; i < first + p.parts; i++) peak = max(peak, load(p.states, 4 * i, FLOAT32));
    for (uint i = first; i < first + p.parts; i++) {
        vec2 state = uintBitsToFloat(load32x2(p.states, 2 * i));
        float factor = weigh(state.x, peak);
        total += factor * state.y;
        sum += factor * load(p.sums, i * p.pitch + column, FLOAT32);
    }
    store(p.result, at + column, TYPE, total == 0 ? 0.0 : sum / total);
}
