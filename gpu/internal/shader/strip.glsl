// The frame of a product with few rows, whose speed is that of reading the right operand once. Each thread
// sums ROWS rows by four columns, and LANES threads, a power of two, share the inner axis of those.
// Include this after main.glsl.

const uint STRIP_QUADS = THREADS / LANES;

vec4 sums[ROWS];
uint lane, quad;

// beginStrip gives neighbouring threads neighbouring memory, which runs along the inner axis or across it.
void beginStrip(Pass given, uint group, bool along) {
    findShare(given, group, ROWS, 4 * STRIP_QUADS);
    lane = LANES == 1 ? 0 : along ? thread % LANES : thread / STRIP_QUADS;
    quad = along ? thread / LANES : thread % STRIP_QUADS;
    [[unroll]] for (uint r = 0; r < ROWS; r++) sums[r] = vec4(0);
}

// inside bounds the counter of a loop. Lavapipe runs a loop's body once more with no thread active, and
// still loads from any address that all threads share.
uint inside(uint i, uint end) { return LANES == 1 ? min(i, end - 1) : i; }

shared vec4 lanesSums[LANES == 1 ? 1 : ROWS * THREADS];

// finishStrip adds up the lanes and stores the results. Every thread must call it.
void finishStrip(bool along, uint type) {
    for (uint reach = LANES / 2; reach > 0; reach /= 2) {
        // A thread writes only once, to its own place, so one barrier is enough for each round.
        if (lane >= reach && lane < 2 * reach) {
            [[unroll]] for (uint r = 0; r < ROWS; r++) lanesSums[r * THREADS + thread] = sums[r];
        }
        barrier();
        if (lane < reach) {
            [[unroll]] for (uint r = 0; r < ROWS; r++) sums[r] += lanesSums[r * THREADS + thread + reach * (along ? 1 : STRIP_QUADS)];
        }
    }
    if (lane != 0) return;
    [[unroll]] for (uint r = 0; r < ROWS; r++) storeResults(share.row + r, share.col + 4 * quad, type, sums[r]);
}
