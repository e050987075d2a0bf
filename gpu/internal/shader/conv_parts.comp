#version 460
// Adds up the float32 parts of a dense result, in order.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = FLOAT32;

PARAMS {
    In sums;
    Out result;
    uint parts, count;
};
#include "main.glsl"

void run(uint group) {
    uint i = group * THREADS + thread;
    if (i >= p.count) return;
    float sum = 0;
    for (uint part = 0; part < p.parts; part++) sum += load(p.sums, part * p.count + i, FLOAT32);
    store(p.result, i, TYPE, sum);
}
