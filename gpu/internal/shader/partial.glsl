// A partial is four words that stand for some of a line's elements, in a way that depends on KIND.
// Include this after lines.glsl.
#include "real.glsl"
#include "functions.glsl"
#include "order.glsl"

// These are the values of Go's kernel.partialKind.
#define SUM 0u             // a float, and the same times SHRINK, for when the first overflows
#define PRODUCT 1u         // a float from 1 to 2, and a power of two, so that no step overflows
#define EXTREME 2u         // a 64-bit key, of which the greatest wins, its position and, for a float, its bits
#define MOMENTS 3u         // packed Moments
#define SQUARES 4u         // the same, about a mean of 0
#define EXPONENTIALS 5u    // the peak, and the sum of exp(x - peak) less the peak's own 1
#define INTEGER_SUM 6u     // 64 bits
#define INTEGER_PRODUCT 7u

const float SHRINK = 1.0 / 4294967296.0;

float twoToOrZero(int n) { return intBitsToFloat(max(n + 127, 0) << 23); }

// exponentOf returns a power that twoTo takes, negated or not.
int exponentOf(float v) { return clamp(int(floatBitsToUint(v) >> 23 & 0xffu) - 127, -126, 126); }

// expBelow returns exp(x - peak), for x up to peak. It is cheaper than exponential, since it uses the
// device's exp near 0, where that is accurate.
float expBelow(float x, float peak) {
    precise float gap = max(x - peak, -88.0), twos = roundEven(gap * 1.44269504);
    precise float rest = (gap - twos * LN2_HIGH) - twos * LN2_LOW;
    return x == peak ? 1.0 : exp(rest) * twoToOrZero(int(twos));
}

float higher(float a, float b) { return b > a || isnan(b) ? b : a; }

uvec4 ofFloats(float a, float b) { return uvec4(floatBitsToUint(a), floatBitsToUint(b), 0, 0); }
uvec4 ofInteger(uint64_t v) { return uvec4(unpackUint2x32(v), 0, 0); }

uvec4 ofProduct(float v, int twos) {
    if (isZero(v) || !isFinite(v)) return ofFloats(v, 0);
    if (isSubnormal(v)) {
        v = lifted(v);
        twos -= 24;
    }
    twos += int(magnitudeBits(v) >> 23) - 127;
    return uvec4(floatBitsToUint(v) & 0x807fffffu | 0x3f800000u, clamp(twos, -(1 << 29), 1 << 29), 0, 0);
}

// Moments describe elements in units of 2 to the exponent, so that their squares fit a float. The mean
// is mean + rest, since one float is too rough for elements that lie close together.
struct Moments { float mean, rest, squares, count; int exponent; };

// The exponent takes the place of the lowest bits of rest, which do not matter.
uvec4 ofMoments(Moments m) {
    uvec4 words = floatBitsToUint(vec4(m.mean, m.rest, m.squares, m.count));
    words.y = words.y & ~0xffu | uint(m.exponent + 126);
    return words;
}

int exponentIn(uvec4 partial) { return int(partial.y & 0xffu) - 126; }

// momentsIn takes an exponent that is at least the partial's own.
Moments momentsIn(uvec4 partial, int exponent) {
    float factor = twoToOrZero(exponentIn(partial) - exponent);
    vec4 v = uintBitsToFloat(partial & uvec4(~0u, ~0xffu, ~0u, ~0u));
    return Moments(v.x * factor, v.y * factor, v.z * factor * factor, v.w, exponent);
}

// mergeMoments is the update of Chan, Golub and LeVeque.
uvec4 mergeMoments(uvec4 first, uvec4 second) {
    if (first.w == 0 || second.w == 0) return first.w == 0 ? second : first;
    int exponent = max(exponentIn(first), exponentIn(second));
    Moments a = momentsIn(first, exponent), b = momentsIn(second, exponent);
    float count = a.count + b.count, share = b.count / count;
    if (KIND == SQUARES) return ofMoments(Moments(0, 0, a.squares + b.squares, count, exponent));
    precise float gap = (b.mean - a.mean) + (b.rest - a.rest), move = a.rest + gap * share;
    precise float mean = a.mean + move, rest = move - (mean - a.mean);
    return ofMoments(Moments(mean, rest, a.squares + b.squares + gap * gap * a.count * share, count, exponent));
}

// nothing returns the partial of no elements.
uvec4 nothing() {
    if (KIND == PRODUCT) return ofFloats(1, 0);
    if (KIND == EXTREME) return uvec4(0, 0, ~0u, 0);
    if (KIND == EXPONENTIALS) return ofFloats(-INFINITY, -1);
    return uvec4(KIND == INTEGER_PRODUCT ? 1 : 0, 0, 0, 0);
}

// merge takes its partials in either order.
uvec4 merge(uvec4 a, uvec4 b) {
    vec2 x = uintBitsToFloat(a.xy), y = uintBitsToFloat(b.xy);
    uint64_t i = packUint2x32(a.xy), k = packUint2x32(b.xy);
    if (KIND == SUM) return ofFloats(x.x + y.x, x.y + y.y);
    if (KIND == PRODUCT) return ofProduct(x.x * y.x, int(a.y + b.y));
    if (KIND == EXTREME) return k > i || k == i && b.z < a.z ? b : a;
    if (KIND == INTEGER_SUM) return ofInteger(i + k);
    if (KIND == INTEGER_PRODUCT) return ofInteger(i * k);
    if (KIND != EXPONENTIALS) return mergeMoments(a, b);
    vec2 high = y.x > x.x ? y : x, low = y.x > x.x ? x : y;
    return ofFloats(higher(x.x, y.x), high.y + (1 + low.y) * expBelow(low.x, high.x));
}

shared uvec4 lanePartials[THREADS];

// mergeLanes gives each lane the partial of all the lanes of its line. Every thread calls it, once.
uvec4 mergeLanes(uvec4 partial) {
    lanePartials[thread] = partial;
    barrier();
    for (uint apart = LANES / 2; apart > 0; apart /= 2) {
        if (lane < apart) {
            partial = merge(partial, lanePartials[thread + apart * laneStep]);
            lanePartials[thread] = partial;
        }
        barrier();
    }
    return lanePartials[thread - lane * laneStep];
}
