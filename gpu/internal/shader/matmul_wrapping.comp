#version 460
// Multiplies matrices of any one integer type in tiles. The sums wrap around.
#include "memory.glsl"
#include "product.glsl"

layout(constant_id = 0) const uint THREADS = 64;
layout(constant_id = 1) const uint SIDE = 8;
layout(constant_id = 2) const uint SIZE = 4; // of an element

PARAMS {
    Side a, b;
    Pass pass;
};
#include "main.glsl"

const uint QUADS = 1;
const bool A_ALONG = true, B_ALONG = false;
#define Quad u64vec4
#define Fetched u64vec4[4]
#include "tile.glsl"

Matrix a, b;

Fetched fetch(Matrix m, uint line, uint k) {
    Fetched square;
    [[dont_unroll]] for (uint i = 0; i < 4; i++) {
        square[i] = Quad(0);
        if (k + i >= share.to) continue;
        [[unroll]] for (uint e = 0; e < 4; e++) square[i][e] = loadBits(m.data, indexOf(m, line + e, k + i), SIZE);
    }
    return square;
}

Fetched fetchA(uint line, uint k) { return fetch(a, line, k); }
Fetched fetchB(uint line, uint k) { return fetch(b, line, k); }
Quad[4] unpackA(Fetched square) { return square; }
Quad[4] unpackB(Fetched square) { return square; }
Quad multiplyAdd(Quad x, Quad y, Quad sums) { return SIZE == 8 ? x * y + sums : Quad(uvec4(x) * uvec4(y) + uvec4(sums)); }

void storeQuad(uint row, uint col, Quad sums) {
    [[dont_unroll]] for (uint i = 0; i < 4 && row < pass.rows && col + i < pass.cols; i++) {
        uint at = resultAt(row, col + i);
        storeBits(pass.dst, at, SIZE, pass.adds ? sums[i] + loadBits(reading(pass.dst), at, SIZE) : sums[i]);
    }
}

void run(uint group) {
    findShare(p.pass, group, TILE, TILE);
    a = matrixOf(p.a, pass.type, pass.rows);
    b = matrixOf(p.b, pass.type, pass.cols);
    multiplyTile(share.row, share.col, share.from, share.to);
}
