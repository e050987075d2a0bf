#version 460
// Copies elements of any type between any layouts, or fills a layout with one value.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint SIZE = 4; // of an element

PARAMS {
    In src; // or none, for value
    Out dst;
    Layout srcLayout, dstLayout;
    uint64_t value;
    uint count;
};
#include "main.glsl"

void run(uint group) {
    uint i = group * THREADS + thread;
    if (i >= p.count) return;
    uint64_t bits = p.value;
    if (isGiven(p.src)) bits = loadBits(p.src, offsetOf(p.srcLayout, i), SIZE);
    storeBits(p.dst, offsetOf(p.dstLayout, i), SIZE, bits);
}
