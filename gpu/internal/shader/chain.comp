#version 460
// Runs a chain of elementwise operations of one type, or a single one. The chain is a program among the
// parameters, so a new chain needs no new variant. All invocations take the same branches through it.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = FLOAT32;
layout(constant_id = 2) const uint FAMILIES = 0; // has a bit for each family of long functions that is compiled in
layout(constant_id = 3) const uint SLOTS = 2;    // for results that are read later than by the next link

struct Link {
    In a, b;
    Layout aLayout, bLayout;
    uint64_t scalar, high; // as int64 or float32. CLAMP has both
    uint instruction;
    uint aFrom, bFrom; // a slot, or one of the sources below
    uint slot;         // that keeps the result, if it is one
};

PARAMS {
    Out dst;
    uint count, linkCount;
    Link links[];
};
#include "main.glsl"
#include "quad.glsl"
#include "real.glsl"
#include "functions.glsl"

// These and the instructions are those of kernel/instruction.go.
const uint MEMORY = 16, PREVIOUS = 17, SCALAR = 18;

// An instruction's family is its number divided by 32.
const uint ADD = 0, SUB = 1, MUL = 2, DIV = 3, MAXIMUM = 4, MINIMUM = 5, CLAMP = 6, NEG = 7, ABS = 8, SIGN = 9, FLOOR = 10, CEIL = 11, ROUND = 12,
    TRUNC = 13, SQRT = 14, RSQRT = 15, RECIPROCAL = 16, SQUARE = 17, CUBE = 18, INVERSE_SQUARE = 19, LEAKY_RELU = 20, HARD_SWISH = 21,
    AND = 22, OR = 23, XOR = 24;
const uint EXP = 32, EXPM1 = 33, ELU = 34, TANH = 35, SIGMOID = 36, SILU = 37, GELU_TANH = 38;
const uint ERF = 64, GELU = 65;
const uint LOG = 96, LOG1P = 97, SOFTPLUS = 98;
const uint SIN = 128, COS = 129, TAN = 130;
const uint FLOOR_DIV = 160, MOD = 161;
const uint POW = 192;
const uint ATAN2 = 224;

// inFamily is constant if the family is left out.
bool inFamily(uint instruction, uint first) { return (FAMILIES >> first / 32 & 1) != 0 && instruction / 32 == first / 32; }

vec4 copySigns(vec4 x, vec4 from) { return uintBitsToFloat(floatBitsToUint(x) & 0x7fffffffu | floatBitsToUint(from) & 0x80000000u); }

vec4 negated(vec4 x) { return uintBitsToFloat(floatBitsToUint(x) ^ 0x80000000u); }

// addOrMultiply keeps subnormals, which a device may flush. They can arise only from an operand
// between 0 and 2^-63, and that is rare enough to be left to integers.
precise vec4 addOrMultiply(vec4 x, vec4 y, bool multiply) {
    uvec4 a = floatBitsToUint(x) & 0x7fffffffu, b = floatBitsToUint(y) & 0x7fffffffu;
    vec4 result = multiply ? x * y : x + y;
    if (TYPE == FLOAT16 || !any(lessThan(min(a - 1, b - 1), uvec4(64u << 23)))) return result;
    [[dont_unroll]] for (uint k = 0; k < 4; k++) {
        Real u = fromFloat32(x[k]), v = fromFloat32(y[k]);
        if (isFinite(x[k]) && isFinite(y[k])) result[k] = toFloat32(multiply ? product(u, v) : sum(u, v));
        else if (multiply) result[k] = unflushed(x[k]) * unflushed(y[k]);
    }
    return result;
}

// ordinals sort as floats do, with -0 below 0. Unlike the floats, they tell subnormals apart on any device.
ivec4 ordinals(vec4 x) {
    ivec4 bits = floatBitsToInt(x);
    return bits ^ bits >> 31 & 0x7fffffff;
}

// extreme returns the greater or the lesser, or NaN if either is.
vec4 extreme(vec4 x, vec4 y, bool greater) {
    return mix(mix(mix(x, y, equal(lessThan(ordinals(x), ordinals(y)), bvec4(greater))), y, isnan(y)), x, isnan(x));
}

precise vec4 applyShort(uint instruction, vec4 x, vec4 y, float high) {
    if (instruction <= MUL) return addOrMultiply(x, instruction == SUB ? negated(y) : y, instruction == MUL);
    if (instruction == NEG) return negated(x);
    if (instruction == ABS) return copySigns(x, vec4(0));
    if (instruction == MAXIMUM || instruction == MINIMUM) return extreme(x, y, instruction == MAXIMUM);
    if (instruction == LEAKY_RELU) return mix(x * y, x, greaterThan(x, vec4(0)));
    if (instruction == HARD_SWISH) return x * clamp((x + 3) * (1.0 / 6), 0, 1);
    if (instruction >= CLAMP && instruction <= TRUNC) {
        vec4 seen = vec4(unflushed(x.x), unflushed(x.y), unflushed(x.z), unflushed(x.w));
        if (instruction == CLAMP) return mix(mix(x, y, lessThan(seen, y)), vec4(high), greaterThan(seen, vec4(high)));
        if (instruction == SIGN) return mix(vec4(greaterThan(seen, vec4(0))), vec4(-1), lessThan(seen, vec4(0)));
        return copySigns(instruction == FLOOR ? floor(seen) : instruction == CEIL ? ceil(seen) : instruction == ROUND ? roundEven(seen) : trunc(seen), x);
    }
    // The rest share one root and one division.
    if (instruction == SQRT || instruction == RSQRT) EACH(x, squareRoot(x[k]));
    if (instruction == SQUARE || instruction == INVERSE_SQUARE) x = x * x;
    if (instruction == CUBE) x = x * x * x;
    if (instruction == SQRT || instruction == SQUARE || instruction == CUBE) return x;
    if (instruction != DIV) {
        y = x;
        x = vec4(1);
    }
    EACH(x, divide(x[k], y[k]));
    return x;
}

precise float applyLong(uint instruction, float x, float y) {
    if (inFamily(instruction, EXP)) {
        if (instruction == EXP) return exponential(x);
        if (instruction == TANH) return hyperbolicTangent(x);
        if (instruction >= SIGMOID) return gated(instruction == SIGMOID ? 1 : x, instruction == GELU_TANH ? geluTanhArgument(x) : x);
        float e = expm1(x);
        return instruction == EXPM1 ? e : x > 0 ? x : y * e;
    }
    if (inFamily(instruction, ERF)) return instruction == ERF ? erf(x) : gelu(x);
    if (inFamily(instruction, LOG)) return instruction == LOG ? logarithm(x) : instruction == LOG1P ? log1p(x) : softplus(x);
    if (inFamily(instruction, SIN)) {
        vec2 both = sineAndCosine(x);
        return instruction == SIN ? both.x : instruction == COS ? both.y : divide(both.x, both.y);
    }
    if (inFamily(instruction, FLOOR_DIV)) {
        vec2 both = floorDivide(x, y);
        return instruction == FLOOR_DIV ? both.x : both.y;
    }
    if (inFamily(instruction, POW)) return power(x, y);
    if (inFamily(instruction, ATAN2)) return atan2(x, y);
    return x;
}

// divideIntegers rounds down, and gives 0 for a divisor of 0.
int64_t divideIntegers(int64_t x, int64_t y, bool wantRemainder) {
    if (y == 0) return 0l;
    uint64_t a = magnitudeOf(x), b = magnitudeOf(y);
    int64_t q = int64_t(TYPE == INT64 ? a / b : uint64_t(uint(a) / uint(b)));
    if (x < 0 != y < 0) q = -q - int64_t(uint64_t(q) * b != a);
    return wantRemainder ? x - q * y : q;
}

// integerPower truncates the fractions that negative exponents give.
int64_t integerPower(int64_t x, int64_t y) {
    if (y < 0) {
        if (x != 1 && x != -1) return 0l;
        y &= 1;
    }
    int64_t result = 1;
    for (; y != 0; x *= x, y >>= 1) {
        if ((y & 1) != 0) result *= x;
    }
    return result;
}

i64vec4 applyToIntegers(uint instruction, i64vec4 x, i64vec4 y, int64_t high) {
    if (instruction == ADD) return x + y;
    if (instruction == SUB) return x - y;
    if (instruction == MUL) return x * y;
    if (instruction == AND) return x & y;
    if (instruction == OR) return x | y;
    if (instruction == XOR) return x ^ y;
    if (instruction == MAXIMUM) return max(x, y);
    if (instruction == MINIMUM) return min(x, y);
    if (instruction == CLAMP) return min(max(x, y), i64vec4(high));
    if (instruction == ABS) return max(x, -x);
    if (inFamily(instruction, FLOOR_DIV)) EACH(x, divideIntegers(x[k], y[k], instruction == MOD));
    if (inFamily(instruction, POW)) EACH(x, integerPower(x[k], y[k]));
    return x;
}

Quad saved[SLOTS];

Quad fetch(uint from, In x, Layout l, uvec4 positions, Quad previous) {
    if (from == MEMORY) return loadQuad(x, offsetsOf(l, positions), sizeOf(TYPE));
    // Constant indices keep the slots in registers.
    [[unroll]] for (uint slot = 0; slot < SLOTS; slot++) {
        if (from == slot) previous = saved[slot];
    }
    return previous;
}

void run(uint group) {
    uint first = firstOf(group);
    if (first >= p.count) return;
    uvec4 positions = positionsOf(first, p.count);
    // Each result is rounded to the type, as it would be in memory.
    Quad result = Quad(uvec4(0), uvec4(0));
    for (uint i = 0; i < p.linkCount; i++) {
        uint instruction = p.links[i].instruction, bFrom = p.links[i].bFrom, keepIn = p.links[i].slot;
        uint64_t scalar = p.links[i].scalar, high = p.links[i].high;
        Quad a = fetch(p.links[i].aFrom, p.links[i].a, p.links[i].aLayout, positions, result);
        Quad b = fetch(bFrom, p.links[i].b, p.links[i].bLayout, positions, result);
        if (isFloat(TYPE)) {
            vec4 x = floatsOf(a, TYPE), y = bFrom == SCALAR ? vec4(uintBitsToFloat(uint(scalar))) : floatsOf(b, TYPE);
            if (FAMILIES == 0 || instruction < EXP) x = applyShort(instruction, x, y, uintBitsToFloat(uint(high)));
            else EACH(x, applyLong(instruction, x[k], y[k]));
            result = fromFloats(x, TYPE);
        } else {
            i64vec4 y = bFrom == SCALAR ? i64vec4(scalar) : integersOf(b, TYPE);
            result = fromBits(u64vec4(applyToIntegers(instruction, integersOf(a, TYPE), y, int64_t(high))), sizeOf(TYPE));
        }
        [[unroll]] for (uint slot = 0; slot < SLOTS; slot++) {
            if (keepIn == slot) saved[slot] = result;
        }
    }
    storeQuad(p.dst, positions, sizeOf(TYPE), result);
}
