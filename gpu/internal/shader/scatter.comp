#version 460
// Scatter, ScatterAdd and SpreadWeighted, by indices that sort.comp has sorted. Equal indices then make
// a run, in their first order, and one thread does the whole of a run for one column. A column is a line
// of the values along the axis. A dispatch takes a window of the sorted entries of every column.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint SIZE = 4;     // of an element that is written
layout(constant_id = 2) const uint TYPE = 0;     // of elements that are added, or 0 to write them
layout(constant_id = 3) const bool WEIGHTED = false;

PARAMS {
    In entries, values;
    In weights;  // for each entry's position. So many neighbouring positions as there are terms share a value
    In carried;  // for each column, the sum of a run that began before the window
    Out carry;   // and of one that goes on after it
    Out table;
    Layout entryStarts, valueStarts, tableStarts; // of the columns
    uint columns, inner; // inner counts the columns that lie within one step along the axis
    uint count, from, to, terms, entryStep, valueStep, tableStep;
    bool areBools;
};
#include "main.glsl"

const uint BATCH = 8;

uint entryStart, valueStart;

uint indexAt(uint slot) { return load32x2(p.entries, entryStart + slot * p.entryStep).x; }
uint positionAt(uint slot) { return load32x2(p.entries, entryStart + slot * p.entryStep).y; }

// A number is an integer, or the bits of a float32.
uint64_t numberAt(In x, uint at) { return isFloat(TYPE) ? uint64_t(floatBitsToUint(load(x, at, TYPE))) : uint64_t(loadInt(x, at, TYPE)); }

float asFloat(uint64_t number) { return uintBitsToFloat(uint(number)); }

uint64_t plus(uint64_t a, uint64_t b) {
    precise float sum = asFloat(a) + asFloat(b);
    return isFloat(TYPE) ? uint64_t(floatBitsToUint(sum)) : a + b;
}

uint64_t termAt(uint slot) {
    uint position = positionAt(slot);
    if (!WEIGHTED) return numberAt(p.values, valueStart + position * p.valueStep);
    float weight = load(p.weights, position, TYPE), value = load(p.values, valueStart + position / p.terms * p.valueStep, TYPE);
    return uint64_t(floatBitsToUint(weight == 0 ? 0 : weight * value));
}

// runEnd returns the first slot after a run, or the end of the window.
uint runEnd(uint slot, uint index) {
    uint reach = 1;
    while (slot + reach < p.to && indexAt(slot + reach) == index) reach *= 2;
    uint low = slot + reach / 2 + 1, high = min(slot + reach, p.to);
    while (low < high) {
        uint middle = (low + high) / 2;
        if (indexAt(middle) == index) low = middle + 1;
        else high = middle;
    }
    return low;
}

uint64_t addRun(uint64_t sum, uint slot, uint end) {
    // The sums wait for each other, but the loads of a batch do not.
    for (; slot + BATCH <= end; slot += BATCH) {
        uint64_t terms[BATCH];
        [[unroll]] for (uint i = 0; i < BATCH; i++) terms[i] = termAt(slot + i);
        [[unroll]] for (uint i = 0; i < BATCH; i++) sum = plus(sum, terms[i]);
    }
    for (; slot < end; slot++) sum = plus(sum, termAt(slot));
    return sum;
}

void run(uint group) {
    uint task = group * THREADS + thread, window = p.to - p.from, row = task / p.inner, outer = row / window;
    if (task >= p.columns * window) return;
    uint column = outer * p.inner + task - row * p.inner, slot = p.from + row - outer * window;
    entryStart = offsetOf(p.entryStarts, column);
    uint index = indexAt(slot);
    if (index == ~0u) return;
    bool isFirst = slot == 0 || indexAt(slot - 1) != index;
    if (TYPE == 0 ? slot + 1 < p.count && indexAt(slot + 1) == index : !isFirst && slot != p.from) return;

    valueStart = offsetOf(p.valueStarts, column);
    uint at = offsetOf(p.tableStarts, column) + index * p.tableStep;
    if (TYPE == 0) {
        uint64_t bits = loadBits(p.values, valueStart + positionAt(slot) * p.valueStep, SIZE);
        storeBits(p.table, at, SIZE, SIZE == 1 && p.areBools ? uint64_t(bits != 0) : bits);
        return;
    }
    uint end = runEnd(slot, index);
    uint64_t sum = addRun(isFirst ? numberAt(reading(p.table), at) : load64(p.carried, column), slot, end);
    if (end == p.to && end < p.count && indexAt(end) == index) store64(p.carry, column, sum);
    else if (isFloat(TYPE)) store(p.table, at, TYPE, asFloat(sum));
    else storeBits(p.table, at, SIZE, sum);
}
