#version 460
// One pass of a merge sort that keeps only the first entries of each sorted run. An entry is a key and
// the position of its element, so no two are equal and the sort is stable.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const bool WIDE = false;   // keys have 64 bits
layout(constant_id = 2) const bool MERGES = false; // pairs of runs, where it would sort tiles

PARAMS {
    In src;
    In entries;            // from the pass before, or none to make them from src
    Out sorted;            // for the pass after, or none to write the results
    Out values, positions; // the results. With no values, positions gets the whole entries
    Layout starts, dstStarts;
    uint srcType, srcStep, dstStep;
    uint lines, count, sortedCount; // the counts are of the entries of one line
    uint width;                     // of a run, or of a tile, which is a power of two
    uint kept;                      // of each tile, or of each pair of runs
    uint limit;                     // if not 0, the elements are indices, and the key of one that is not below this is ~0
    bool descending;
};
#include "main.glsl"
#include "order.glsl"

const uint TILE = 2048, MERGED = 8; // as in Go

// An entry is the high word of its key, the low word if that is WIDE, and its position.
const uvec3 LAST = uvec3(~0u);

bool isBefore(uvec3 a, uvec3 b) {
    if (a.x != b.x) return a.x < b.x;
    return WIDE && a.y != b.y ? a.y < b.y : a.z < b.z;
}

uvec2 keyAt(uint at) {
    if (WIDE) {
        uint64_t bits = load64(p.src, at), magnitude = bits & ~SIGN64;
        if (p.srcType == INT64) return unpackUint2x32(integerKey(int64_t(bits))).yx;
        return unpackUint2x32(magnitude > 0x7fful << 52 ? ~0ul : bits == magnitude ? SIGN64 + magnitude : SIGN64 - magnitude).yx;
    }
    if (isFloat(p.srcType)) return uvec2(floatKey(floatBitsToUint(load(p.src, at, p.srcType))), 0);
    int64_t v = loadInt(p.src, at, p.srcType);
    return uvec2(p.limit == 0 ? uint(v) ^ 0x80000000u : uint64_t(v) < p.limit ? uint(v) : ~0u, 0);
}

uvec3 loadEntry(uint line, uint i) {
    uint at = line * p.count + i;
    return WIDE ? load32x4(p.entries, at).xyz : load32x2(p.entries, at).xxy;
}

void emit(uint line, uint i, uvec3 entry) {
    if (isGiven(p.sorted)) {
        if (WIDE) store32x4(p.sorted, line * p.sortedCount + i, entry.xyzz);
        else store32x2(p.sorted, line * p.sortedCount + i, entry.xz);
        return;
    }
    uint size = sizeOf(p.srcType), at = offsetOf(p.dstStarts, line) + i * p.dstStep;
    if (!isGiven(p.values)) {
        store32x2(p.positions, at, entry.xz);
        return;
    }
    uint64_t bits = loadBits(p.src, offsetOf(p.starts, line) + entry.z * p.srcStep, size);
    storeBits(p.values, at, size, p.srcType == BOOL ? uint64_t(bits != 0) : bits);
    store64(p.positions, at, uint64_t(entry.z));
}

shared uvec2 tile[MERGES ? 1 : TILE];
shared uint lowWords[WIDE && !MERGES ? TILE : 1];

uvec3 held(uint i) { return uvec3(tile[i].x, WIDE ? lowWords[i] : 0, tile[i].y); }

void hold(uint i, uvec3 entry) {
    tile[i] = entry.xz;
    if (WIDE) lowWords[i] = entry.y;
}

void order(uint i, uint k) {
    uvec3 a = held(i), b = held(k);
    if (isBefore(b, a)) {
        hold(i, b);
        hold(k, a);
    }
}

// sortHeld is a bitonic sort of each tile among so many entries. Once runs are as long as what is kept,
// it drops the second half of each merge.
void sortHeld(uint total) {
    uint longest = 1 << findMSB(2 * p.kept - 1);
    for (uint size = 2; size <= p.width; size *= 2) {
        uint blocks = total >> findLSB(size), sorted = min(size / 2, longest);
        for (uint pair = thread; pair < blocks * sorted; pair += THREADS) {
            uint first = (pair >> findLSB(sorted)) * size, i = pair & (sorted - 1);
            order(first + i, first + size / 2 + sorted - 1 - i);
        }
        barrier();
        uint pairs = min(size, longest) / 2; // in each block
        for (uint apart = sorted / 2; apart > 0; apart /= 2) {
            for (uint pair = thread; pair < blocks * pairs; pair += THREADS) {
                uint i = pair & (pairs - 1), at = (pair >> findLSB(pairs)) * size + 2 * i - (i & (apart - 1));
                order(at, at + apart);
            }
            barrier();
        }
    }
}

// sortTiles sorts one tile of a long line, or several short lines.
void sortTiles(uint group) {
    uint widthLog = findLSB(p.width), tiles = (p.count + p.width - 1) >> widthLog, block = group / tiles;
    uint part = group - block * tiles, firstLine = block * (TILE >> widthLog), from = part * p.width;
    uint total = min(TILE >> widthLog, p.lines - firstLine) << widthLog;
    for (uint slot = thread; slot < total; slot += THREADS) {
        uint line = firstLine + (slot >> widthLog), i = from + (slot & (p.width - 1));
        if (i >= p.count) hold(slot, LAST);
        else if (isGiven(p.entries)) hold(slot, loadEntry(line, i));
        else hold(slot, uvec3(keyAt(offsetOf(p.starts, line) + i * p.srcStep) ^ (p.descending ? ~0u : 0u), i));
    }
    barrier();
    sortHeld(total);
    for (uint slot = thread; slot < total; slot += THREADS) {
        uint i = slot & (p.width - 1);
        if (i < min(p.kept, p.count - from)) emit(firstLine + (slot >> widthLog), part * p.kept + i, held(slot));
    }
}

// mergeRuns makes MERGED neighbouring entries of the merge of two runs. A binary search finds how many
// of the entries before those come from each run.
void mergeRuns(uint task) {
    uint perPair = (p.kept + MERGED - 1) / MERGED, pairs = (p.sortedCount + p.kept - 1) / p.kept;
    uint line = task / perPair / pairs, pair = task / perPair % pairs, from = task % perPair * MERGED;
    uint a = pair * 2 * p.width, b = min(a + p.width, p.count), aCount = b - a, bCount = min(p.width, p.count - b);
    uint to = min(from + MERGED, min(p.kept, aCount + bCount));
    if (line >= p.lines || from >= to) return;
    uint i = from - min(from, bCount);
    for (uint high = min(from, aCount); i < high;) {
        uint middle = (i + high) / 2;
        if (isBefore(loadEntry(line, a + middle), loadEntry(line, b + from - 1 - middle))) i = middle + 1;
        else high = middle;
    }
    for (uint n = from; n < to; n++) {
        uvec3 x = LAST, y = LAST;
        if (i < aCount) x = loadEntry(line, a + i);
        if (n - i < bCount) y = loadEntry(line, b + n - i);
        bool takesFirst = isBefore(x, y);
        emit(line, pair * p.kept + n, takesFirst ? x : y);
        i += uint(takesFirst);
    }
}

void run(uint group) {
    if (MERGES) mergeRuns(group * THREADS + thread);
    else sortTiles(group);
}
