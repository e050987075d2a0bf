// The running softmax of attention.

#define NONE 0xffffffffu

// A peak starts finite, so that a hidden key weighs 0 even when all are hidden.
#define LOWEST uintBitsToFloat(0xff7fffffu)

// weigh returns exp(score - peak), which Vulkan leaves open for -Inf and NaN. A NaN score thus reaches
// the result, whatever max has made of it.
float weigh(float score, float peak) {
    float x = score - peak;
    return x >= -87.0 ? exp(x) : x < -87.0 ? 0.0 : NAN;
}
