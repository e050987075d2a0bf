// Include this after main.glsl.

shared uint largest[2]; // the magnitudes of the positive values and of the negative ones

// boundsOf returns the least and the greatest of 0 and some floats. If they have a NaN, so has the result.
// Every thread must call it, and only once.
vec2 boundsOf(In x, uint from, uint to) {
    if (thread < 2) largest[thread] = 0;
    barrier();
    uvec2 own = uvec2(0);
    for (uint i = from + thread; i < to; i += THREADS) {
        uint bits = load32(x, i);
        own = max(own, bits >> 31 == 0 ? uvec2(bits, 0) : uvec2(0, bits & 0x7fffffffu));
    }
    atomicMax(largest[0], own.x);
    atomicMax(largest[1], own.y);
    barrier();
    return uintBitsToFloat(uvec2(largest[1] | 0x80000000u, largest[0]));
}
