#version 460
// For devices with integer dot products.
#define HAS_DOT
#include "block_matmul.glsl"
