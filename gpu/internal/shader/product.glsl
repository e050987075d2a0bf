// What all products share: which part of the result a workgroup computes, and how it reads the operands.
// A quad is four neighbouring elements, and a square is four lines by four places on the inner axis.

#include "bytes.glsl"

// These are described in product.go.
struct Side { In data; Layout batch; uint lineStep, panelStep, depthStep; bool isAligned; };
struct Pass { Out dst; uint type, batches, rows, cols, down, across, from, to, partDepth, firstGroup; bool adds, isAligned; };

#define PANEL_COLS 16u

// A Share is the work of one workgroup: a tile of one matrix of the result, over a range of the inner axis.
struct Share { uint item, row, col, from, to, offset; };

Pass pass;
Share share;

// findShare sets those two.
void findShare(Pass given, uint group, uint tileRows, uint tileCols) {
    pass = given;
    group += pass.firstGroup;
    uint down = (pass.rows + tileRows - 1) / tileRows, across = (pass.cols + tileCols - 1) / tileCols;
    uint matrix = group / (down * across), tile = group % (down * across);
    // Workgroups go down bands of tiles, so that those that run together find both operands in the cache.
    const uint band = 8;
    uint top = tile / (band * across) * band, height = min(band, down - top), inBand = tile - top * across;
    uint from = min(pass.from + matrix / pass.batches * pass.partDepth, pass.to);
    share = Share(matrix % pass.batches, (top + inBand % height) * tileRows, inBand / height * tileCols,
        from, min(from + pass.partDepth, pass.to), matrix * pass.rows * pass.cols);
}

uint resultAt(uint row, uint col) { return share.offset + row * pass.down + col * pass.across; }

// storeResult stores a sum, if the result has that element. Partial sums are float32, whatever its type.
void storeResult(uint row, uint col, uint type, float sum) {
    if (row >= pass.rows || col >= pass.cols) return;
    uint at = resultAt(row, col);
    if (type != FLOAT32 && pass.type != FLOAT32) store(pass.dst, at, type, sum);
    else store(pass.dst, at, FLOAT32, pass.adds ? sum + load(reading(pass.dst), at, FLOAT32) : sum);
}

void storeResults(uint row, uint col, uint type, vec4 sums) {
    if (!pass.isAligned) {
        [[dont_unroll]] for (uint i = 0; i < 4; i++) storeResult(row, col + i, type, sums[i]);
    } else if (row < pass.rows && col < pass.cols) {
        if (type != FLOAT32 && pass.type != FLOAT32) store4(pass.dst, resultAt(row, col) / 4, type, sums);
        else store4(pass.dst, resultAt(row, col) / 4, FLOAT32, sums);
    }
}

// A Matrix is one item of a Side's batch. It is read in quads along the inner axis, or else across its lines.
struct Matrix { In data; uint lines, lineStep, panelStep, depthStep; bool isAligned; };

Matrix matrixOf(Side s, uint type, uint lines) {
    In data = advanced(s.data, uint64_t(offsetOf(s.batch, share.item)) * sizeOf(type));
    return Matrix(data, lines, s.lineStep, s.panelStep, s.depthStep, s.isAligned);
}

// A line past the last stands for the last. Its results are never stored.
uint indexOf(Matrix m, uint line, uint k) {
    line = min(line, m.lines - 1);
    return line / PANEL_COLS * m.panelStep + line % PANEL_COLS * m.lineStep + k * m.depthStep;
}

// The fetches return quads as they lie in memory, in the first words of a uvec4. They convert nothing, so
// that a thread need not wait for them. Past the share's range of the inner axis, they give zeros.

uvec4 fetchWhole(Matrix m, uint type, uint line, uint k) {
    uint at = indexOf(m, line, k) / 4;
    if (sizeOf(type) == 4) return load32x4(m.data, at);
    if (sizeOf(type) == 2) return uvec4(load32x2(m.data, at), 0, 0);
    return uvec4(load32(m.data, at), 0, 0, 0);
}

uvec4 fetchApart(Matrix m, uint type, bool along, uint line, uint k) {
    uvec4 e;
    [[unroll]] for (uint i = 0; i < 4; i++) {
        uint depth = along ? k + i : k;
        uint bits = uint(loadBits(m.data, indexOf(m, along ? line : line + i, min(depth, share.to - 1)), sizeOf(type)));
        e[i] = depth < share.to ? bits : 0;
    }
    if (sizeOf(type) == 4) return e;
    if (sizeOf(type) == 2) return uvec4(e.xz | e.yw << 16, 0, 0);
    return uvec4(e.x | e.y << 8 | e.z << 16 | e.w << 24, 0, 0, 0);
}

uvec4 fetchQuad(Matrix m, uint type, bool along, uint line, uint k) {
    if (m.isAligned && (along ? k + 4 <= share.to : k < share.to && line + 4 <= m.lines)) return fetchWhole(m, type, line, k);
    return fetchApart(m, type, along, line, k);
}

uvec4[4] fetchSquare(Matrix m, uint type, bool along, uint line, uint k) {
    uvec4 quads[4];
    if (m.isAligned && k + 4 <= share.to && (along || line + 4 <= m.lines)) {
        [[unroll]] for (uint i = 0; i < 4; i++) quads[i] = fetchWhole(m, type, along ? line + i : line, along ? k : k + i);
    } else if (line < m.lines) {
        [[unroll]] for (uint i = 0; i < 4; i++) quads[i] = fetchApart(m, type, along, along ? line + i : line, along ? k : k + i);
    } else {
        quads = uvec4[4](uvec4(0), uvec4(0), uvec4(0), uvec4(0));
    }
    return quads;
}

vec4 widenQuad(uvec4 quad, uint type) {
    if (type == FLOAT32) return uintBitsToFloat(quad);
    if (type == INT8) return vec4(signedBytes(quad.x));
    if (type == BFLOAT16) return uintBitsToFloat(uvec4(quad.x << 16, quad.x & 0xffff0000u, quad.y << 16, quad.y & 0xffff0000u));
    return vec4(fromFloat16(quad.x & 0xffffu), fromFloat16(quad.x >> 16), fromFloat16(quad.y & 0xffffu), fromFloat16(quad.y >> 16));
}

// widenSquare returns the four lines' values at each of the four places.
vec4[4] widenSquare(uvec4 quads[4], uint type, bool along) {
    mat4 m = mat4(widenQuad(quads[0], type), widenQuad(quads[1], type), widenQuad(quads[2], type), widenQuad(quads[3], type));
    if (along) m = transpose(m);
    return vec4[4](m[0], m[1], m[2], m[3]);
}
