#version 460
// Adds up the parts of a product whose inner axis was split, always in the same order.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = FLOAT32; // of the result. The parts of any float are float32

PARAMS {
    In src;
    Out dst;
    uint count, parts;
};
#include "main.glsl"

void run(uint group) {
    uint i = group * THREADS + thread;
    if (i >= p.count) return;
    if (isFloat(TYPE)) {
        float sum = 0;
        for (uint part = 0; part < p.parts; part++) sum += load(p.src, part * p.count + i, FLOAT32);
        store(p.dst, i, TYPE, sum);
    } else {
        int64_t sum = 0;
        for (uint part = 0; part < p.parts; part++) sum += loadInt(p.src, part * p.count + i, TYPE);
        storeInt(p.dst, i, TYPE, sum);
    }
}
