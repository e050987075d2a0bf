#version 460
// For devices with integer dot products.
#define HAS_DOT
#include "integer_matmul.glsl"
