#version 460
// Attention for at most 8 rows of at most 256 elements, as in decoding. Memory sets its speed, so keys and
// values go straight to registers, and each is loaded once for all the rows.
#include "attention.glsl"

#define QUERY_QUADS 64u
#define PITCH 72u // which spreads the writes of neighbouring threads over the banks
const uint QUADS = COLUMNS / 4;
const uint LANES = THREADS / QUADS; // the keys whose values are loaded at once
const uint OWN_ROWS = (ROWS + 3) / 4; // in the softmax, where a thread has one key of every fourth row

shared vec4 queries[ROWS][QUERY_QUADS];
shared float dots[ROWS][4 * PITCH]; // four threads share each score
shared float weights[ROWS][BLOCK]; // scores at first, and totals at last
shared float highest[ROWS][8];
shared float factors[ROWS]; // peaks at last
shared vec4 laneSums[THREADS];

void scoreBlock(uint block) {
    uint key = thread / 4, lane = thread % 4;
    In keyRow = findKey(block, key, lane == 0);
    float sums[ROWS];
    [[unroll]] for (uint r = 0; r < ROWS; r++) sums[r] = 0;
    for (uint quad = lane; 4 * quad < p.width; quad += 16) {
        mat4 k;
        [[unroll]] for (uint i = 0; i < 4; i++) k[i] = loadQuad(keyRow, 4 * (quad + 4 * i), p.width, p.kStrides[1]);
        [[unroll]] for (uint r = 0; r < ROWS; r++) {
            [[unroll]] for (uint i = 0; i < 4; i++) sums[r] += dot(queries[r][quad + 4 * i], k[i]);
        }
    }
    [[unroll]] for (uint r = 0; r < ROWS; r++) dots[r][lane * PITCH + key] = sums[r];
}

void run(uint group) {
    start(group);
    for (uint i = thread; i < ROWS * QUERY_QUADS; i += THREADS) queries[i / QUERY_QUADS][i % QUERY_QUADS] = loadQuery(i / QUERY_QUADS, i % QUERY_QUADS * 4);
    uint key = thread % BLOCK, firstRow = thread / BLOCK, quad = thread % QUADS, lane = thread / QUADS;
    vec2 peaks = vec2(LOWEST), totals = vec2(0);
    vec4 sums[ROWS];
    [[unroll]] for (uint r = 0; r < ROWS; r++) sums[r] = vec4(0);
    barrier();

#define EACH_OWN_ROW [[unroll]] for (uint i = 0, r = firstRow; i < OWN_ROWS; i++, r += 4) if (r < ROWS)
    for (uint block = firstKey; block < endKey; block += BLOCK) {
        scoreBlock(block);
        barrier();
        vec2 scores = vec2(0);
        bvec2 seen = bvec2(false);
        EACH_OWN_ROW {
            float score = dots[r][key] + dots[r][PITCH + key] + dots[r][2 * PITCH + key] + dots[r][3 * PITCH + key];
            seen[i] = applyMask(rows[r], block + key, score);
            weights[r][key] = scores[i] = score;
        }
        barrier();
        EACH_OWN_ROW if (key < 8) {
            float peak = scores[i];
            for (uint other = key + 8; other < BLOCK; other += 8) peak = max(peak, weights[r][other]);
            highest[r][key] = peak;
        }
        barrier();
        EACH_OWN_ROW {
            float earlier = peaks[i];
            for (uint other = 0; other < 8; other++) peaks[i] = max(peaks[i], highest[r][other]);
            float factor = weigh(earlier, peaks[i]), weight = seen[i] ? weigh(scores[i], peaks[i]) : HIDDEN;
            totals[i] = totals[i] * factor + weight;
            weights[r][key] = weight;
            if (key == 0) factors[r] = factor;
        }
        barrier();
        [[unroll]] for (uint r = 0; r < ROWS; r++) sums[r] *= factors[r];
        for (uint from = lane; from < min(BLOCK, endKey - block); from += 4 * LANES) {
            mat4 v;
            [[unroll]] for (uint i = 0; i < 4; i++) v[i] = loadQuad(valueRows[from + i * LANES], firstColumn + 4 * quad, p.valueWidth, p.vStrides[1]);
            [[unroll]] for (uint r = 0; r < ROWS; r++) {
                [[unroll]] for (uint i = 0; i < 4; i++) {
                    float weight = weights[r][from + i * LANES];
                    sums[r] += isHidden(weight) ? vec4(0) : weight * v[i];
                }
            }
        }
        barrier();
    }

    EACH_OWN_ROW {
        weights[r][key] = totals[i];
        if (key == 0) factors[r] = peaks[i];
    }
    for (uint r = 0; r < ROWS; r++) {
        // Indexing sums by r would move it out of the registers.
        vec4 sum = sums[0];
        [[unroll]] for (uint other = 1; other < ROWS; other++) sum = other == r ? sums[other] : sum;
        laneSums[thread] = sum;
        barrier();
        if (lane == 0) {
            float total = 0;
            for (uint other = 0; other < BLOCK; other++) total += weights[r][other];
            for (uint other = 1; other < LANES; other++) sum += laneSums[other * QUADS + quad];
            finish(r, 4 * quad, sum, factors[r], total);
        }
        barrier();
    }
}
