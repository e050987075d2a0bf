#version 460
// Softmax and LogSoftmax (EXPONENTIALS), LayerNorm (MOMENTS) and RMSNorm (SQUARES). A thread writes only
// the elements that it has read itself, so dst may be src.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint KIND = 0;
layout(constant_id = 2) const uint TYPE = FLOAT32;
layout(constant_id = 3) const bool VECTOR = false;

PARAMS {
    In src, weight, bias;
    In partials; // partialCount for each line, unless it is one segment
    Out dst;
    Layout starts, along, dstStarts;
    uint tiling[6];
    uint partialCount, dstStep, weightStep, biasStep;
    float rootEpsilon;
    bool takesLog;
};
#include "main.glsl"
#include "lines.glsl"
#include "partial.glsl"
#include "items.glsl"

// These are the same for a whole line.
float peak, logSum, scale;
Moments moments;

void prepare(uvec4 partial) {
    if (KIND == EXPONENTIALS) {
        peak = uintBitsToFloat(partial.x);
        float rest = uintBitsToFloat(partial.y);
        logSum = log1p(rest);
        scale = 1 / (1 + rest);
        return;
    }
    moments = momentsIn(partial, max(exponentIn(partial), exponentOf(p.rootEpsilon)));
    precise float root = p.rootEpsilon * twoTo(-moments.exponent);
    float variance = moments.squares / float(LENGTH) + root * root;
    // Epsilon may have vanished in the unit of huge elements.
    if (variance == 0) scale = p.rootEpsilon > 0 ? 1 : INFINITY;
    else scale = isnan(variance) ? NAN : isinf(variance) ? 0 : inversesqrt(variance);
}

vec4 loadBeside(In x, uint stride, uint q) {
    return VECTOR ? load4(x, min(positions[q].x, LENGTH - 4) / 4, TYPE) : loadEach(x, min(positions[q], LENGTH - 1) * stride);
}

void transformItems() {
    if (KIND != EXPONENTIALS) {
        EACH_QUAD items[q] = gapsFrom(q, twoTo(-moments.exponent), moments.mean, moments.rest) * scale;
        if (isGiven(p.weight)) EACH_QUAD items[q] *= loadBeside(p.weight, p.weightStep, q);
        if (KIND == MOMENTS && isGiven(p.bias)) EACH_QUAD items[q] += loadBeside(p.bias, p.biasStep, q);
    } else if (!isFinite(peak)) {
        EACH_QUAD items[q] = vec4(NAN);
    } else if (p.takesLog) {
        EACH_QUAD items[q] = gapsFrom(q, 1, peak, logSum);
    } else {
        EACH_QUAD items[q] = expBelow(items[q], peak) * scale;
    }
}

void storeItems(uint start) {
    EACH_QUAD {
        if (VECTOR) {
            if (inLine(q).x) store4(p.dst, (start + positions[q].x) / 4, TYPE, items[q]);
        } else {
            [[unroll]] for (uint i = 0; i < 4; i++) {
                if (inLine(q)[i]) store(p.dst, start + positions[q][i] * p.dstStep, TYPE, items[q][i]);
            }
        }
    }
}

void run(uint group) {
    findPlace(group);
    uint start = offsetOf(p.starts, min(line, LINES - 1));
    uvec4 partial = nothing();
    if (!isGiven(p.partials)) {
        partial = foldRounds(start, false);
    } else if (line < LINES) {
        for (uint i = lane; i < p.partialCount; i += LANES) partial = merge(partial, load32x4(p.partials, line * p.partialCount + i));
    }
    prepare(mergeLanes(partial));
    for (uint turn = 0; turn < ROUNDS && hasItems(turn); turn++) {
        if (turn > 0 || isGiven(p.partials)) loadItems(start, turn);
        transformItems();
        storeItems(offsetOf(p.dstStarts, line));
    }
}
