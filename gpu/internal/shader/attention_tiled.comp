#version 460
// Attention for tiles of 64 rows. Both products go through shared memory, and each thread holds four rows.
#include "attention.glsl"

#define SIDE 16u // of the square of threads
#define DEPTH 16u // of the queries and keys that are staged at once
#define PITCH 66u // which spreads the writes of neighbouring threads over the banks
#define STAGED_VALUES 512u // quads
const uint QUADS = COLUMNS / 4;
const uint OWN_QUADS = QUADS / SIDE;
const uint STAGED_KEYS = STAGED_VALUES / QUADS;

shared vec4 stage[8 * PITCH]; // queries and keys, or values
shared vec4 weights[SIDE][BLOCK]; // a vector has four rows
shared vec4 exchanged[SIDE][SIDE];
shared uint hasNonFinite; // whether any value so far was

#define across (thread % SIDE)
#define down (thread / SIDE)

// scoreBlock returns the thread's four rows for the keys across, across + SIDE and so on.
mat4 scoreBlock(uint block) {
    uint line = thread / 4, quad = thread % 4;
    In keyRow = findKey(block, line, quad == 0);
    mat4 scores = mat4(0);
    // Each round loads the next round's quads while it multiplies.
    vec4 query = vec4(0), key = vec4(0);
    for (uint column = 0; column < p.width + DEPTH; column += DEPTH) {
        stage[quad * PITCH + line] = query;
        stage[(4 + quad) * PITCH + line] = key;
        barrier();
        query = loadQuery(line, column + 4 * quad);
        key = loadQuad(keyRow, column + 4 * quad, p.width, p.kStrides[1]);
        for (uint i = 0; column > 0 && i < 4; i++) {
            uint at = i * PITCH + 4 * down;
            mat4 queries = transpose(mat4(stage[at], stage[at + 1], stage[at + 2], stage[at + 3]));
            [[unroll]] for (uint j = 0; j < 4; j++) {
                vec4 k = stage[(4 + i) * PITCH + across + j * SIDE];
                [[unroll]] for (uint d = 0; d < 4; d++) scores[j] += queries[d] * k[d];
            }
        }
        barrier();
    }
    return scores;
}

void stageValues(uint from) {
    [[unroll]] for (uint i = 0; i < STAGED_VALUES / 256; i++) {
        uint at = thread + 256 * i;
        vec4 value = loadQuad(valueRows[from + at / QUADS], firstColumn + at % QUADS * 4, p.valueWidth, p.vStrides[1]);
        if (any(equal(floatBitsToUint(value) & 0x7f800000u, uvec4(0x7f800000u)))) atomicOr(hasNonFinite, 1);
        stage[at] = value;
    }
}

void run(uint group) {
    if (thread == 0) hasNonFinite = 0;
    start(group);
    vec4 peaks = vec4(LOWEST), totals = vec4(0); // the totals are of the thread's own keys
    mat4 sums[OWN_QUADS]; // a quad of each row
    [[unroll]] for (uint c = 0; c < OWN_QUADS; c++) sums[c] = mat4(0);

    for (uint block = firstKey; block < endKey; block += BLOCK) {
        mat4 scores = scoreBlock(block);
        uint seen = 0;
        [[unroll]] for (uint i = 0; i < 4; i++) {
            Row row = rows[4 * down + i];
            [[unroll]] for (uint j = 0; j < 4; j++) {
                float score = scores[j][i];
                seen |= uint(applyMask(row, block + across + j * SIDE, score)) << 4 * j + i;
                scores[j][i] = score;
            }
        }
        exchanged[down][across] = max(max(scores[0], scores[1]), max(scores[2], scores[3]));
        barrier();
        vec4 earlier = peaks;
        for (uint i = 0; i < SIDE; i++) peaks = max(peaks, exchanged[down][i]);
        [[unroll]] for (uint i = 0; i < 4; i++) {
            float factor = weigh(earlier[i], peaks[i]);
            totals[i] *= factor;
            [[unroll]] for (uint c = 0; c < OWN_QUADS; c++) sums[c][i] *= factor;
        }
        [[unroll]] for (uint j = 0; j < 4; j++) {
            vec4 weight;
            [[unroll]] for (uint i = 0; i < 4; i++) weight[i] = (seen >> 4 * j + i & 1) != 0 ? weigh(scores[j][i], peaks[i]) : HIDDEN;
            weights[down][across + j * SIDE] = weight;
            totals += weight;
        }

        uint keys = min(BLOCK, endKey - block);
        for (uint from = 0; from < keys; from += STAGED_KEYS) {
            stageValues(from);
            barrier();
            uint staged = min(STAGED_KEYS, keys - from);
            if (hasNonFinite == 0) {
                for (uint key = 0; key < staged; key++) {
                    vec4 weight = weights[down][from + key];
                    [[unroll]] for (uint c = 0; c < OWN_QUADS; c++) sums[c] += outerProduct(stage[key * QUADS + across + c * SIDE], weight);
                }
            } else {
                for (uint key = 0; key < staged; key++) {
                    vec4 weight = weights[down][from + key];
                    [[unroll]] for (uint c = 0; c < OWN_QUADS; c++) {
                        vec4 value = stage[key * QUADS + across + c * SIDE];
                        [[unroll]] for (uint i = 0; i < 4; i++) sums[c][i] += isHidden(weight[i]) ? vec4(0) : weight[i] * value;
                    }
                }
            }
            barrier();
        }
    }

    exchanged[down][across] = totals;
    barrier();
    totals = vec4(0);
    for (uint i = 0; i < SIDE; i++) totals += exchanged[down][i];
    [[unroll]] for (uint i = 0; i < 4; i++) {
        [[unroll]] for (uint c = 0; c < OWN_QUADS; c++) finish(4 * down + i, 4 * (across + c * SIDE), sums[c][i], peaks[i], totals[i]);
    }
}
