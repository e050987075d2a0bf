#version 460
// The arithmetic of one step of a recurrent layer, or of its gradient. A thread has one hidden unit of
// one sequence. A result may lie over the operand that it replaces, so a thread loads before it stores.
// Step -1 handles the first states.
#include "memory.glsl"
#include "real.glsl"
#include "functions.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint CELL = 0;
layout(constant_id = 2) const bool BACKWARD = false;

// These are the values of op.Cell.
#define TANH_CELL 0u
#define RELU_CELL 1u
#define GRU_CELL 2u
#define LSTM_CELL 3u

// rules_recurrent.go gives the shapes.
PARAMS {
    In lengths, gates; // forwards, the gates are the input
    In products; // of the weight and the hidden states or, backwards, of the next step's through and the weight
    In start, extra; // forwards only
    In states, cells, stateGradients; // backwards only
    Out newGates, newCells; // or their gradients
    Out newStates; // backwards, the gradients of the hidden and cell states, carried between steps
    Out through; // backwards only: the gradient of the step's product
    uint blocks[4], batch, hidden, steps;
    int step;
};
#include "main.glsl"

const uint GATES = CELL == LSTM_CELL ? 4u : CELL == GRU_CELL ? 3u : 1u;

uint own, count; // the thread's place in a matrix of states, and the size of that
uint unit, sequence;

float get(In x, int step) { return load(x, step * count + own, FLOAT32); }
void put(Out o, int step, float v) { store(o, step * count + own, FLOAT32, v); }

uint gateAt(int step, uint gate) { return ((step * p.batch + sequence) * GATES + p.blocks[gate]) * p.hidden + unit; }

vec4 getGates(In x, int step) {
    vec4 gates = vec4(0);
    [[unroll]] for (uint i = 0; i < GATES; i++) gates[i] = load(x, gateAt(step, i), FLOAT32);
    return gates;
}

void putGates(Out o, int step, vec4 gates) {
    [[unroll]] for (uint i = 0; i < GATES; i++) store(o, gateAt(step, i), FLOAT32, gates[i]);
}

float sigmoid(float x) { return gated(1, x); }

void forward(int length) {
    int step = p.step;
    float h = 0, c = 0; // for a GRU, c is the hidden state's part of the candidate
    vec4 gates = vec4(0);
    if (step < 0) {
        h = get(p.start, 0);
        if (CELL == LSTM_CELL) c = get(p.extra, 0);
    } else if (step < length) {
        vec4 inputs = getGates(p.gates, step), products = getGates(p.products, 0);
        gates = inputs + products;
        if (CELL == LSTM_CELL) {
            gates = vec4(sigmoid(gates[0]), sigmoid(gates[1]), hyperbolicTangent(gates[2]), sigmoid(gates[3]));
            c = gates[1] * get(reading(p.newCells), step) + gates[0] * gates[2];
            h = hyperbolicTangent(c) * gates[3];
        } else if (CELL == GRU_CELL) {
            c = load(p.extra, unit, FLOAT32) + products[2];
            gates.xy = vec2(sigmoid(gates[0]), sigmoid(gates[1]));
            gates[2] = hyperbolicTangent(inputs[2] + gates[0] * c);
            h = (get(reading(p.newStates), step) - gates[2]) * gates[1] + gates[2];
        } else {
            h = CELL == TANH_CELL ? hyperbolicTangent(gates[0]) : gates[0] < 0 ? 0.0 : gates[0];
        }
    }
    put(p.newStates, step + 1, h);
    if (step >= 0) putGates(p.newGates, step, gates);
    if (CELL == LSTM_CELL) put(p.newCells, step + 1, c);
    if (CELL == GRU_CELL && step >= 0) put(p.newCells, step, c);
    if (step + 1 == length) {
        put(p.newStates, int(p.steps) + 1, h);
        put(p.newStates, int(p.steps) + 2, CELL == LSTM_CELL ? c : 0.0);
    }
}

float throughTanh(float g, float y) { return g - g * y * y; }
float throughSigmoid(float g, float y) { return g * y - g * y * y; }

void backward(int length) {
    int step = p.step;
    float dh, dc;
    if (step + 1 < length) {
        dh = get(reading(p.newStates), 0) + get(p.products, 0);
        dc = get(reading(p.newStates), 1);
    } else {
        dh = get(p.stateGradients, int(p.steps) + 1);
        dc = get(p.stateGradients, int(p.steps) + 2);
    }
    vec4 d = vec4(0);
    float dCandidatePart = 0;
    if (step >= 0 && step < length) {
        vec4 gates = getGates(p.gates, step);
        float g = dh + get(p.stateGradients, step + 1);
        dh = 0; // what does not go through the weight
        if (CELL == LSTM_CELL) {
            float squashed = hyperbolicTangent(get(p.cells, step + 1));
            dc += throughTanh(g * gates[3], squashed);
            d = vec4(throughSigmoid(dc * gates[2], gates[0]), throughSigmoid(dc * get(p.cells, step), gates[1]),
                throughTanh(dc * gates[0], gates[2]), throughSigmoid(g * squashed, gates[3]));
            dc *= gates[1];
        } else if (CELL == GRU_CELL) {
            dh = g * gates[1];
            d[1] = throughSigmoid((get(p.states, step) - gates[2]) * g, gates[1]);
            d[2] = throughTanh(g - dh, gates[2]);
            d[0] = throughSigmoid(d[2] * get(p.cells, step), gates[0]);
            dCandidatePart = d[2] * gates[0];
        } else {
            float h = get(p.states, step + 1);
            d[0] = CELL == TANH_CELL ? throughTanh(g, h) : h <= 0 ? 0.0 : g;
        }
    }
    put(p.newStates, 0, dh);
    put(p.newStates, 1, dc);
    if (step < 0) return;
    putGates(p.newGates, step, d);
    if (CELL == GRU_CELL) {
        put(p.newCells, step, dCandidatePart);
        d[2] = dCandidatePart;
    }
    putGates(p.through, 0, d);
}

void run(uint group) {
    own = group * THREADS + thread;
    count = p.batch * p.hidden;
    if (own >= count) return;
    sequence = own / p.hidden;
    unit = own % p.hidden;
    int length = int(load32(p.lengths, sequence));
    if (BACKWARD) backward(length);
    else forward(length);
}
