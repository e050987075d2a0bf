// Shares out lines of elements among threads, as Go's kernel.lineTiling has planned. Each line has some
// lanes, which are threads of one workgroup. In a round, each lane takes ITEMS elements. A workgroup
// does some rounds, which make a segment of each of its lines.

#define LINES p.tiling[0]
#define LENGTH p.tiling[1]
#define LANES p.tiling[2] // a power of two
#define ROUNDS p.tiling[3]
#define SEGMENTS p.tiling[4]
#define ACROSS (p.tiling[5] != 0) // neighbouring threads take neighbouring lines, not lanes

const uint ITEMS = 16;

// This thread's place. Its line may be past the last. The next lane is the thread laneStep further on.
uint line, segment, lane, laneStep;

void findPlace(uint group) {
    uint lanesLog = findLSB(LANES), perGroup = THREADS >> lanesLog, block = group / SEGMENTS;
    segment = group - block * SEGMENTS;
    line = block * perGroup + (ACROSS ? thread & (perGroup - 1) : thread >> lanesLog);
    lane = ACROSS ? thread >> findLSB(perGroup) : thread & (LANES - 1);
    laneStep = ACROSS ? perGroup : 1;
}

// roundStart returns the first position of a round of this segment.
uint roundStart(uint turn) { return (segment * ROUNDS + turn) * LANES * ITEMS; }
