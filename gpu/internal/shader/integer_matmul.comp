#version 460
// For devices without integer dot products.
#include "integer_matmul.glsl"
