#version 460
// Copies or converts matrices whose source runs down the columns and whose destination runs along the rows.
// A workgroup turns a tile in shared memory, so that both its loads and its stores are coalesced.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint SRC_TYPE = INT32;
layout(constant_id = 2) const uint DST_TYPE = INT32;
layout(constant_id = 3) const uint TILE = 32; // divides THREADS

PARAMS {
    In src;
    Out dst;
    Layout srcBatch, dstBatch;
    uint rows, cols;
    uint srcRowStride, srcColStride, dstRowStride, dstColStride;
};
#include "main.glsl"
#include "real.glsl"
#include "convert.glsl"

// A spare word in each row spreads a column over all the banks.
const uint PITCH = TILE + 1;
const bool WIDE = DST_TYPE == FLOAT64 || DST_TYPE == INT64;
shared uint low[TILE * PITCH], high[WIDE ? TILE * PITCH : 1];

void run(uint group) {
    uint across = (p.cols + TILE - 1) / TILE, down = (p.rows + TILE - 1) / TILE;
    uint matrix = group / across / down, top = group / across % down * TILE, left = group % across * TILE;
    uint rows = min(p.rows - top, TILE), cols = min(p.cols - left, TILE), lane = thread % TILE;

    uint from = offsetOf(p.srcBatch, matrix) + (top + lane) * p.srcRowStride + left * p.srcColStride;
    for (uint turn = 0; turn < TILE; turn += THREADS / TILE) {
        uint col = turn + thread / TILE;
        if (lane < rows && col < cols) {
            uint64_t bits = convert(loadBits(p.src, from + col * p.srcColStride, sizeOf(SRC_TYPE)), SRC_TYPE, DST_TYPE);
            low[lane * PITCH + col] = uint(bits);
            if (WIDE) high[lane * PITCH + col] = uint(bits >> 32);
        }
    }
    barrier();
    uint to = offsetOf(p.dstBatch, matrix) + top * p.dstRowStride + (left + lane) * p.dstColStride;
    for (uint turn = 0; turn < TILE; turn += THREADS / TILE) {
        uint row = turn + thread / TILE, at = row * PITCH + lane;
        if (lane < cols && row < rows) storeBits(p.dst, to + row * p.dstRowStride, sizeOf(DST_TYPE), packUint2x32(uvec2(low[at], WIDE ? high[at] : 0)));
    }
}
