// What the two attention shaders share: their parameters, which keys a query sees, and their results.
//
// An item is a set of keys and values. Its rows are the queries of all the heads that share it, with the
// heads of one query side by side. A workgroup takes a tile of rows, some columns of the values and one
// part of the keys. It goes through those keys in blocks, with a running softmax for each row.
#include "memory.glsl"
#include "attention_weight.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = FLOAT32;
layout(constant_id = 2) const bool VECTORS = true; // every row is contiguous, and made of aligned quads
layout(constant_id = 3) const uint ROWS = 8;
layout(constant_id = 4) const uint COLUMNS = 64; // 64, 128 or 256

PARAMS {
    In q, mask, table; // the last two are optional
    Out result;
    Out states, sums; // for attention_merge.comp, in place of result
    Layout qItems, kItems, vItems, maskItems, resultItems, qHeads, maskHeads, resultHeads;
    uint qStrides[2], kStrides[2], vStrides[2], maskStrides[2], resultStride;
    uint heads, queries, keys, width, valueWidth;
    uint tiles, firstTile, slices, parts, partKeys;
    float scale;
    bool causal, maskIsBool;
    // With a table, a dispatch takes only the sequences with so many queries. Each has sequenceTiles
    // tiles or, if that is 0, as many as it needs.
    uint sequences, fewestQueries, mostQueries, sequenceTiles, window;
    uint slots;
    In pages[]; // keys and values in turn; without a table, there is one pair
};
#include "main.glsl"

#define BLOCK 64u // keys

// These are the columns of the table.
#define QUERIES 0u
#define KEYS 1u
#define RIVALS 2u
#define FIRST_TOKEN 3u
#define FIRST_PAGE 4u

// These are the same throughout a workgroup.
uint firstColumn, firstKey, endKey;
uint partial; // the place of the first row in states
uint firstPage, keysAt, valuesAt;
uint firstRival; // the first key that only its own query sees

// A row sees the keys from first up to end. One that does not exist sees none, and has no resultAt.
struct Row { uint queryAt, maskAt, resultAt, first, end; };
shared Row rows[ROWS];
shared In valueRows[BLOCK];

uint entry(uint sequence, uint column) { return load32(p.table, 5 * sequence + column); }

// firstTileOf leaves room for the tiles of the earlier sequences, with at most one spare for each.
uint firstTileOf(uint sequence) {
    return p.sequenceTiles > 0 ? sequence * p.sequenceTiles : entry(sequence, FIRST_TOKEN) * p.heads / ROWS + sequence;
}

uint sequenceOf(uint tile) {
    if (p.sequenceTiles > 0) return tile / p.sequenceTiles;
    uint low = 0, high = p.sequences;
    while (high - low > 1) {
        uint middle = (low + high) / 2;
        if (firstTileOf(middle) <= tile) low = middle;
        else high = middle;
    }
    return low;
}

// seenBy returns the first key that a query sees, and the one after the last.
uvec2 seenBy(uint query, uint queries, uint keys) {
    if (!p.causal) return uvec2(0, keys);
    uint end = max(query + 1 + keys, queries) - queries;
    uint reach = firstRival == NONE ? end : firstRival + 1;
    return uvec2(p.window > 0 ? reach - min(reach, p.window) : 0, end);
}

// start finds the work of a workgroup.
void start(uint group) {
    uint part = group % p.parts, task = group / p.parts / p.slices;
    firstColumn = group / p.parts % p.slices * COLUMNS;
    partial = task * ROWS * p.parts + part;
    // Later queries see more keys, so they go first.
    uint item = (p.firstTile + task) / p.tiles, tile = p.tiles - 1 - (p.firstTile + task) % p.tiles;
    keysAt = offsetOf(p.kItems, item);
    valuesAt = offsetOf(p.vItems, item);

    uint queries = p.queries, keys = p.keys, firstToken = 0;
    firstPage = 0;
    firstRival = NONE;
    if (isGiven(p.table)) {
        uint sequence = sequenceOf(tile);
        tile -= firstTileOf(sequence);
        queries = entry(sequence, QUERIES);
        keys = entry(sequence, KEYS);
        firstToken = entry(sequence, FIRST_TOKEN);
        firstPage = entry(sequence, FIRST_PAGE);
        if (entry(sequence, RIVALS) != 0) firstRival = keys - queries;
        if (queries < p.fewestQueries || queries > p.mostQueries) queries = 0;
    }

    uint firstRow = tile * ROWS, endRow = min(firstRow + ROWS, queries * p.heads);
    firstKey = endKey = 0;
    if (firstRow < endRow) {
        firstKey = seenBy(firstRow / p.heads, queries, keys).x + part * p.partKeys;
        endKey = min(seenBy((endRow - 1) / p.heads, queries, keys).y, firstKey + p.partKeys);
    }
    if (thread < ROWS) {
        Row row = Row(0, 0, NONE, 0, 0);
        if (firstRow + thread < endRow) {
            uint query = (firstRow + thread) / p.heads, head = (firstRow + thread) % p.heads, token = firstToken + query;
            uvec2 seen = seenBy(query, queries, keys);
            row = Row(
                offsetOf(p.qItems, item) + offsetOf(p.qHeads, head) + token * p.qStrides[0],
                offsetOf(p.maskItems, item) + offsetOf(p.maskHeads, head) + token * p.maskStrides[0],
                offsetOf(p.resultItems, item) + offsetOf(p.resultHeads, head) + token * p.resultStride,
                seen.x, seen.y);
        }
        rows[thread] = row;
    }
    barrier();
}

In rowAt(In x, uint at) { return advanced(x, uint64_t(at) * sizeOf(TYPE)); }

// findKey returns the row of a key of the block that starts at another, and notes that of its value if
// asked to. Past the last key, it finds that one.
In findKey(uint block, uint key, bool notesValue) {
    uint position = min(block + key, endKey - 1), page = position / p.slots, slot = position - page * p.slots;
    page = firstPage + 2 * page;
    if (notesValue) valueRows[key] = rowAt(p.pages[page + 1], valuesAt + slot * p.vStrides[0]);
    return rowAt(p.pages[page], keysAt + slot * p.kStrides[0]);
}

// loadQuad returns four elements of a row, with zeros from its width on.
vec4 loadQuad(In row, uint column, uint width, uint stride) {
    vec4 quad = vec4(0);
    if (VECTORS) {
        if (column < width) quad = load4(row, column / 4, TYPE);
    } else {
        for (uint i = column; i < min(column + 4, width); i++) quad[i - column] = load(row, i * stride, TYPE);
    }
    return quad;
}

vec4 loadQuery(uint row, uint column) {
    return p.scale * loadQuad(rowAt(p.q, rows[row].queryAt), column, rows[row].resultAt == NONE ? 0 : p.width, p.qStrides[1]);
}

// applyMask adjusts a score, and reports whether the row sees the key.
bool applyMask(Row row, uint key, inout float score) {
    bool seen = key >= row.first && key < min(row.end, endKey) && (key < firstRival || key == row.end - 1);
    if (seen && isGiven(p.mask)) {
        uint at = row.maskAt + key * p.maskStrides[1];
        if (p.maskIsBool) seen = load8(p.mask, at) != 0;
        else score += load(p.mask, at, TYPE);
    }
    if (!seen) score = -INFINITY;
    return seen;
}

// A hidden key has the weight -0. Its value must be skipped if it is NaN or Inf, since 0 times those is NaN.
#define HIDDEN uintBitsToFloat(0x80000000u)
bool isHidden(float weight) { return floatBitsToUint(weight) == 0x80000000u; }

// finish stores four columns of a row, given its greatest score and the total of its weights.
void finish(uint row, uint column, vec4 sum, float peak, float total) {
    uint at = rows[row].resultAt;
    column += firstColumn;
    if (p.parts > 1 && column == 0) store32x4(p.states, partial + row * p.parts, uvec4(floatBitsToUint(vec2(peak, total)), at, 0));
    if (at == NONE || column >= p.valueWidth) return;
    if (p.parts > 1) {
        store4(p.sums, (partial + row * p.parts) * ((p.valueWidth + 3) / 4) + column / 4, FLOAT32, sum);
        return;
    }
    sum = total == 0 ? vec4(0) : sum / total;
    if (VECTORS) store4(p.result, (at + column) / 4, TYPE, sum);
    else for (uint i = column; i < min(column + 4, p.valueWidth); i++) store(p.result, at + i, TYPE, sum[i - column]);
}
