#version 460
// Takes one step of SGD or Adam, in place. The host computes the coefficients in float64, since 1 - beta
// would lose most of its digits here.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = FLOAT32;

PARAMS {
    Out parameter, m, v; // Adam has both states, and SGD has m or none
    In gradient;
    Layout parameterLayout, gradientLayout;
    float rate, weightDecay;
    float mKeep, mShare, vKeep, vShare; // of the old state, and of the gradient or its square
    float parameterKeep, epsilon;
    bool nesterov;
    uint count;
};
#include "main.glsl"
#include "quad.glsl"
#include "real.glsl"
#include "functions.glsl"

void run(uint group) {
    uint first = firstOf(group), size = sizeOf(TYPE);
    if (first >= p.count) return;
    uvec4 positions = positionsOf(first, p.count), offsets = offsetsOf(p.parameterLayout, positions);
    Quad parameter = loadQuad(reading(p.parameter), offsets, size), gradient = loadQuad(p.gradient, offsetsOf(p.gradientLayout, positions), size);
    vec4 m = vec4(0), v = vec4(0);
    if (isGiven(p.m)) m = floatsOf(loadQuad(reading(p.m), positions, 4), FLOAT32);
    if (isGiven(p.v)) v = floatsOf(loadQuad(reading(p.v), positions, 4), FLOAT32);

    vec4 w = floatsOf(parameter, TYPE), g = floatsOf(gradient, TYPE) + p.weightDecay * w, change = g;
    if (isGiven(p.v)) {
        m += p.mShare * (g - m);
        v = p.vKeep * v + p.vShare * g * g;
        EACH(change, divide(m[k], squareRoot(v[k]) + p.epsilon));
        storeQuad(p.v, positions, 4, fromFloats(v, FLOAT32));
    } else if (isGiven(p.m)) {
        m = p.mKeep * m + p.mShare * g;
        change = p.nesterov ? g + p.mKeep * m : m;
    }
    if (isGiven(p.m)) storeQuad(p.m, positions, 4, fromFloats(m, FLOAT32));
    storeQuad(p.parameter, offsets, size, fromFloats(p.parameterKeep * w - p.rate * change, TYPE));
}
