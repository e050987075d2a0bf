#version 460
// TakeWeighted, for some of the terms. It leaves out those whose index is out of range.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;

PARAMS {
    In table, indices, weights;
    Out dst; // which holds the sums of the terms before from
    uint indexType, limit, results, inner, count;
    uint terms, from, to;
};
#include "main.glsl"

void run(uint group) {
    uint i = group * THREADS + thread;
    if (i >= p.count) return;
    uint row = i / p.inner, outer = row / p.results, first = (row - outer * p.results) * p.terms;
    uint start = outer * p.limit * p.inner + i - row * p.inner;
    float sum = 0;
    if (p.from > 0) sum = load(reading(p.dst), i, FLOAT32);
    for (uint term = first + p.from; term < first + p.to; term++) {
        uint64_t index = uint64_t(loadInt(p.indices, term, p.indexType));
        float weight = load(p.weights, term, FLOAT32);
        if (weight != 0 && index < p.limit) sum += weight * load(p.table, start + uint(index) * p.inner, FLOAT32);
    }
    store(p.dst, i, FLOAT32, sum);
}
