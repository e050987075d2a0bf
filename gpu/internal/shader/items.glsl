// Holds the floats that a lane takes in one round, in registers. They are of TYPE, and come from p.src
// by the layout p.along. VECTOR says that they can be loaded four at a time. Include this after partial.glsl.

const uint QUADS = ITEMS / 4;
#define EACH_QUAD [[unroll]] for (uint q = 0; q < QUADS; q++)

vec4 items[QUADS];
uvec4 positions[QUADS]; // in rising order, and perhaps past the end of the line

bvec4 inLine(uint q) { return lessThan(positions[q], uvec4(LENGTH)); }

// hasItems reports whether this thread has any element in a round.
bool hasItems(uint turn) { return line < LINES && roundStart(turn) + lane * (VECTOR ? 4 : 1) < LENGTH; }

// offsetsOf is offsetOf for four positions.
uvec4 offsetsOf(Layout l, uvec4 position) {
    uvec4 offset = uvec4(0);
    for (uint i = 0; i < l.count; i++) {
        uvec2 axis = l.inner.axis[i];
        uvec4 outer = position / axis.x;
        offset += (position - outer * axis.x) * axis.y;
        position = outer;
    }
    return offset + position * l.outerStride;
}

vec4 loadEach(In x, uvec4 at) { return vec4(load(x, at.x, TYPE), load(x, at.y, TYPE), load(x, at.z, TYPE), load(x, at.w, TYPE)); }

// loadItems reads the end of the line in place of what lies past it. With no branch between the loads,
// they are all in flight at once.
void loadItems(uint start, uint turn) {
    EACH_QUAD positions[q] = roundStart(turn) + 4 * q * LANES + (VECTOR ? 4 * lane + uvec4(0, 1, 2, 3) : lane + LANES * uvec4(0, 1, 2, 3));
    if (VECTOR) {
        uvec4 at = start + offsetsOf(p.along, min(uvec4(positions[0].x, positions[1].x, positions[2].x, positions[3].x), LENGTH - 4));
        EACH_QUAD items[q] = load4(p.src, at[q] / 4, TYPE);
    } else {
        uvec4 at[QUADS];
        EACH_QUAD at[q] = start + offsetsOf(p.along, min(positions[q], LENGTH - 1));
        EACH_QUAD items[q] = loadEach(p.src, at[q]);
    }
}

// masked replaces what belongs to items past the end of the line.
vec4 masked(uint q, vec4 v, float otherwise) { return mix(vec4(otherwise), v, inLine(q)); }

float sumOf(vec4 v) { return (v.x + v.y) + (v.z + v.w); }

vec4 expBelow(vec4 x, float peak) { return vec4(expBelow(x.x, peak), expBelow(x.y, peak), expBelow(x.z, peak), expBelow(x.w, peak)); }

uvec4 foldSum() {
    precise vec4 sums = vec4(0), shrunk = vec4(0);
    EACH_QUAD {
        sums += masked(q, items[q], 0);
        shrunk += masked(q, items[q], 0) * SHRINK;
    }
    return ofFloats(sumOf(sums), sumOf(shrunk));
}

uvec4 foldExtreme(bool least) {
    uvec4 best = nothing();
    EACH_QUAD [[unroll]] for (uint i = 0; i < 4; i++) {
        uint bits = floatBitsToUint(items[q][i]), key = floatKey(least ? bits ^ 0x80000000u : bits); // which is never 0
        if (inLine(q)[i] && key > best.x) best = uvec4(key, 0, positions[q][i], bits);
    }
    return best;
}

uvec4 foldExponentials() {
    float peak = -INFINITY;
    EACH_QUAD [[unroll]] for (uint i = 0; i < 4; i++) peak = higher(peak, masked(q, items[q], -INFINITY)[i]);
    vec4 peaks = vec4(0), others = vec4(0);
    EACH_QUAD {
        bvec4 isPeak = equal(items[q], vec4(peak));
        peaks += masked(q, vec4(isPeak), 0);
        others += masked(q, mix(expBelow(items[q], peak), vec4(0), isPeak), 0);
    }
    precise float rest = (sumOf(peaks) - 1) + sumOf(others);
    return ofFloats(peak, rest);
}

// gapsFrom returns how far some items are from a value, in the unit that factor scales them to.
vec4 gapsFrom(uint q, float factor, float mean, float rest) {
    precise vec4 gaps = (items[q] * factor - mean) - rest;
    return gaps;
}

float meanGapFrom(float factor, float from, float count) {
    vec4 sums = vec4(0);
    EACH_QUAD sums += masked(q, gapsFrom(q, factor, from, 0), 0);
    return sumOf(sums) / count;
}

uvec4 foldMoments() {
    uvec4 sizes = uvec4(0);
    vec4 counts = vec4(0), squares = vec4(0);
    EACH_QUAD {
        sizes = max(sizes, floatBitsToUint(masked(q, items[q], 0)) & 0x7fffffffu);
        counts += vec4(inLine(q));
    }
    Moments m = Moments(0, 0, 0, sumOf(counts), exponentOf(uintBitsToFloat(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)))));
    float factor = twoTo(-m.exponent);
    if (KIND == MOMENTS) {
        // Starting from an element gives equal elements no spread at all.
        precise float first = items[0].x * factor, mean = first + meanGapFrom(factor, first, m.count);
        m.mean = mean;
        m.rest = meanGapFrom(factor, mean, m.count);
    }
    EACH_QUAD {
        vec4 gaps = masked(q, gapsFrom(q, factor, m.mean, m.rest), 0);
        squares += gaps * gaps;
    }
    m.squares = sumOf(squares);
    return ofMoments(m);
}

// foldRounds returns the partial of this lane's part of the segment. It leaves the first round in items.
uvec4 foldRounds(uint start, bool least) {
    uvec4 partial = nothing();
    for (uint turn = ROUNDS; turn-- > 0;) {
        if (!hasItems(turn)) continue;
        loadItems(start, turn);
        partial = merge(partial, KIND == SUM ? foldSum() : KIND == EXTREME ? foldExtreme(least) : KIND == EXPONENTIALS ? foldExponentials() : foldMoments());
    }
    return partial;
}
