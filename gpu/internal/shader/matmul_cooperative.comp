#version 460
// Multiplies matrices of float16 on the matrix units, with sums in float32. The subgroups of a workgroup
// form two rows, and each holds DOWN × ACROSS fragments of M × N sums.
#include "memory.glsl"
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#include "product.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint SUBGROUPS = 8;
layout(constant_id = 2) const uint M = 16;
layout(constant_id = 3) const uint N = 16;
layout(constant_id = 4) const uint K = 16;
layout(constant_id = 5) const uint DOWN = 4;
layout(constant_id = 6) const uint ACROSS = 2;
layout(constant_id = 7) const bool A_ALONG = true;
layout(constant_id = 8) const bool B_ALONG = true;

PARAMS {
    Side a, b;
    Pass pass;
};
#include "main.glsl"

const uint TILE_ROWS = 2 * DOWN * M, TILE_COLS = SUBGROUPS / 2 * ACROSS * N, STEP = 2 * K;

// An operand is staged in the order that it has in memory, in runs of eight values. One more run after
// each row keeps the rows in different banks.
const uint A_RUNS = (A_ALONG ? STEP : TILE_ROWS) / 8, A_HEIGHT = A_ALONG ? TILE_ROWS : STEP;
const uint B_RUNS = (B_ALONG ? STEP : TILE_COLS) / 8, B_HEIGHT = B_ALONG ? TILE_COLS : STEP;
const uint A_FETCHES = (A_RUNS * A_HEIGHT + THREADS - 1) / THREADS, B_FETCHES = (B_RUNS * B_HEIGHT + THREADS - 1) / THREADS;
shared uvec4 stagedA[(A_RUNS + 1) * A_HEIGHT], stagedB[(B_RUNS + 1) * B_HEIGHT];
shared vec4 results[SUBGROUPS * M * N / 4];

uvec4 fetchRun(Matrix m, bool along, uint runs, uint run, uint line, uint k) {
    line += along ? run / runs : run % runs * 8;
    k += along ? run % runs * 8 : run / runs;
    if (m.isAligned && (along ? k + 8 <= share.to : k < share.to && line + 8 <= m.lines)) {
        return uvec4(fetchWhole(m, FLOAT16, line, k).xy, fetchWhole(m, FLOAT16, along ? line : line + 4, along ? k + 4 : k).xy);
    }
    return uvec4(fetchApart(m, FLOAT16, along, line, k).xy, fetchApart(m, FLOAT16, along, along ? line : line + 4, along ? k + 4 : k).xy);
}

#define Sums coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

void run(uint group) {
    findShare(p.pass, group, TILE_ROWS, TILE_COLS);
    Matrix a = matrixOf(p.a, FLOAT16, pass.rows), b = matrixOf(p.b, FLOAT16, pass.cols);
    uint top = gl_SubgroupID % 2 * DOWN * M, left = gl_SubgroupID / 2 * ACROSS * N;
    Sums sums[DOWN * ACROSS];
    [[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++) sums[i] = Sums(0.0);

    // Each iteration multiplies what the one before it fetched.
    for (uint k = share.from; k < share.to + STEP && share.from < share.to; k += STEP) {
        uvec4 nextA[A_FETCHES], nextB[B_FETCHES];
        if (k < share.to) {
            [[unroll]] for (uint i = 0; i < A_FETCHES; i++) nextA[i] = fetchRun(a, A_ALONG, A_RUNS, i * THREADS + thread, share.row, k);
            [[unroll]] for (uint i = 0; i < B_FETCHES; i++) nextB[i] = fetchRun(b, B_ALONG, B_RUNS, i * THREADS + thread, share.col, k);
        }
        for (uint place = 0; place < STEP && k > share.from; place += K) {
            coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB> y[ACROSS];
            [[unroll]] for (uint c = 0; c < ACROSS; c++) {
                if (B_ALONG) coopMatLoad(y[c], stagedB, (left + c * N) * (B_RUNS + 1) + place / 8, B_RUNS + 1, COLUMN_MAJOR);
                else coopMatLoad(y[c], stagedB, place * (B_RUNS + 1) + (left + c * N) / 8, B_RUNS + 1, ROW_MAJOR);
            }
            [[unroll]] for (uint r = 0; r < DOWN; r++) {
                coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA> x;
                if (A_ALONG) coopMatLoad(x, stagedA, (top + r * M) * (A_RUNS + 1) + place / 8, A_RUNS + 1, ROW_MAJOR);
                else coopMatLoad(x, stagedA, place * (A_RUNS + 1) + (top + r * M) / 8, A_RUNS + 1, COLUMN_MAJOR);
                [[unroll]] for (uint c = 0; c < ACROSS; c++) sums[r * ACROSS + c] = coopMatMulAdd(x, y[c], sums[r * ACROSS + c]);
            }
        }
        if (k >= share.to) break;
        barrier();
        [[unroll]] for (uint i = 0; i < A_FETCHES; i++) {
            uint run = i * THREADS + thread;
            if (run < A_RUNS * A_HEIGHT) stagedA[run + run / A_RUNS] = nextA[i];
        }
        [[unroll]] for (uint i = 0; i < B_FETCHES; i++) {
            uint run = i * THREADS + thread;
            if (run < B_RUNS * B_HEIGHT) stagedB[run + run / B_RUNS] = nextB[i];
        }
        barrier();
    }

    // Only shared memory tells which sum of a fragment is which.
    uint own = gl_SubgroupID * M * N / 4;
    [[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++) {
        coopMatStore(sums[i], results, own, N / 4, ROW_MAJOR);
        barrier();
        uint row = share.row + top + i / ACROSS * M, col = share.col + left + i % ACROSS * N;
        for (uint quad = gl_SubgroupInvocationID; quad < M * N / 4; quad += THREADS / SUBGROUPS) {
            storeResults(row + quad / (N / 4), col + quad % (N / 4) * 4, FLOAT16, results[own + quad]);
        }
        barrier();
    }
}
