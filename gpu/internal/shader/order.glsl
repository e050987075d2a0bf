// A key is an unsigned number that sorts as its element does. Both zeros have one key, and NaN has the greatest.

uint floatKey(uint bits) {
    uint magnitude = bits & 0x7fffffffu;
    return magnitude > 0x7f800000u ? ~0u : bits == magnitude ? 0x80000000u + magnitude : 0x80000000u - magnitude;
}

const uint64_t SIGN64 = 1ul << 63;

uint64_t integerKey(int64_t v) { return uint64_t(v) ^ SIGN64; }
