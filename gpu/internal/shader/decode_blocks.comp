#version 460
// Turns blocks into float32, a span in each thread.
#include "memory.glsl"
#include "bytes.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint FORMAT = 1;

PARAMS {
    In blocks;
    Out dst;
    Layout rows;
    uint rowSpans, spans;
};
#include "main.glsl"
#include "blocks.glsl"

void run(uint group) {
    uint i = group * THREADS + thread;
    if (i >= p.spans) return;
    Span w = loadSpan(p.blocks, offsetOf(p.rows, i / p.rowSpans), i % p.rowSpans);
    [[unroll]] for (uint word = 0; word < 8; word++) {
        precise vec4 values = vec4(signedBytes(word < 4 ? w.low[word % 4] : w.high[word % 4])) * (FORMAT == Q6_K && word >= 4 ? w.terms.y : w.terms.x);
        if (FORMAT == Q4_K || FORMAT == Q5_K) values -= w.terms.y;
        store4(p.dst, 8 * i + word, FLOAT32, values);
    }
}
