#version 460
// Finds the bounds of each part of some floats. The bounds of those are the bounds of the whole.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;

PARAMS {
    In src;
    Out bounds;
    uint count, partLength;
};
#include "main.glsl"
#include "bounds.glsl"

void run(uint group) {
    vec2 bounds = boundsOf(p.src, group * p.partLength, min((group + 1) * p.partLength, p.count));
    if (thread == 0) store32x2(p.bounds, group, floatBitsToUint(bounds));
}
