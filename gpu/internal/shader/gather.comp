#version 460
// Take and Gather. An index that is out of range reads the last element of the axis.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint SIZE = 4; // of the units that are moved, up to 16

PARAMS {
    In table, indices;
    Out dst;
    Layout starts, indexLayout; // for each unit of dst
    uint indexType, limit, tableStep, count;
    bool areBools;
};
#include "main.glsl"

void run(uint group) {
    uint i = group * THREADS + thread;
    if (i >= p.count) return;
    uint64_t index = uint64_t(loadInt(p.indices, offsetOf(p.indexLayout, i), p.indexType));
    uint at = offsetOf(p.starts, i) + (index < p.limit ? uint(index) : p.limit - 1) * p.tableStep;
    if (SIZE == 16) store32x4(p.dst, i, load32x4(p.table, at));
    else if (SIZE == 1 && p.areBools) store8(p.dst, i, min(load8(p.table, at), 1));
    else storeBits(p.dst, i, SIZE, loadBits(p.table, at, SIZE));
}
