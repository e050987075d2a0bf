#version 460
// Multiplies a few rows of floats by a matrix. The result has the type of A.
#include "memory.glsl"
#include "product.glsl"

layout(constant_id = 0) const uint THREADS = 128;
layout(constant_id = 1) const uint ROWS = 1;
layout(constant_id = 2) const uint LANES = 32;
layout(constant_id = 3) const uint A_TYPE = FLOAT32;
layout(constant_id = 4) const uint B_TYPE = FLOAT32;
layout(constant_id = 5) const bool B_ALONG = true;

PARAMS {
    Side a, b;
    Pass pass;
};
#include "main.glsl"
#include "strip.glsl"

void run(uint group) {
    beginStrip(p.pass, group, B_ALONG);
    Matrix a = matrixOf(p.a, A_TYPE, pass.rows), b = matrixOf(p.b, B_TYPE, pass.cols);
    uint col = share.col + 4 * quad;
    for (uint k = share.from + 4 * lane; k < share.to && col < pass.cols; k += 4 * LANES) {
        uvec4 square[4] = fetchSquare(b, B_TYPE, B_ALONG, col, k), rows[ROWS];
        if (a.isAligned && k + 4 <= share.to) {
            [[unroll]] for (uint r = 0; r < ROWS; r++) rows[r] = fetchWhole(a, A_TYPE, share.row + r, inside(k, share.to));
        } else {
            [[unroll]] for (uint r = 0; r < ROWS; r++) rows[r] = fetchApart(a, A_TYPE, true, share.row + r, k);
        }
        vec4 w[4] = widenSquare(square, B_TYPE, B_ALONG);
        [[unroll]] for (uint r = 0; r < ROWS; r++) {
            vec4 x = widenQuad(rows[r], A_TYPE);
            [[unroll]] for (uint i = 0; i < 4; i++) sums[r] = fma(vec4(x[i]), w[i], sums[r]);
        }
    }
    finishStrip(B_ALONG, A_TYPE);
}
