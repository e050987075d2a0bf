// GGUF's block formats, whose bytes package cpu/quant describes. Include this after bytes.glsl and the constant FORMAT.

// These are the values of op.BlockFormat.
#define Q8_0 1u
#define Q4_0 2u
#define Q5_0 3u
#define Q4_K 4u
#define Q5_K 5u
#define Q6_K 6u

// A Span is 32 neighbouring values, as a signed byte each. For weights, the terms are the scale and the
// minimum, or in Q6_K the scales of the two halves. For activations, they are the scale and the values' sum.
struct Span { uvec4 low, high; vec2 terms; };

// load16Bytes loads from any even offset, in an operand that is aligned to four bytes. It reads whole words
// where it can, and nothing past the 16 bytes.
uvec4 load16Bytes(In x, uint offset) {
    In words = advanced(x, uint64_t(offset & ~3u));
    bool straddles = (offset & 2) != 0;
    uvec4 v = uvec4(load32(words, 0), load32(words, 1), load32(words, 2), load32(words, 3));
    uint last = load16(x, offset / 2 + 7);
    return mix(v, v >> 16 | uvec4(v.yzw, last) << 16, bvec4(straddles));
}

// lessZero subtracts a zero level from bytes that are under 128.
uvec4 lessZero(uvec4 levels, uint zero) { return levels + (128 - zero) * 0x01010101u ^ 0x80808080u; }

// fifthBits moves each of 16 bits to the fifth place of its own byte.
uvec4 fifthBits(uint bits) { return (uvec4(bits) >> uvec4(0, 4, 8, 12) & 15u) * 0x02040810u & 0x10101010u; }

// loadSpan unpacks a span of the row that starts at an offset. Rows of Q4_K and Q5_K must be aligned to 16 bytes.
Span loadSpan(In blocks, uint row, uint span) {
    const uint nibbles = 0x0f0f0f0fu;
    uint group = span % 8;
    if (FORMAT == Q4_K || FORMAT == Q5_K) {
        uint at = row / 16 + span / 8 * (FORMAT == Q4_K ? 9 : 11), pair = at + (FORMAT == Q4_K ? 1 : 3) + group / 2 * 2;
        uvec4 header = load32x4(blocks, at);
        uvec4 low = load32x4(blocks, pair) >> group % 2 * 4 & nibbles, high = load32x4(blocks, pair + 1) >> group % 2 * 4 & nibbles;
        if (FORMAT == Q5_K) {
            low |= (load32x4(blocks, at + 1) >> group & 0x01010101u) << 4;
            high |= (load32x4(blocks, at + 2) >> group & 0x01010101u) << 4;
        }
        uvec3 bytes = header.yzw >> group % 4 * 8 & 0xffu;
        uvec2 counts = group < 4 ? bytes.xy & 63u : bytes.xy >> 6 << 4 | uvec2(bytes.z & 15u, bytes.z >> 4);
        return Span(low, high, vec2(fromFloat16(header.x & 0xffffu), fromFloat16(header.x >> 16)) * vec2(counts));
    }
    if (FORMAT == Q6_K) {
        uint at = row + span / 8 * 210, lower = at + group / 4 * 64 + group % 2 * 32, upper = at + 128 + group / 4 * 32;
        uint lowerShift = group % 4 / 2 * 4, upperShift = group % 4 * 2;
        uvec4 low = load16Bytes(blocks, lower) >> lowerShift & nibbles | (load16Bytes(blocks, upper) >> upperShift & 0x03030303u) << 4;
        uvec4 high = load16Bytes(blocks, lower + 16) >> lowerShift & nibbles | (load16Bytes(blocks, upper + 16) >> upperShift & 0x03030303u) << 4;
        vec2 counts = vec2(signedBytes(load16(blocks, at / 2 + 96 + group)).xy);
        return Span(lessZero(low, 32), lessZero(high, 32), fromFloat16(load16(blocks, at / 2 + 104)) * counts);
    }
    uint at = row + span * (FORMAT == Q8_0 ? 34 : FORMAT == Q4_0 ? 18 : 22);
    vec2 terms = vec2(fromFloat16(load16(blocks, at / 2)), 0);
    if (FORMAT == Q8_0) return Span(load16Bytes(blocks, at + 2), load16Bytes(blocks, at + 18), terms);
    uvec4 both = load16Bytes(blocks, at + (FORMAT == Q4_0 ? 2 : 6)), low = both & nibbles, high = both >> 4 & nibbles;
    if (FORMAT == Q4_0) return Span(lessZero(low, 8), lessZero(high, 8), terms);
    return Span(lessZero(low | fifthBits(load16(blocks, at / 2 + 1)), 16), lessZero(high | fifthBits(load16(blocks, at / 2 + 2)), 16), terms);
}

// loadRounded loads a span that round_spans.comp wrote.
Span loadRounded(In levels, In terms, uint span) {
    return Span(load32x4(levels, 2 * span), load32x4(levels, 2 * span + 1), uintBitsToFloat(load32x2(terms, span)));
}

int dotWords(uvec4 a, uvec4 b, int sum) { return sum + dotBytes(a.x, b.x) + dotBytes(a.y, b.y) + dotBytes(a.z, b.z) + dotBytes(a.w, b.w); }

// addProduct adds the product of weights and activations to a sum.
float addProduct(Span w, Span x, float sum) {
    int low = dotWords(w.low, x.low, 0);
    if (FORMAT == Q6_K) return fma(float(low) * w.terms.x + float(dotWords(w.high, x.high, 0)) * w.terms.y, x.terms.x, sum);
    if (FORMAT == Q4_K || FORMAT == Q5_K) sum = fma(-w.terms.y, x.terms.y, sum);
    return fma(float(dotWords(w.high, x.high, low)) * w.terms.x, x.terms.x, sum);
}
