#version 460
// For devices without integer dot products.
#include "block_matvec.glsl"
