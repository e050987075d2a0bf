#version 460
// Pooling and its gradients. Each element of the result gathers from a rectangle of the source: a window
// from its pixels or, in a gradient, a pixel from the windows that reach it.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = FLOAT32;
layout(constant_id = 2) const bool MAXIMUM = true; // or the mean
layout(constant_id = 3) const bool GRADIENT = false;

PARAMS {
    In source;
    In winners; // in the gradient of a maximum: each window's pixel, counted through its plane
    Out result; // dense
    Layout planes;
    uint sourceStrides[2], sourceExtents[2], resultExtents[2];
    uint sizes[2], strides[2], paddings[2], dilations[2];
    uint first, end; // of the elements
    uint lanes; // the threads that share an element, a power of two
    float taps;
    bool findsWinners; // and stores those as the result
};
#include "main.glsl"

#define PAIR(a) uvec2(a[0], a[1])
#define NONE 0xffffffffu

shared float laneValues[THREADS];
shared uint laneWinners[THREADS];

float value;
uint winner;

// include adds a value to a sum, or lets it compete. The last NaN wins, or else the first of the greatest.
void include(float other, uint pixel) {
    if (GRADIENT || !MAXIMUM) {
        value += other;
    } else if (isnan(other) ? !isnan(value) || pixel > winner : other > value || other == value && pixel < winner) {
        value = other;
        winner = pixel;
    }
}

// stepsTo returns how many steps lead from one coordinate to another or beyond.
uvec2 stepsTo(uvec2 from, uvec2 to, uvec2 step) { return (max(from, to) - from + step - 1) / step; }

void gather(uint element, uint lane) {
    uvec2 extents = PAIR(p.sourceExtents), strides = PAIR(p.strides), paddings = PAIR(p.paddings), dilations = PAIR(p.dilations);
    uint line = element / p.resultExtents[1], plane = line / p.resultExtents[0];
    uvec2 own = uvec2(line - plane * p.resultExtents[0], element - line * p.resultExtents[1]);
    // Coordinates count from the start of the padding.
    uvec2 from, to;
    if (GRADIENT) {
        from = stepsTo((PAIR(p.sizes) - 1) * dilations, own + paddings, strides);
        to = min((own + paddings) / strides + 1, extents);
    } else {
        from = stepsTo(own * strides, paddings, dilations);
        to = min(stepsTo(own * strides, paddings + extents, dilations), PAIR(p.sizes));
    }
    uvec2 size = max(from, to) - from;
    uint planeAt = offsetOf(p.planes, plane);
    for (uint i = lane; i < size.x * size.y; i += p.lanes) {
        uvec2 at = from + uvec2(i / size.y, i % size.y);
        if (!GRADIENT) {
            at = own * strides + at * dilations - paddings;
        } else if (MAXIMUM) {
            if (load32(p.winners, (plane * extents.x + at.x) * extents.y + at.y) != own.x * p.resultExtents[1] + own.y) continue;
        } else if (dilations != uvec2(1) && (own + paddings - at * strides) % dilations != uvec2(0)) {
            continue;
        }
        float other = load(p.source, planeAt + at.x * p.sourceStrides[0] + at.y * p.sourceStrides[1], TYPE);
        include(GRADIENT && !MAXIMUM ? other / p.taps : other, at.x * extents.y + at.y);
    }
}

void run(uint group) {
    uint element = p.first + group * (THREADS / p.lanes) + thread / p.lanes, lane = thread & p.lanes - 1;
    value = MAXIMUM && !GRADIENT ? -INFINITY : 0.0;
    winner = NONE;
    if (element < p.end) gather(element, lane);
    for (uint kept = p.lanes / 2; kept > 0; kept /= 2) {
        // A thread writes only once, so one barrier a round is enough.
        if (lane >= kept && lane < 2 * kept) {
            laneValues[thread] = value;
            laneWinners[thread] = winner;
        }
        barrier();
        if (lane < kept) include(laneValues[thread + kept], laneWinners[thread + kept]);
    }
    if (element >= p.end || lane > 0) return;
    if (p.findsWinners) store32(p.result, element, winner);
    else store(p.result, element, TYPE, MAXIMUM || GRADIENT ? value : value / p.taps);
}
