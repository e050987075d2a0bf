// Multiplies rounded rows by blocks in tiles. Each of SIDE × SIDE threads sums ROWS rows by four columns, which
// lie SIDE apart. A step unpacks one span of weights in each thread, and shares them through shared memory.
#include "memory.glsl"
#include "product.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint ROWS = 4;
layout(constant_id = 2) const uint FORMAT = 1;

PARAMS {
    In levels, terms, blocks;
    Pass pass;
    uint rowSpans, rowBytes;
};
#include "main.glsl"
#include "blocks.glsl"

const uint SIDE = 16, TILE_ROWS = ROWS * SIDE, TILE_COLS = 4 * SIDE, STEP = 4;

// The columns come first, then the rows. An odd pitch keeps the spans of one line in different banks.
const uint PITCH = TILE_COLS + TILE_ROWS + 1;
shared uvec4 stagedLevels[2 * STEP * PITCH];
shared vec2 stagedTerms[STEP * PITCH];

void stage(uint line, uint span, Span s) {
    stagedLevels[2 * span * PITCH + line] = s.low;
    stagedLevels[(2 * span + 1) * PITCH + line] = s.high;
    stagedTerms[span * PITCH + line] = s.terms;
}

Span staged(uint line, uint span) {
    return Span(stagedLevels[2 * span * PITCH + line], stagedLevels[(2 * span + 1) * PITCH + line], stagedTerms[span * PITCH + line]);
}

void run(uint group) {
    findShare(p.pass, group, TILE_ROWS, TILE_COLS);
    uint x = thread % SIDE, y = thread / SIDE, line = thread / STEP, own = thread % STEP, end = share.to / 32;
    uint start = min(share.col + line, pass.cols - 1) * p.rowBytes;
    vec4 sums[ROWS];
    [[unroll]] for (uint r = 0; r < ROWS; r++) sums[r] = vec4(0);

    for (uint first = share.from / 32; first < end; first += STEP) {
        if (first + own < end) {
            stage(line, own, loadSpan(p.blocks, start, first + own));
            [[unroll]] for (uint i = 0; i < TILE_ROWS; i += TILE_COLS) {
                uint span = min(share.row + i + line, pass.rows - 1) * p.rowSpans + first + own;
                if (i + line < TILE_ROWS) stage(TILE_COLS + i + line, own, loadRounded(p.levels, p.terms, span));
            }
        }
        barrier();
        for (uint span = 0; span < min(STEP, end - first); span++) {
            Span w[4];
            [[unroll]] for (uint c = 0; c < 4; c++) w[c] = staged(c * SIDE + x, span);
            [[unroll]] for (uint r = 0; r < ROWS; r++) {
                Span row = staged(TILE_COLS + r * SIDE + y, span);
                [[unroll]] for (uint c = 0; c < 4; c++) sums[r][c] = addProduct(w[c], row, sums[r][c]);
            }
        }
        barrier();
    }
    [[unroll]] for (uint r = 0; r < ROWS; r++) {
        [[unroll]] for (uint c = 0; c < 4; c++) storeResult(share.row + r * SIDE + y, share.col + c * SIDE + x, FLOAT32, sums[r][c]);
    }
}
