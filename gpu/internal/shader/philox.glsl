// The CPU's random words, for shaders with the parameters seed and stream. It needs real.glsl.

// philox is Philox4x64-10 (Salmon, Moraes, Dror and Shaw, 2011). Attempt 0 of a counter has the words of
// the quad with that number, and later attempts have more words for the position with that number.
u64vec4 philox(uint counter, uint attempt) {
    const uint64_t FIRST = 0xd2e7470ee14c6c93ul, SECOND = 0xca5a826395121157ul;
    u64vec4 w = u64vec4(counter, attempt, 0, 0);
    u64vec2 key = u64vec2(p.seed, p.stream);
    for (uint i = 0; i < 10; i++) {
        w = u64vec4(multiplyHigh(SECOND, w.z) ^ w.y ^ key.x, SECOND * w.z, multiplyHigh(FIRST, w.x) ^ w.w ^ key.y, FIRST * w.x);
        key += u64vec2(0x9e3779b97f4a7c15ul, 0xbb67ae8584caa73bul);
    }
    return w;
}
