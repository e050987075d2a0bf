// Casts between element types, with the bits that the CPU gives. It needs real.glsl.

uint64_t convertFloat32(float v, uint to) {
    uint bits = floatBitsToUint(v), magnitude = bits & 0x7fffffffu;
    if (to == FLOAT32) return uint64_t(bits);
    if (to == FLOAT16) return uint64_t(toFloat16(v));
    if (to == BFLOAT16) return uint64_t(toBFloat16(v));
    if (to == BOOL) return uint64_t(magnitude != 0);
    bool isNaN = magnitude > 0x7f800000u;
    if (to == FLOAT64) {
        if (magnitude < 0x7f800000u) return toFloat64(fromFloat32(v));
        return uint64_t(bits >> 31) << 63 | 0x7fful << 52 | uint64_t(isNaN) << 51 | uint64_t(bits & 0x7fffffu) << 29;
    }
    if (magnitude < 0x4f000000u) return uint64_t(int64_t(int(v))); // below 2^31
    return isNaN ? 0ul : uint64_t(truncated(fromFloat32(v)));
}

// A 16-bit float is reached through float32, here and from integers.
uint64_t convertFloat64(uint64_t bits, uint to) {
    bool isNaN = (bits & ~TOP_BIT) > 0x7fful << 52;
    if (to == BOOL) return uint64_t(bits << 1 != 0);
    if (!isFloat(to)) return isNaN ? 0ul : uint64_t(truncated(fromFloat64(bits)));
    uint quiet = uint(bits >> 63) << 31 | 0x7fc00000u | uint(bits >> 29) & 0x7fffffu;
    return convertFloat32(isNaN ? uintBitsToFloat(quiet) : toFloat32(fromFloat64(bits)), to);
}

uint64_t convertInteger(int64_t v, uint to) {
    if (!isFloat(to)) return to == BOOL ? uint64_t(v != 0) : uint64_t(v);
    if (to == FLOAT64) return toFloat64(realOf(v));
    return convertFloat32(magnitudeOf(v) <= 1ul << 24 ? float(int(v)) : toFloat32(realOf(v)), to);
}

// convert takes the bits of an element. Those of its result beyond the size of the type mean nothing.
uint64_t convert(uint64_t bits, uint from, uint to) {
    if (from == to && from != BOOL) return bits;
    if (from == FLOAT64) return convertFloat64(bits, to);
    uint word = uint(bits);
    if (isFloat(from)) return convertFloat32(from == FLOAT32 ? uintBitsToFloat(word) : from == FLOAT16 ? fromFloat16(word) : fromBFloat16(word), to);
    int narrow = from == INT8 ? bitfieldExtract(int(word), 0, 8) : from == BOOL ? int(word != 0) : int(word);
    return convertInteger(from == INT64 ? int64_t(bits) : int64_t(narrow), to);
}
