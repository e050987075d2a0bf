// The loop of a tiled product. A workgroup of SIDE × SIDE threads computes a square tile, of which each
// thread holds QUADS × QUADS squares of 4 × 4 sums in registers. The operands go through shared memory a
// step at a time, and each thread fetches one square of the next step while it multiplies this one.
//
// Include this after main.glsl, with the constants SIDE (8 or 16), QUADS (1 or 2), A_ALONG and B_ALONG
// (whether memory runs along the inner axis), and the macros Quad (a vector of four sums or values) and
// Fetched (any type). Then define the functions below. A line is a row of A or a column of B.

// These start to load four lines at four places from k on. Places past the end must give zeros.
Fetched fetchA(uint line, uint k);
Fetched fetchB(uint line, uint k);
// These return the four lines' values at each place.
Quad[4] unpackA(Fetched square);
Quad[4] unpackB(Fetched square);
// All four values of a are the same.
Quad multiplyAdd(Quad a, Quad b, Quad sums);
// This is also called for rows and columns past the edge.
void storeQuad(uint row, uint col, Quad sums);

const uint TILE_QUADS = SIDE * QUADS, TILE = 4 * TILE_QUADS, STEP = 2 * SIDE / QUADS;

// Every four places are shifted by two quads, so that threads that store at once use different banks.
const uint STAGED = STEP * TILE_QUADS + STEP / 2;
shared Quad staged[2 * STAGED];
uint stagedAt(uint k, uint quad) { return k * TILE_QUADS + k / 4 * 2 + quad; }

// multiplyTile computes the tile at a row and a column, over a range of the inner axis.
void multiplyTile(uint row, uint col, uint from, uint to) {
    Quad sums[4 * QUADS][QUADS];
    [[unroll]] for (uint i = 0; i < 4 * QUADS; i++) {
        [[unroll]] for (uint c = 0; c < QUADS; c++) sums[i][c] = Quad(0);
    }
    // Half of the threads fetch each operand, with neighbours on neighbouring memory.
    bool ofA = thread < THREADS / 2, along = ofA ? A_ALONG : B_ALONG;
    uint square = thread % (THREADS / 2), x = thread % SIDE, y = thread / SIDE;
    uint quad = along ? square / (STEP / 4) : square % TILE_QUADS, place = 4 * (along ? square % (STEP / 4) : square / TILE_QUADS);

    // Each iteration multiplies what the one before it fetched.
    for (uint k = from; k < to + STEP && from < to; k += STEP) {
        Fetched next;
        if (k < to) next = ofA ? fetchA(row + 4 * quad, k + place) : fetchB(col + 4 * quad, k + place);
        for (uint first = 0; first < STEP && k > from; first += 4) {
            [[unroll]] for (uint i = 0; i < 4; i++) {
                uint at = stagedAt(first, 0) + i * TILE_QUADS;
                Quad b[QUADS];
                [[unroll]] for (uint c = 0; c < QUADS; c++) b[c] = staged[STAGED + at + c * SIDE + x];
                [[unroll]] for (uint r = 0; r < QUADS; r++) {
                    Quad a = staged[at + r * SIDE + y];
                    [[unroll]] for (uint e = 0; e < 4; e++) {
                        [[unroll]] for (uint c = 0; c < QUADS; c++) sums[4 * r + e][c] = multiplyAdd(Quad(a[e]), b[c], sums[4 * r + e][c]);
                    }
                }
            }
        }
        if (k >= to) break;
        barrier();
        Quad values[4] = ofA ? unpackA(next) : unpackB(next);
        [[unroll]] for (uint i = 0; i < 4; i++) staged[(ofA ? 0 : STAGED) + stagedAt(place, quad) + i * TILE_QUADS] = values[i];
        barrier();
    }
    [[unroll]] for (uint i = 0; i < 4 * QUADS; i++) {
        [[unroll]] for (uint c = 0; c < QUADS; c++) storeQuad(row + 4 * (i / 4 * SIDE + y) + i % 4, col + 4 * (c * SIDE + x), sums[i][c]);
    }
}
