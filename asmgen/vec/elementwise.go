package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// elementwise writes a kernel that sets dst to f of the named vectors, followed
// by the named scalars.
func elementwise(name, vectors, scalars string, unroll int, f func(t *target, in ...value) value) {
	params := ""
	if scalars != "" {
		params = strings.ReplaceAll(scalars, " ", ", ") + " float32, "
	}
	signature := fmt.Sprintf("(dst, %s *float32, n int, %swide bool)", strings.ReplaceAll(vectors, " ", ", "), params)
	kernel(name, signature, func(t *target) {
		var (
			sources []reg.Register
			fixed   []value
		)
		for param := range strings.FieldsSeq(vectors) {
			sources = append(sources, pointer(param))
		}
		for param := range strings.FieldsSeq(scalars) {
			fixed = append(fixed, t.scalar(param))
		}
		dst := pointer("dst")
		t.elementLoop().vectors(unroll, func(parts []part) {
			results := make([]value, len(parts))
			for i, p := range parts {
				var in []value
				for _, source := range sources {
					in = append(in, p.load(source))
				}
				results[i] = f(t, append(in, fixed...)...)
			}
			for i, p := range parts {
				p.store(dst, results[i])
			}
		})
	})
}

func unary(name string, unroll int, f func(*target, value) value) {
	elementwise(name, "x", "", unroll, func(t *target, in ...value) value { return f(t, in[0]) })
}

// long is unary for a long formula, of which AVX2 has the registers to run several at once.
func long(name string, abreast int, f func(*target, value) value) {
	kernel(name, "(dst, x *float32, n int, wide bool)", func(t *target) {
		x, dst, unroll := pointer("x"), pointer("dst"), abreast
		if t.wide() {
			unroll = 1
		}
		t.elementLoop().vectors(unroll, func(parts []part) {
			values := make([]value, len(parts))
			for i, p := range parts {
				values[i] = p.load(x)
			}
			if t.wide() {
				values[0] = f(t, values[0])
			} else {
				t.abreast(len(parts), func(i int) { values[i] = f(t, values[i]) })
			}
			for i, p := range parts {
				p.store(dst, values[i])
			}
		})
	})
}

func binary(name, vectors, scalars string, f func(*target, value, value) value) {
	elementwise(name, vectors, scalars, 4, func(t *target, in ...value) value { return f(t, in[0], in[1]) })
}

func arithmetic() {
	kernel("fill", "(dst *uint32, n int, v uint32, wide bool)", func(t *target) {
		dst, v := pointer("dst"), t.scalar("v")
		t.elementLoop().vectors(4, func(parts []part) {
			for _, p := range parts {
				p.store(dst, v)
			}
		})
	})
	binary("add", "a b", "", (*target).add)
	binary("sub", "a b", "", (*target).sub)
	binary("mul", "a b", "", (*target).mul)
	binary("div", "a b", "", (*target).div)
	binary("addScalar", "x", "s", (*target).add)
	binary("mulScalar", "x", "s", (*target).mul)
	// The two orders differ only for NaN and zeros, where joining their bits is right.
	binary("minimum", "a b", "", func(t *target, a, b value) value { return t.or(t.min(a, b), t.min(b, a)) })
	binary("maximum", "a b", "", func(t *target, a, b value) value {
		return t.blend(t.compare(a, unordered, b), t.constant(math.NaN()), t.and(t.max(a, b), t.max(b, a)))
	})
	unary("abs", 4, (*target).abs)
	unary("sign", 2, shared((*machine).Sign))
	for i, name := range []string{"round", "floor", "ceil", "trunc"} {
		unary(name, 4, func(t *target, x value) value { return t.round(toNearest+operand.U8(i), x) })
	}
	unary("cube", 4, func(t *target, x value) value { return t.mul(t.mul(x, x), x) })
	elementwise("floorDiv", "a b", "", 1, sharedBinary((*machine).FloorDiv))
	elementwise("mod", "a b", "", 1, sharedBinary((*machine).Mod))
	unary("sqrt", 1, func(t *target, x value) value { return t.unary(byType(build.VSQRTPS, build.VSQRTPD), x) })
	unary("reciprocal", 1, func(t *target, x value) value { return t.div(t.constant(1), x) })
	elementwise("clamp", "x", "low high", 4, func(t *target, in ...value) value { return t.min(in[2], t.max(in[1], in[0])) })
	elementwise("subTwice", "x", "first second", 4, func(t *target, in ...value) value { return t.sub(t.sub(in[0], in[1]), in[2]) })

	// The mean comes in two parts, so that data far from 0 keeps its precision.
	const moments = "mean meanRest scale"
	standard := func(t *target, in ...value) value {
		scalars := in[len(in)-3:]
		return t.mul(t.sub(t.sub(in[0], scalars[0]), scalars[1]), scalars[2])
	}
	elementwise("normalize", "x", moments, 2, standard)
	elementwise("normalizeWeight", "x weight", moments, 2, func(t *target, in ...value) value { return t.mul(standard(t, in...), in[1]) })
	elementwise("normalizeAffine", "x weight bias", moments, 2, func(t *target, in ...value) value { return t.fma(standard(t, in...), in[1], in[2]) })
}

func activations() {
	unary("relu", 4, func(t *target, x value) value { return t.max(t.constant(0), x) })
	binary("leakyRelu", "x", "slope", func(t *target, x, slope value) value {
		return t.blend(t.compare(t.constant(0), less, x), x, t.mul(x, slope))
	})
	long("exp", 3, shared((*machine).Exp))
	long("log", byType(2, 1), shared((*machine).Log))
	long("tanh", 2, shared((*machine).Tanh))
	long("erf", 2, shared((*machine).Erf))
	unary("sin", 1, shared((*machine).Sin))
	unary("cos", 1, shared((*machine).Cos))
	unary("tan", 1, shared((*machine).Tan))
	long("expm1", 2, shared((*machine).Expm1))
	unary("log1p", 1, shared((*machine).Log1p))
	unary("softplus", 1, shared((*machine).Softplus))
	elementwise("elu", "x", "alpha", 1, sharedBinary((*machine).Elu))
	elementwise("atan2", "a b", "", 1, sharedBinary((*machine).Atan2))
	long("sigmoid", 2, shared((*machine).Sigmoid))
	unary("hardSwish", 2, shared((*machine).HardSwish))
	long("silu", 2, shared((*machine).Silu))
	long("gelu", 2, shared((*machine).Gelu))
	long("geluTanh", 2, shared((*machine).GeluTanh))
}

// powers writes the kernels that exist only in float64.
func powers() {
	elementwise("pow", "a b", "", 1, sharedBinary((*machine).Pow))
	elementwise("roughPow", "a b", "", 1, sharedBinary((*machine).RoughPow))
}
