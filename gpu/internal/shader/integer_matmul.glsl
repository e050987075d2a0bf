// Multiplies rows of levels by panels of bytes in tiles. The inner axis counts words of four bytes.
#include "memory.glsl"
#include "product.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint SIDE = 16;
layout(constant_id = 2) const uint QUADS = 2;

PARAMS {
    Side a, b;
    Pass pass;
    In terms; // from quantize_rows.comp
    // Each of these is absent, or has a step of 0 or 1 from one column to the next.
    In zeros, scales, biases;
    uint zeroStep, scaleStep, biasStep;
    uint flip;  // what makes a zero point signed
    uint words; // in a column, before its sum
    bool finishes; // or else the results are plain sums, to which more will be added
};
#include "main.glsl"

const bool A_ALONG = true, B_ALONG = false;
#define Quad uvec4
#define Fetched uvec4[4]
#include "tile.glsl"

Matrix a, b;

Fetched fetchA(uint line, uint k) { return fetchSquare(a, INT32, A_ALONG, line, k); }
Fetched fetchB(uint line, uint k) { return fetchSquare(b, INT32, B_ALONG, line, k); }
Quad[4] unpackB(Fetched square) { return square; }

Quad[4] unpackA(Fetched square) {
    Quad places[4];
    [[unroll]] for (uint i = 0; i < 4; i++) places[i] = Quad(square[0][i], square[1][i], square[2][i], square[3][i]);
    return places;
}

Quad multiplyAdd(Quad x, Quad y, Quad sums) { return sums + Quad(dotBytes(x.x, y.x), dotBytes(x.y, y.y), dotBytes(x.z, y.z), dotBytes(x.w, y.w)); }

// finish takes the zero points out of a sum, and scales it.
uint finish(uint row, uint col, uint sum) {
    uvec4 term = load32x4(p.terms, row);
    uint zero = uint(signedBytes((isGiven(p.zeros) ? load8(p.zeros, col * p.zeroStep) : 0) ^ p.flip).x);
    sum -= term.x * load32(b.data, indexOf(b, col, p.words)) + term.y * zero;
    if (!isGiven(p.scales)) return sum;
    precise float result = float(int(sum)) * (uintBitsToFloat(term.z) * load(p.scales, col * p.scaleStep, FLOAT32));
    result += isGiven(p.biases) ? load(p.biases, col * p.biasStep, FLOAT32) : 0;
    return floatBitsToUint(result);
}

void storeQuad(uint row, uint col, Quad sums) {
    [[dont_unroll]] for (uint i = 0; i < 4 && row < pass.rows && col + i < pass.cols; i++) {
        uint at = resultAt(row, col + i), sum = pass.adds ? sums[i] + load32(reading(pass.dst), at) : sums[i];
        store32(pass.dst, at, p.finishes ? finish(row, col + i, sum) : sum);
    }
}

void run(uint group) {
    findShare(p.pass, group, TILE, TILE);
    a = matrixOf(p.a, INT32, pass.rows);
    b = matrixOf(p.b, INT32, pass.cols);
    multiplyTile(share.row, share.col, share.from, share.to);
}
