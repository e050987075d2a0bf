// Every shader includes this first. It holds the element types, and the only ways to reach memory.
// An index counts elements of the type that is loaded or stored, from the operand's first.

#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_spirv_intrinsics : require

// PARAMS { ... }; declares the parameters, which main.glsl names p.
#define PARAMS layout(buffer_reference, scalar, buffer_reference_align = 16) restrict readonly buffer Params

// These are the values of op.DType.
#define FLOAT32 1u
#define FLOAT64 2u
#define FLOAT16 3u
#define BFLOAT16 4u
#define INT8 5u
#define UINT8 6u
#define INT32 7u
#define INT64 8u
#define BOOL 9u

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)

bool isFloat(uint type) { return type <= BFLOAT16; }

uint sizeOf(uint type) {
    return type == FLOAT64 || type == INT64 ? 8 : type == FLOAT32 || type == INT32 ? 4 : isFloat(type) ? 2 : 1;
}

struct In { uint64_t address; };
struct Out { uint64_t address; };

// reading lets a shader load from an output.
In reading(Out o) { return In(o.address); }

// isGiven reports whether an optional operand is there.
bool isGiven(In x) { return x.address != 0; }
bool isGiven(Out o) { return o.address != 0; }

// advanced moves the start of an operand on by some bytes.
In advanced(In x, uint64_t bytes) { return In(x.address + bytes); }
Out advanced(Out o, uint64_t bytes) { return Out(o.address + bytes); }

// startsAligned reports whether an operand starts at a multiple of a power of two.
bool startsAligned(In x, uint bytes) { return (uint(x.address) & (bytes - 1)) == 0; }

// ACCESS declares loadNAME and storeNAME for items of a size, which must be aligned to it.
#define ACCESS(NAME, Stored, Value, SIZE) \
    layout(buffer_reference, scalar, buffer_reference_align = SIZE) readonly buffer Read##NAME { Stored v; }; \
    layout(buffer_reference, scalar, buffer_reference_align = SIZE) writeonly buffer Write##NAME { Stored v; }; \
    Value load##NAME(In x, uint i) { return Value(Read##NAME(x.address + uint64_t(i) * SIZE).v); } \
    void store##NAME(Out o, uint i, Value v) { Write##NAME(o.address + uint64_t(i) * SIZE).v = Stored(v); }

ACCESS(8, uint8_t, uint, 1)
ACCESS(16, uint16_t, uint, 2)
ACCESS(32, uint, uint, 4)
ACCESS(64, uint64_t, uint64_t, 8)
ACCESS(32x2, uvec2, uvec2, 8)
ACCESS(32x4, uvec4, uvec4, 16)

// The conversions of 16-bit floats use integers, since drivers may round otherwise and drop subnormals.

float fromFloat16(uint bits) {
    uint rest = bits & 0x7fffu;
    uint magnitude = rest < 0x400u ? floatBitsToUint(float(rest) * (1.0 / 16777216.0)) : (rest << 13) + (rest < 0x7c00u ? 0x38000000u : 0x70000000u);
    return uintBitsToFloat(magnitude | (bits & 0x8000u) << 16);
}

uint toFloat16(float v) {
    uint bits = floatBitsToUint(v), rest = bits & 0x7fffffffu;
    uint magnitude = rest > 0x7f800000u ? 0x7e00u
        : rest < 0x38800000u ? uint(roundEven(uintBitsToFloat(rest) * 16777216.0))
        : min((rest - 0x38000000u + 0xfffu + (rest >> 13 & 1u)) >> 13, 0x7c00u);
    return magnitude | bits >> 16 & 0x8000u;
}

float fromBFloat16(uint bits) { return uintBitsToFloat(bits << 16); }

uint toBFloat16(float v) {
    uint bits = floatBitsToUint(v);
    return (bits & 0x7fffffffu) > 0x7f800000u ? bits >> 16 | 0x40u : (bits + 0x7fffu + (bits >> 16 & 1u)) >> 16;
}

// The functions below take a type, which should be a constant so that the driver keeps only one branch.

// load and store take FLOAT32, FLOAT16 and BFLOAT16.
float load(In x, uint i, uint type) {
    if (type == FLOAT32) return uintBitsToFloat(load32(x, i));
    uint bits = load16(x, i);
    return type == FLOAT16 ? fromFloat16(bits) : fromBFloat16(bits);
}

void store(Out o, uint i, uint type, float v) {
    if (type == FLOAT32) store32(o, i, floatBitsToUint(v));
    else store16(o, i, type == FLOAT16 ? toFloat16(v) : toBFloat16(v));
}

// load4 and store4 take the four floats from 4 * i on. The operand must be aligned to four of them.
vec4 load4(In x, uint i, uint type) {
    if (type == FLOAT32) return uintBitsToFloat(load32x4(x, i));
    uvec2 pairs = load32x2(x, i);
    uvec4 bits = uvec4(pairs.x & 0xffffu, pairs.x >> 16, pairs.y & 0xffffu, pairs.y >> 16);
    if (type == BFLOAT16) return uintBitsToFloat(bits << 16);
    return vec4(fromFloat16(bits.x), fromFloat16(bits.y), fromFloat16(bits.z), fromFloat16(bits.w));
}

void store4(Out o, uint i, uint type, vec4 v) {
    if (type == FLOAT32) store32x4(o, i, floatBitsToUint(v));
    else if (type == FLOAT16) store32x2(o, i, uvec2(toFloat16(v.x) | toFloat16(v.y) << 16, toFloat16(v.z) | toFloat16(v.w) << 16));
    else store32x2(o, i, uvec2(toBFloat16(v.x) | toBFloat16(v.y) << 16, toBFloat16(v.z) | toBFloat16(v.w) << 16));
}

// loadBits and storeBits take elements of any type, by its size.
uint64_t loadBits(In x, uint i, uint size) {
    if (size == 8) return load64(x, i);
    if (size == 4) return uint64_t(load32(x, i));
    if (size == 2) return uint64_t(load16(x, i));
    return uint64_t(load8(x, i));
}

void storeBits(Out o, uint i, uint size, uint64_t bits) {
    if (size == 8) store64(o, i, bits);
    else if (size == 4) store32(o, i, uint(bits));
    else if (size == 2) store16(o, i, uint(bits));
    else store8(o, i, uint(bits));
}

// loadInt and storeInt take the integer types, which wrap around, and BOOL.
int64_t loadInt(In x, uint i, uint type) {
    if (type == INT64) return int64_t(load64(x, i));
    if (type == INT32) return int64_t(int(load32(x, i)));
    uint bits = load8(x, i);
    return int64_t(type == INT8 ? bitfieldExtract(int(bits), 0, 8) : type == BOOL ? int(bits != 0) : int(bits));
}

void storeInt(Out o, uint i, uint type, int64_t v) { storeBits(o, i, sizeOf(type), type == BOOL ? uint64_t(v != 0) : uint64_t(v)); }

// A Layout is Go's shader.Layout. It has the size and stride of each inner axis, the innermost first,
// and the stride of the outermost.
layout(buffer_reference, scalar, buffer_reference_align = 8) restrict readonly buffer InnerAxes { uvec2 axis[]; };
struct Layout { InnerAxes inner; uint count, outerStride; };

// offsetOf returns the index of the element at a row-major position.
uint offsetOf(Layout l, uint position) {
    uint offset = 0;
    for (uint i = 0; i < l.count; i++) {
        uvec2 axis = l.inner.axis[i];
        uint outer = position / axis.x;
        offset += (position - outer * axis.x) * axis.y;
        position = outer;
    }
    return offset + position * l.outerStride;
}
