#version 460
// Reduces each segment of each line to a partial or, if a line is one segment, to its result.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint KIND = 0;
layout(constant_id = 2) const uint TYPE = FLOAT32; // or 0, to take one item of srcType at a time
layout(constant_id = 3) const bool VECTOR = false;

PARAMS {
    In src;
    Out dst;
    Layout starts, along, dstStarts;
    uint tiling[6];
    uint srcType, dstType; // or 0, for partials
    float divisor;         // of a sum, or of a sum of squares
    bool takesRoot, wantsLeast, wantsPosition;
};
#include "main.glsl"
#include "lines.glsl"
#include "partial.glsl"
#include "items.glsl"

uint64_t keyFlip() { return p.wantsLeast ? ~0ul : 0ul; }

uvec4 partialAt(uint at, uint position) {
    if (p.srcType == 0) return load32x4(p.src, at);
    if (KIND == PRODUCT) return ofProduct(load(p.src, at, p.srcType), 0);
    if (KIND == EXTREME) return uvec4(unpackUint2x32(integerKey(loadInt(p.src, at, p.srcType)) ^ keyFlip()), position, 0);
    return KIND >= INTEGER_SUM ? ofInteger(uint64_t(loadInt(p.src, at, p.srcType))) : nothing();
}

uvec4 foldSingly(uint start) {
    uvec4 partial = nothing();
    for (uint turn = 0; turn < ROUNDS; turn++) {
        uvec4 part = nothing();
        for (uint i = roundStart(turn) + lane; i < min(roundStart(turn + 1), LENGTH); i += LANES) {
            part = merge(part, partialAt(start + offsetOf(p.along, i), i));
        }
        partial = merge(partial, part);
    }
    return partial;
}

float floatResult(uvec4 partial) {
    vec4 v = uintBitsToFloat(partial);
    if (KIND == SUM) return isFinite(v.x) ? divide(v.x, p.divisor) : divide(v.y, p.divisor) * (1 / SHRINK);
    if (KIND == EXTREME) return v.w;
    if (KIND == EXPONENTIALS) return isFinite(v.x) ? v.x + log1p(v.y) : v.x;
    precise float result;
    if (KIND == PRODUCT) {
        int twos = clamp(int(partial.y), -252, 252);
        result = v.x * twoTo(twos / 2) * twoTo(twos - twos / 2);
    } else {
        float unit = twoTo(exponentIn(partial)), spread = divide(v.z, p.divisor);
        result = p.takesRoot ? squareRoot(spread) * unit : spread * unit * unit;
    }
    return result;
}

int64_t integerResult(uvec4 partial) {
    uint64_t bits = packUint2x32(partial.xy);
    return int64_t(KIND != EXTREME ? bits : p.wantsPosition ? uint64_t(partial.z) : bits ^ keyFlip() ^ SIGN64);
}

void run(uint group) {
    findPlace(group);
    uvec4 partial = nothing();
    if (line < LINES) {
        uint start = offsetOf(p.starts, line);
        partial = TYPE == 0 ? foldSingly(start) : foldRounds(start, p.wantsLeast);
    }
    partial = mergeLanes(partial);
    if (lane != 0 || line >= LINES) return;
    if (p.dstType == 0) store32x4(p.dst, line * SEGMENTS + segment, partial);
    else if (isFloat(p.dstType)) store(p.dst, offsetOf(p.dstStarts, line), p.dstType, floatResult(partial));
    else storeInt(p.dst, offsetOf(p.dstStarts, line), p.dstType, integerResult(partial));
}
