#version 460
// Turns pairs of float32 features. An invocation takes one pair, or one of the features past the pairs.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;

PARAMS {
    In src, cosines, sines;
    Out dst;
    Layout srcLines, cosineLines, sineLines;
    uint srcStep, cosineStep, sineStep;
    uint lines, width, pairs;
    bool interleaved;
};
#include "main.glsl"

void run(uint group) {
    uint task = group * THREADS + thread, line = task / (p.width - p.pairs), k = task - line * (p.width - p.pairs);
    if (line >= p.lines) return;
    uint from = offsetOf(p.srcLines, line), to = line * p.width;
    if (k >= p.pairs) {
        store32(p.dst, to + p.pairs + k, load32(p.src, from + (p.pairs + k) * p.srcStep));
        return;
    }
    uint i = p.interleaved ? 2 * k : k, j = p.interleaved ? i + 1 : k + p.pairs;
    float a = load(p.src, from + i * p.srcStep, FLOAT32), b = load(p.src, from + j * p.srcStep, FLOAT32);
    float cosine = load(p.cosines, offsetOf(p.cosineLines, line) + k * p.cosineStep, FLOAT32);
    float sine = load(p.sines, offsetOf(p.sineLines, line) + k * p.sineStep, FLOAT32);
    precise vec2 turned = vec2(a * cosine - b * sine, b * cosine + a * sine);
    store(p.dst, to + i, FLOAT32, turned.x);
    store(p.dst, to + j, FLOAT32, turned.y);
}
