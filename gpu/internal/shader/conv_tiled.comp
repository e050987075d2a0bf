#version 460
// Convolution as a product whose second operand is gathered into shared memory, a slab at a time. A tile
// is one or two squares of 64 each way, and a thread holds 4 by 4 sums of each square.
#include "conv.glsl"

#define SIDE 16u // of the square of threads
#define SLAB 16u // of depth. Its quad q holds the depths q, q + 4, q + 8 and q + 12.
#define PITCH 66u // which spreads the writes of neighbouring threads over the banks
const uint HIGH = TILE_ROWS / 64;
const uint WIDE = TILE_COLUMNS / 64;

shared vec4 filterSlab[HIGH][4 * PITCH];
shared vec4 sourceSlab[WIDE][4 * PITCH];
shared Term depthTerms[THREADS]; // for several slabs, since each costs two divisions

// placeInSlab returns the line and the quad that a thread loads, such that neighbours read together.
uvec2 placeInSlab(bool alongDepth) { return alongDepth ? uvec2(thread / 4, thread % 4) : uvec2(thread % 64, thread / 64); }

void run(uint tile) {
    if (!start(tile)) return;
    uvec2 inFilters = placeInSlab(p.filtersAlongDepth), inSource = placeInSlab(p.sourceAlongDepth);
    uint across = thread % SIDE, down = thread / SIDE;
    Term loaded[WIDE];
    vec4 nextFilters[HIGH], nextSource[WIDE];
    mat4 sums[HIGH][WIDE]; // a vector has four neighbouring rows
    [[unroll]] for (uint w = 0; w < WIDE; w++) {
        loaded[w] = columnTerm(firstColumn + 64 * w + inSource.x);
        nextSource[w] = vec4(0);
        [[unroll]] for (uint h = 0; h < HIGH; h++) sums[h][w] = mat4(0);
    }
    [[unroll]] for (uint h = 0; h < HIGH; h++) nextFilters[h] = vec4(0);

    // Each round loads a slab while it multiplies the one before.
    for (uint depth = firstDepth; depth < endDepth + SLAB; depth += SLAB) {
        uint known = (depth - firstDepth) % THREADS;
        if (known == 0 && depth + thread < endDepth) depthTerms[thread] = depthTerm(digitsOf(depth + thread, taps));
        [[unroll]] for (uint h = 0; h < HIGH; h++) filterSlab[h][inFilters.y * PITCH + inFilters.x] = nextFilters[h];
        [[unroll]] for (uint w = 0; w < WIDE; w++) sourceSlab[w][inSource.y * PITCH + inSource.x] = nextSource[w];
        barrier();
        [[unroll]] for (uint i = 0; i < 4; i++) {
            uint at = inFilters.y + 4 * i;
            [[unroll]] for (uint h = 0; h < HIGH; h++) nextFilters[h][i] = depth + at < endDepth ? loadFilter(firstRow + 64 * h + inFilters.x, depthTerms[known + at]) : 0.0;
            at = inSource.y + 4 * i;
            [[unroll]] for (uint w = 0; w < WIDE; w++) nextSource[w][i] = depth + at < endDepth ? loadSource(loaded[w], depthTerms[known + at]) : 0.0;
        }
        for (uint quad = 0; depth > firstDepth && quad < 4; quad++) {
            mat4 f[HIGH];
            [[unroll]] for (uint h = 0; h < HIGH; h++) {
                uint at = quad * PITCH + 4 * down;
                f[h] = transpose(mat4(filterSlab[h][at], filterSlab[h][at + 1], filterSlab[h][at + 2], filterSlab[h][at + 3]));
            }
            [[unroll]] for (uint w = 0; w < WIDE; w++) {
                [[unroll]] for (uint j = 0; j < 4; j++) {
                    vec4 x = sourceSlab[w][quad * PITCH + across + j * SIDE];
                    [[unroll]] for (uint h = 0; h < HIGH; h++) {
                        [[unroll]] for (uint d = 0; d < 4; d++) sums[h][w][j] += f[h][d] * x[d];
                    }
                }
            }
        }
        barrier();
    }

    vec4 biases[HIGH];
    [[unroll]] for (uint h = 0; h < HIGH; h++) {
        [[unroll]] for (uint i = 0; i < 4; i++) biases[h][i] = biasOf(firstRow + 64 * h + 4 * down + i);
    }
    [[unroll]] for (uint w = 0; w < WIDE; w++) {
        [[unroll]] for (uint j = 0; j < 4; j++) {
            uint column = firstColumn + 64 * w + across + j * SIDE;
            Term term = columnTerm(column);
            [[unroll]] for (uint h = 0; h < HIGH; h++) {
                [[unroll]] for (uint i = 0; i < 4; i++) {
                    uint row = firstRow + 64 * h + 4 * down + i;
                    if (column < columns && row < p.rows) finish(row, term, sums[h][w][j][i] + biases[h][i]);
                }
            }
        }
    }
}
