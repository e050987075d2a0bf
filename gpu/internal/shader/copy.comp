#version 460
// Copies or converts elements between any layouts, or fills a layout with one value.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint SRC_TYPE = INT32;
layout(constant_id = 2) const uint DST_TYPE = INT32;

PARAMS {
    In src; // or none, for value
    Out dst;
    Layout srcLayout, dstLayout;
    uint64_t value;
    uint start; // is added to offsets in src. They wrap around, so its strides may be negative
    uint count;
};
#include "main.glsl"
#include "quad.glsl"
#include "real.glsl"
#include "convert.glsl"

void run(uint group) {
    uint first = firstOf(group);
    if (first >= p.count) return;
    uvec4 positions = positionsOf(first, p.count);
    u64vec4 bits = u64vec4(p.value);
    if (isGiven(p.src)) {
        bits = bitsOf(loadQuad(p.src, p.start + offsetsOf(p.srcLayout, positions), sizeOf(SRC_TYPE)), sizeOf(SRC_TYPE));
        EACH(bits, convert(bits[k], SRC_TYPE, DST_TYPE));
    }
    storeQuad(p.dst, offsetsOf(p.dstLayout, positions), sizeOf(DST_TYPE), fromBits(bits, sizeOf(DST_TYPE)));
}
