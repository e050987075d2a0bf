// Functions of float32 that are right to a few units in the last place on any device, which Vulkan's own
// need not be. All their arithmetic is precise, so they give the same bits in every shader. They do not
// use fma, which a driver may split. reference/vec_coefficients.py fits the polynomials. It needs real.glsl.

const float PI = 3.14159265358979323846;
const float LEAST_NORMAL = 1.17549435082228750797e-38;
// ln(2) in two parts. The first has few bits, so its multiples are exact.
const float LN2_HIGH = 0.693359375, LN2_LOW = -2.12194440054690582e-4;

// These look at bits, since a device may take a subnormal for 0.

uint magnitudeBits(float x) { return floatBitsToUint(x) & 0x7fffffffu; }
bool hasSignBit(float x) { return floatBitsToInt(x) < 0; }
bool isZero(float x) { return magnitudeBits(x) == 0; }
bool isSubnormal(float x) { return magnitudeBits(x) - 1 < 0x7fffffu; }
bool isFinite(float x) { return magnitudeBits(x) < 0x7f800000u; }
float withSign(float x, bool negative) { return uintBitsToFloat(magnitudeBits(x) | uint(negative) << 31); }
float copySign(float x, float from) { return withSign(x, hasSignBit(from)); }

// unflushed replaces a subnormal by the nearest normal number.
float unflushed(float x) { return isSubnormal(x) ? copySign(LEAST_NORMAL, x) : x; }

// twoTo takes the exponent of a normal number.
float twoTo(int n) { return intBitsToFloat(n + 127 << 23); }

// lifted returns x * 2^24.
precise float lifted(float x) {
    precise float subnormal = float(magnitudeBits(x)) * twoTo(-125);
    return isSubnormal(x) ? copySign(subnormal, x) : x * twoTo(24);
}

// leading keeps 12 bits of x. Products of such parts are exact.
float leading(float x) { return uintBitsToFloat(floatBitsToUint(x) & 0xfffff000u); }

// residual returns x - a * b, where those nearly cancel.
precise float residual(float x, float a, float b) {
    float aHigh = leading(a), bHigh = leading(b), aLow = a - aHigh, bLow = b - bHigh;
    return x - aHigh * bHigh - aHigh * bLow - aLow * bHigh - aLow * bLow;
}

// isModerate reports whether x is far from overflow and underflow.
bool isModerate(float x) { return magnitudeBits(x) - (32u << 23) < 190u << 23; }

// divide and squareRoot correct the device's result, so that 6 / 3 is 2 and the root of 9 is 3.
precise float divide(float x, float y) {
    if (isSubnormal(x) || isSubnormal(y)) {
        x = lifted(x);
        y = lifted(y);
    }
    if (abs(y) > twoTo(126)) {
        x *= 0.25;
        y *= 0.25;
    }
    float q = x / y;
    return isModerate(x) && isModerate(y) && isModerate(q) ? q + residual(x, q, y) / y : q;
}

precise float squareRoot(float x) {
    bool small = isSubnormal(x);
    if (small) x = lifted(x);
    if (!(x > 0 && x < INFINITY)) return x < 0 ? NAN : x;
    float root = sqrt(x);
    if (isModerate(x)) root += residual(x, root, root) / (root + root);
    return small ? root * twoTo(-12) : root;
}

// An Exponential is (1 + excess) * 2^n. Kept so, it neither overflows nor underflows before the last step.
struct Exponential { float excess; int n; };

// Below this, exp(x) and x * exp(x) round to 0.
const float EXP_FLOOR = -120;

// exponentialOf takes x + rest, from EXP_FLOOR up to 90, with a small rest.
Exponential exponentialOf(float x, float rest) {
    precise float turns = (x + rest) * 1.44269504088896340736;
    float n = roundEven(turns), r = (x - n * LN2_HIGH) + (rest - n * LN2_LOW);
    precise float excess = r + r * r * (0.5 + r * (0.16666576 + r * (0.041666854 + r * (0.008363213 + r * 0.0013901315))));
    return Exponential(excess, int(n));
}

precise float times(float x, Exponential e) { return (x + x * e.excess) * twoTo(e.n >> 1) * twoTo(e.n - (e.n >> 1)); }

precise float exponential(float x) { return isnan(x) ? x : times(1, exponentialOf(clamp(x, EXP_FLOOR, 90), 0)); }

precise float expm1(float x) {
    Exponential e = exponentialOf(clamp(x, -50, 90), 0);
    float power = twoTo(min(e.n, 127));
    precise float y = x > 50 ? times(1, e) : power * e.excess + (power - 1);
    return isnan(x) ? x : copySign(y, x);
}

precise float hyperbolicTangent(float x) {
    precise float twice = 2 * min(abs(x), 10);
    float d = expm1(twice);
    precise float y = d / (d + 2);
    return isnan(x) ? x : copySign(abs(x) > 9.1 ? 1 : min(y, 1), x);
}

// gated returns x * sigmoid(u), where x is 1 or has the sign of u. As the plain product does, it makes -Inf NaN.
precise float gated(float x, float u) {
    Exponential e = exponentialOf(max(-abs(u), EXP_FLOOR), 0);
    float small = times(1, e), top = u < 0 ? times(max(x, EXP_FLOOR), e) : x;
    precise float y = 1 + small == 1 ? top : top / (1 + small);
    return isnan(u) || x == -INFINITY ? NAN : copySign(y, x);
}

// geluTanhArgument uses (1 + tanh(u)) / 2 = sigmoid(2u), which does not cancel below 0.
precise float geluTanhArgument(float x) { return x * (1.59576912160573071176 + 0.07135481627260025 * (x * x)); }

// normalTail returns scale * Φ(-a), for a from 0 to 15.
precise float normalTail(float scale, float a) {
    float top = 0.5 + a * (0.43928483 + a * (0.18397015 + a * (0.040881466 + a * 0.004153278)));
    float bottom = 1 + a * (1.6764547 + a * (1.2055526 + a * (0.47141138 + a * (0.10248076 + a * 0.010410612))));
    float high = leading(a);
    precise float power = -0.5 * high * high, rest = -0.5 * (a - high) * (a + high), ratio = scale * (top / bottom);
    return times(ratio, exponentialOf(power, rest));
}

precise float gelu(float x) {
    float a = min(abs(x), 15);
    precise float y = max(x, 0) - normalTail(a, a);
    return isnan(x) || x == -INFINITY ? NAN : copySign(y, x);
}

precise float erf(float x) {
    float a = min(abs(x), 4), s = a * a;
    precise float z = a * 1.41421356237309504880;
    precise float near = a * (1.1283791 + s * (-0.37612626 + s * (0.112835854 + s * (-0.026853813 + s * (0.0051883277 + s * (-0.00080101937 + s * 7.853861e-05))))));
    precise float far = 1 - normalTail(2, z);
    return isnan(x) || isSubnormal(x) ? x : copySign(a < 1 ? near : far, x);
}

precise float logarithm(float x) {
    bool small = isSubnormal(x);
    if (small) x = lifted(x);
    if (!(x > 0 && x < INFINITY)) return x == 0 ? -INFINITY : x < 0 ? NAN : x;
    // x is 2^whole * (1 + f), with 1 + f between √½ and √2.
    int bits = floatBitsToInt(x), whole = bits - 0x3f3504f3 >> 23;
    float n = float(small ? whole - 24 : whole), f = intBitsToFloat(bits - (whole << 23)) - 1;
    float tail = -0.49999997 + f * (0.33333325 + f * (-0.25000784 + f * (0.20001604 + f * (-0.16626824
        + f * (0.14196843 + f * (-0.13117808 + f * (0.12773298 + f * -0.077611886)))))));
    return n * LN2_HIGH + (f + (f * f * tail + n * LN2_LOW));
}

precise float log1p(float x) {
    precise float u = 1 + x;
    // This is what rounding u took from its logarithm.
    float lost = u > 0 && u < twoTo(24) ? (x - (u - 1)) / u : 0;
    return u == 1 ? x : logarithm(u) + lost;
}

// softplus is x above 20, as in PyTorch.
precise float softplus(float x) { return x <= 20 ? max(x, 0) + log1p(exponential(-abs(x))) : x; }

// sineAndCosine reduces any angle exactly, as Payne and Hanek do, by the bits of 2/π that matter at its size.
vec2 sineAndCosine(float x) {
    const uint TWO_OVER_PI[] = {0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu};
    if (!isFinite(x)) return vec2(NAN);
    float r = abs(x);
    uint quadrant = 0;
    if (r > PI / 4) {
        Real angle = fromFloat32(r);
        int word = angle.exponent + 30 >> 5, shift = angle.exponent + 30 & 31;
        uint64_t quarters = 0; // with 62 bits of fraction
        [[unroll]] for (int i = 0; i < 3; i++) {
            uint64_t part = angle.mantissa * (packUint2x32(uvec2(TWO_OVER_PI[word + i + 1], TWO_OVER_PI[word + i])) << shift >> 32);
            quarters += i == 0 ? part << 32 : i == 1 ? part : part >> 32;
        }
        quadrant = uint(quarters + (1ul << 61) >> 62);
        Real rest = realOf(int64_t(quarters << 2));
        r = toFloat32(Real(rest.negative, multiplyHigh(rest.mantissa, 0xc90fdaa22168c235ul), -63)); // times π/2
    }
    float s = r * r;
    precise float sine = r + r * s * (-0.16666664 + s * (0.0083327 + s * -0.00019577832));
    precise float cosine = 1 + s * (-0.5 + s * (0.04166665 + s * (-0.001388748 + s * 2.4450082e-05)));
    uvec2 signs = uvec2(quadrant >> 1 ^ uint(hasSignBit(x)), quadrant + 1 >> 1) << 31;
    return uintBitsToFloat(floatBitsToUint((quadrant & 1) == 0 ? vec2(sine, cosine) : vec2(cosine, sine)) ^ signs);
}

precise float atan2(float y, float x) {
    if (isnan(x) || isnan(y)) return NAN;
    bool steep = magnitudeBits(x) < magnitudeBits(y);
    float low = withSign(steep ? x : y, false), high = withSign(steep ? y : x, false);
    float t = isZero(high) ? 0 : isinf(low) ? 1 : divide(low, high);
    // Past π/8, the angle is measured from π/4.
    bool far = t > 0.41421356;
    if (far) t = (t - 1) / (t + 1);
    float s = t * t;
    precise float angle = t + t * s * (-1.0 / 3 + s * (1.0 / 5 + s * (-1.0 / 7 + s * (1.0 / 9 + s * (-1.0 / 11 + s * (1.0 / 13 + s * (-1.0 / 15 + s * (1.0 / 17))))))));
    if (far) angle += PI / 4;
    if (steep) angle = PI / 2 - angle;
    if (hasSignBit(x)) angle = PI - angle;
    return copySign(angle, y);
}

// binaryLogarithm has 36 bits or more, for a finite x above 0. It uses log(m) = 2 atanh((m - 1) / (m + 1)).
Real binaryLogarithm(float x) {
    const uint64_t TERMS[] = {~0ul / 3, ~0ul / 5, ~0ul / 7, ~0ul / 9, ~0ul / 11, ~0ul / 13, ~0ul / 15};
    Real r = normalized(fromFloat32(x));
    uint64_t m = r.mantissa >> 40;
    bool below = m > 0xb504f3; // past √2, m is taken as a fraction of the next power of two
    uint64_t one = below ? 1ul << 24 : 1ul << 23, top = (below ? one - m : m - one) << 32, bottom = m + one;
    uint64_t upper = top / bottom, s = upper << 32 | (top - upper * bottom << 32) / bottom;
    uint64_t square = multiplyHigh(s, s), series = 0;
    for (int k = TERMS.length() - 1; k >= 0; k--) series = multiplyHigh(square, TERMS[k] + series);
    uint64_t fraction = multiplyHigh(s + multiplyHigh(s, series), 0xb8aa3b295c17f0bcul); // times 2 / ln(2), with 62 bits of fraction
    int64_t whole = int64_t(r.exponent + (below ? 64 : 63)), part = int64_t(fraction >> 7);
    if (whole == 0) return Real(below, fraction, -62);
    return timesPowerOfTwo(realOf((whole << 55) + (below ? -part : part)), -55);
}

// power computes in fixed point, since exp magnifies the error of y * log(x), and 10² should be 100.
precise float power(float x, float y) {
    y = unflushed(y);
    float base = withSign(x, false);
    if (y == 0 || x == 1 || base == 1 && isinf(y)) return 1;
    precise float halved = y * 0.5;
    bool isWhole = trunc(y) == y, negative = hasSignBit(x) && isWhole && trunc(halved) != halved;
    if (isnan(x) || isnan(y)) return NAN;
    if (isZero(x) || isinf(x) || isinf(y)) return withSign(base > 1 == y > 0 ? INFINITY : 0, negative);
    if (hasSignBit(x) && !isWhole) return NAN;
    // The exponent has 54 bits of fraction, and beyond ±256 its size does not matter.
    int64_t exponent = clamp(truncated(timesPowerOfTwo(product(binaryLogarithm(base), fromFloat32(y)), 54)), -(1l << 62), 1l << 62);
    uint64_t shortfall = multiplyHigh(uint64_t(-exponent) << 10, 0xb17217f7d1cf79acul); // from the next whole number, times ln(2)
    return toFloat32(Real(negative, decay(shortfall), -int(-exponent >> 54) - 63));
}

// truncatedRemainder is C's fmod, which is exact.
float truncatedRemainder(float x, float y) {
    if (!isFinite(x) || isnan(y) || isZero(y)) return NAN;
    if (magnitudeBits(x) < magnitudeBits(y)) return x;
    Real a = fromFloat32(x), b = fromFloat32(y);
    int left = a.exponent - b.exponent;
    do {
        a.mantissa = (a.mantissa << min(left, 40)) % b.mantissa;
        left -= 40;
    } while (left > 0);
    return toFloat32(Real(a.negative, a.mantissa, b.exponent));
}

// floorDivide returns the floor of the exact x / y, and the remainder with the sign of y. It starts from the
// remainder, as Python does, because x / y can round up to a whole number.
vec2 floorDivide(float x, float y) {
    float r = truncatedRemainder(x, y);
    precise float multiple = isZero(y) ? x : x - r, q = divide(multiple, y);
    if (!isZero(r) && !isnan(r) && hasSignBit(r) != hasSignBit(y)) {
        q -= 1;
        r = isinf(y) ? y : toFloat32(sum(fromFloat32(r), fromFloat32(y)));
    }
    precise float whole = floor(q), excess = q - whole;
    if (excess > 0.5) whole += 1;
    return vec2(q == 0 ? withSign(0, hasSignBit(x) != hasSignBit(y)) : whole, r);
}
