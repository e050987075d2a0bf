// quotient is a / b, rounded as on the CPU, except that a subnormal result may be zero. The device's own
// division may be 2.5 ULP out, which would give some values another level.
float quotient(float a, float b) {
    uvec2 bits = floatBitsToUint(vec2(a, b)), exponents = bits >> 23 & 0xffu, digits = bits & 0x7fffffu | 0x800000u;
    if (min(exponents.x, exponents.y) == 0 || max(exponents.x, exponents.y) == 0xffu) return a / b;
    uint less = uint(digits.x < digits.y);
    int exponent = int(exponents.x - exponents.y - less) + 127;
    // A quotient never lies halfway between two floats, so one more bit is enough to round it.
    uint rounded = (uint((uint64_t(digits.x) << 24 + less) / digits.y) + 1) >> 1;
    uint magnitude = exponent <= 0 ? 0 : min((uint(exponent - 1) << 23) + rounded, 0x7f800000u);
    return uintBitsToFloat((exponent > 0xff ? 0x7f800000u : magnitude) | (bits.x ^ bits.y) & 0x80000000u);
}
