// Arithmetic on words of four signed bytes. A shader for devices with integer dot products defines HAS_DOT.

ivec4 signedBytes(uint word) { return ivec4(uvec4(word) << uvec4(24, 16, 8, 0)) >> 24; }

uint wordOf(ivec4 bytes) {
    uvec4 placed = (uvec4(bytes) & 0xffu) << uvec4(0, 8, 16, 24);
    return placed.x | placed.y | placed.z | placed.w;
}

int total(ivec4 v) { return v.x + v.y + v.z + v.w; }

#ifdef HAS_DOT
#extension GL_EXT_integer_dot_product : require
int dotBytes(uint a, uint b) { return dotPacked4x8EXT(int(a), int(b)); }
#else
int dotBytes(uint a, uint b) { return total(signedBytes(a) * signedBytes(b)); }
#endif
