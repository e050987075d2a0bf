#version 460
// Fills one panel of a packed matrix in each workgroup. See op.PanelCols.
#include "memory.glsl"
#include "product.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = FLOAT32;

PARAMS {
    In src;
    Out panels;
    uint rows, cols, down, across;
};
#include "main.glsl"

shared int sums[PANEL_COLS];

void run(uint panel) {
    uint place = thread % PANEL_COLS, col = panel * PANEL_COLS + place;
    uint steps = TYPE == FLOAT32 ? p.rows : (p.rows + 3) / 4, first = panel * (TYPE == FLOAT32 ? steps : steps + 1);
    if (thread < PANEL_COLS) sums[thread] = 0;
    barrier();
    int sum = 0;
    for (uint step = thread / PANEL_COLS; step < steps; step += THREADS / PANEL_COLS) {
        uint word = 0;
        if (col < p.cols && TYPE == FLOAT32) word = load32(p.src, step * p.down + col * p.across);
        [[unroll]] for (uint i = 0; i < 4; i++) {
            uint row = 4 * step + i;
            if (TYPE != FLOAT32 && col < p.cols && row < p.rows) word |= (load8(p.src, row * p.down + col * p.across) ^ (TYPE == UINT8 ? 0x80u : 0)) << 8 * i;
        }
        store32(p.panels, (first + step) * PANEL_COLS + place, word);
        sum += total(signedBytes(word));
    }
    if (TYPE == FLOAT32) return;
    atomicAdd(sums[place], sum);
    barrier();
    if (thread < PANEL_COLS) store32(p.panels, (first + steps) * PANEL_COLS + thread, uint(sums[thread]));
}
