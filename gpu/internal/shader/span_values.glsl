// loadValues loads a span of 32 floats, and returns the first of the largest magnitude. NaN is above all.
float loadValues(In x, uint span, out vec4 values[8]) {
    uint extreme = 0;
    [[unroll]] for (uint i = 0; i < 8; i++) {
        uvec4 bits = load32x4(x, 8 * span + i);
        values[i] = uintBitsToFloat(bits);
        [[unroll]] for (uint e = 0; e < 4; e++) extreme = i + e == 0 || bits[e] << 1 > extreme << 1 ? bits[e] : extreme;
    }
    return uintBitsToFloat(extreme);
}

// truncated converts to integers, of which only those of a byte's size matter. NaN and infinity give 0.
ivec4 truncated(vec4 v) { return ivec4(mix(vec4(0), v, lessThan(abs(v), vec4(256)))); }
