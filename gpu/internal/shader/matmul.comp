#version 460
// Multiplies matrices of floats in tiles. The result has the type of A.
#include "memory.glsl"
#include "product.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint SIDE = 16;
layout(constant_id = 2) const uint QUADS = 2;
layout(constant_id = 3) const uint A_TYPE = FLOAT32;
layout(constant_id = 4) const uint B_TYPE = FLOAT32;
layout(constant_id = 5) const bool A_ALONG = true;
layout(constant_id = 6) const bool B_ALONG = true;

PARAMS {
    Side a, b;
    Pass pass;
};
#include "main.glsl"

#define Quad vec4
#define Fetched uvec4[4]
#include "tile.glsl"

Matrix a, b;

Fetched fetchA(uint line, uint k) { return fetchSquare(a, A_TYPE, A_ALONG, line, k); }
Fetched fetchB(uint line, uint k) { return fetchSquare(b, B_TYPE, B_ALONG, line, k); }
Quad[4] unpackA(Fetched square) { return widenSquare(square, A_TYPE, A_ALONG); }
Quad[4] unpackB(Fetched square) { return widenSquare(square, B_TYPE, B_ALONG); }
Quad multiplyAdd(Quad x, Quad y, Quad sums) { return fma(x, y, sums); }
void storeQuad(uint row, uint col, Quad sums) { storeResults(row, col, A_TYPE, sums); }

void run(uint group) {
    findShare(p.pass, group, TILE, TILE);
    a = matrixOf(p.a, A_TYPE, pass.rows);
    b = matrixOf(p.b, B_TYPE, pass.cols);
    multiplyTile(share.row, share.col, share.from, share.to);
}
