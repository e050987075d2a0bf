// Elementwise shaders give each invocation a quad: four neighbours in row-major order. A quad that lies
// together and aligned is moved as one vector, whatever the rest of its operand looks like.

// A Quad has the bytes of its elements as they would lie in memory, so a load need not be waited for
// until they are decoded. Only elements of 8 bytes reach high.
struct Quad { uvec4 low, high; };

const uvec4 LANES = uvec4(0, 1, 2, 3);

// EACH sets each lane k of a vector.
#define EACH(vector, value) for (uint k = 0; k < 4; k++) vector[k] = value

// firstOf returns the position of this invocation's quad.
uint firstOf(uint group) { return 4 * (group * THREADS + thread); }

// positionsOf repeats the last of count positions, if the quad reaches past that.
uvec4 positionsOf(uint first, uint count) { return min(first + LANES, count - 1); }

uvec4 offsetsOf(Layout l, uvec4 positions) {
    if (l.count == 0) return positions * l.outerStride;
    uvec2 row = l.inner.axis[0];
    uvec4 ahead = positions - positions.x, offsets = offsetOf(l, positions.x) + ahead * row.y;
    if (positions.x % row.x + ahead.w >= row.x) {
        [[dont_unroll]] for (uint k = 1; k < 4; k++) offsets[k] = offsetOf(l, positions[k]);
    }
    return offsets;
}

// wordsOf and fromWords take elements of up to 4 bytes.
uvec4 wordsOf(Quad q, uint size) {
    if (size == 4) return q.low;
    if (size == 2) return q.low.xxyy >> uvec4(0, 16, 0, 16) & 0xffffu;
    return q.low.xxxx >> 8 * LANES & 0xffu;
}

Quad fromWords(uvec4 words, uint size) {
    if (size == 2) {
        words.xy = words.xz & 0xffffu | words.yw << 16;
    } else if (size == 1) {
        words = (words & 0xffu) << 8 * LANES;
        words.x |= words.y | words.z | words.w;
    }
    return Quad(words, uvec4(0));
}

u64vec4 bitsOf(Quad q, uint size) {
    if (size < 8) return u64vec4(wordsOf(q, size));
    return u64vec4(packUint2x32(q.low.xy), packUint2x32(q.low.zw), packUint2x32(q.high.xy), packUint2x32(q.high.zw));
}

Quad fromBits(u64vec4 bits, uint size) {
    if (size < 8) return fromWords(uvec4(bits), size);
    return Quad(uvec4(unpackUint2x32(bits.x), unpackUint2x32(bits.y)), uvec4(unpackUint2x32(bits.z), unpackUint2x32(bits.w)));
}

// integersOf takes the integer types and BOOL.
i64vec4 integersOf(Quad q, uint type) {
    if (type == INT64) return i64vec4(bitsOf(q, 8));
    uvec4 words = wordsOf(q, sizeOf(type));
    return i64vec4(type == INT8 ? bitfieldExtract(ivec4(words), 0, 8) : ivec4(type == BOOL ? min(words, 1u) : words));
}

// floatsOf and fromFloats take FLOAT32, FLOAT16 and BFLOAT16.
vec4 floatsOf(Quad q, uint type) {
    uvec4 words = wordsOf(q, sizeOf(type));
    if (type != FLOAT16) return uintBitsToFloat(type == BFLOAT16 ? words << 16 : words);
    return vec4(fromFloat16(words.x), fromFloat16(words.y), fromFloat16(words.z), fromFloat16(words.w));
}

Quad fromFloats(vec4 v, uint type) {
    if (type == FLOAT32) return fromWords(floatBitsToUint(v), 4);
    if (type == FLOAT16) return fromWords(uvec4(toFloat16(v.x), toFloat16(v.y), toFloat16(v.z), toFloat16(v.w)), 2);
    return fromWords(uvec4(toBFloat16(v.x), toBFloat16(v.y), toBFloat16(v.z), toBFloat16(v.w)), 2);
}

// tidied makes bools 0 or 1, and leaves other types as they are.
Quad tidied(Quad q, uint type) { return type == BOOL ? fromWords(min(wordsOf(q, 1), 1u), 1) : q; }

bool isVector(In start, uvec4 offsets, uint size) {
    return offsets - offsets.x == LANES && startsAligned(start, min(4 * size, 16));
}

Quad loadQuad(In x, uvec4 offsets, uint size) {
    In start = advanced(x, uint64_t(offsets.x) * size);
    if (!isVector(start, offsets, size)) {
        return fromBits(u64vec4(loadBits(x, offsets.x, size), loadBits(x, offsets.y, size), loadBits(x, offsets.z, size), loadBits(x, offsets.w, size)), size);
    }
    Quad q = Quad(uvec4(0), uvec4(0));
    if (size == 1) q.low.x = load32(start, 0);
    else if (size == 2) q.low.xy = load32x2(start, 0);
    else q.low = load32x4(start, 0);
    if (size == 8) q.high = load32x4(start, 1);
    return q;
}

// storeQuad leaves out the lanes that repeat the last position.
void storeQuad(Out o, uvec4 offsets, uint size, Quad q) {
    Out start = advanced(o, uint64_t(offsets.x) * size);
    if (!isVector(reading(start), offsets, size)) {
        u64vec4 bits = bitsOf(q, size);
        storeBits(o, offsets.x, size, bits.x);
        if (offsets.y != offsets.x) storeBits(o, offsets.y, size, bits.y);
        if (offsets.z != offsets.y) storeBits(o, offsets.z, size, bits.z);
        if (offsets.w != offsets.z) storeBits(o, offsets.w, size, bits.w);
        return;
    }
    if (size == 1) store32(start, 0, q.low.x);
    else if (size == 2) store32x2(start, 0, q.low.xy);
    else store32x4(start, 0, q.low);
    if (size == 8) store32x4(start, 1, q.high);
}
