// Multiplies a few rounded rows by blocks. Neighbouring lanes take neighbouring spans of four rows of the
// weights, so each byte of those comes from memory once, and each span of activations serves four of them.
#include "memory.glsl"
#include "product.glsl"

layout(constant_id = 0) const uint THREADS = 128;
layout(constant_id = 1) const uint ROWS = 1;
layout(constant_id = 2) const uint LANES = 32;
layout(constant_id = 3) const uint FORMAT = 1;

PARAMS {
    In levels, terms, blocks;
    Pass pass;
    uint rowSpans, rowBytes;
};
#include "main.glsl"
#include "blocks.glsl"
#include "strip.glsl"

void run(uint group) {
    beginStrip(p.pass, group, true);
    In levels = p.levels, terms = p.terms, blocks = p.blocks;
    uint col = share.col + 4 * quad, rowSpans = p.rowSpans;
    uvec4 starts = min(col + uvec4(0, 1, 2, 3), pass.cols - 1) * p.rowBytes;
    for (uint span = share.from / 32 + lane; span < share.to / 32 && col < pass.cols; span += LANES) {
        Span w[4];
        [[unroll]] for (uint c = 0; c < 4; c++) w[c] = loadSpan(blocks, starts[c], span);
        [[unroll]] for (uint r = 0; r < ROWS; r++) {
            Span x = loadRounded(levels, terms, min(share.row + r, pass.rows - 1) * rowSpans + inside(span, rowSpans));
            [[unroll]] for (uint c = 0; c < 4; c++) sums[r][c] = addProduct(w[c], x, sums[r][c]);
        }
    }
    finishStrip(true, FLOAT32);
}
