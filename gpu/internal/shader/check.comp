#version 460
// Finds the first value that fails a test, among those of each workgroup.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = INT64;

PARAMS {
    In values;
    Out findings; // for each workgroup, 64 bits of position, or NONE, and the value as 64 bits or a float32
    Layout valueLayout;
    int64_t limit; // integers must be from 0 up to this or, if it is negative, not 0. Floats must be finite
    uint count;
};
#include "main.glsl"

const uint NONE = 0xffffffffu;
shared uint first;

uint64_t valueAt(uint position) {
    uint i = offsetOf(p.valueLayout, position);
    return isFloat(TYPE) ? uint64_t(floatBitsToUint(load(p.values, i, TYPE))) : uint64_t(loadInt(p.values, i, TYPE));
}

bool passes(uint64_t v) {
    if (isFloat(TYPE)) return (uint(v) & 0x7f800000u) != 0x7f800000u;
    return p.limit < 0 ? v != 0 : v < uint64_t(p.limit);
}

void run(uint group) {
    if (thread == 0) first = NONE;
    barrier();
    for (uint position = group * THREADS + thread; position < p.count; position += groups * THREADS) {
        if (!passes(valueAt(position))) {
            atomicMin(first, position);
            break;
        }
    }
    barrier();
    if (thread == 0) {
        store64(p.findings, 2 * group, uint64_t(first));
        if (first != NONE) store64(p.findings, 2 * group + 1, valueAt(first));
    }
}
