package main

import (
	"slices"
	"strings"
)

// The kernels of vec have the signatures of their amd64 forms, and ignore wide.

// eachGroup calls body with the bytes of float32 to handle in an iteration: abreast vectors,
// then one, then one element. All run the same instructions, so they give the same results.
func (k *kernel) eachGroup(abreast int, body func(bytes int)) {
	left := k.param("n")
	for _, n := range []int{abreast * lanes, lanes, 1} {
		k.by(left, n, func() { body(4 * n) })
	}
}

// operands returns the parameters of a kernel on the named vectors and scalars.
func operands(vectors, scalars string) string {
	params := strings.Join(strings.Fields(vectors), ", ") + " *float32, n int, "
	if scalars != "" {
		params += strings.Join(strings.Fields(scalars), ", ") + " float32, "
	}
	return params + "wide bool"
}

// each calls f with each of the names.
func each[T any](names string, f func(string) T) (results []T) {
	for name := range strings.FieldsSeq(names) {
		results = append(results, f(name))
	}
	return results
}

// elementwise writes a kernel that sets dst to a formula of the named vectors, followed
// by the named scalars.
func (f *file) elementwise(name, vectors, scalars string, abreast int, formula func(*kernel, ...value) value) {
	f.kernel(name+"Asm", operands("dst "+vectors, scalars), "", func(k *kernel) {
		dst, sources, fixed := k.param("dst"), each(vectors, k.param), each(scalars, k.scalar)
		k.eachGroup(abreast, func(bytes int) {
			var in []value
			for _, source := range sources {
				in = append(in, k.take(source, bytes))
			}
			k.put(dst, bytes, formula(k, slices.Concat(in, fixed)...))
		})
	})
}

func (f *file) unary(name string, abreast int, formula func(*kernel, value) value) {
	f.elementwise(name, "x", "", abreast, func(k *kernel, in ...value) value { return formula(k, in[0]) })
}

func (f *file) binary(name, vectors, scalars string, formula func(*kernel, value, value) value) {
	f.elementwise(name, vectors, scalars, 4, func(k *kernel, in ...value) value { return formula(k, in[0], in[1]) })
}

func arithmetic(f *file) {
	f.kernel("fillAsm", "dst *uint32, n int, v uint32, wide bool", "", func(k *kernel) {
		dst, v := k.param("dst"), k.scalar("v")
		k.eachGroup(4, func(bytes int) { k.put(dst, bytes, v) })
	})
	f.binary("add", "a b", "", (*kernel).add)
	f.binary("sub", "a b", "", (*kernel).sub)
	f.binary("mul", "a b", "", (*kernel).mul)
	f.binary("div", "a b", "", (*kernel).div)
	f.binary("minimum", "a b", "", (*kernel).min)
	f.binary("maximum", "a b", "", (*kernel).max)
	f.binary("addScalar", "x", "s", (*kernel).add)
	f.binary("mulScalar", "x", "s", (*kernel).mul)
	f.unary("abs", 4, (*kernel).abs)
	f.unary("sign", 4, shared((*machine).Sign))
	f.unary("round", 4, func(k *kernel, x value) value { return k.do(frintn, x) })
	f.unary("floor", 4, func(k *kernel, x value) value { return k.do(frintm, x) })
	f.unary("ceil", 4, func(k *kernel, x value) value { return k.do(frintp, x) })
	f.unary("trunc", 4, func(k *kernel, x value) value { return k.do(frintz, x) })
	f.unary("cube", 4, func(k *kernel, x value) value { return k.mul(k.mul(x, x), x) })
	f.elementwise("floorDiv", "a b", "", 2, sharedBinary((*machine).FloorDiv))
	f.elementwise("mod", "a b", "", 2, sharedBinary((*machine).Mod))
	f.unary("sqrt", 2, func(k *kernel, x value) value { return k.do(fsqrt, x) })
	f.unary("reciprocal", 2, func(k *kernel, x value) value { return k.div(k.constant(1), x) })
	// Comparisons keep the sign of a zero at a bound, which max and min would not.
	f.elementwise("clamp", "x", "low high", 4, func(k *kernel, in ...value) value {
		raised := k.blend(k.less(in[0], in[1]), in[1], in[0])
		return k.blend(k.less(in[2], raised), in[2], raised)
	})
	f.elementwise("subTwice", "x", "first second", 4, func(k *kernel, in ...value) value { return k.sub(k.sub(in[0], in[1]), in[2]) })

	const moments = "mean meanRest scale"
	standard := func(k *kernel, in ...value) value {
		scalars := in[len(in)-3:]
		return k.mul(k.sub(k.sub(in[0], scalars[0]), scalars[1]), scalars[2])
	}
	f.elementwise("normalize", "x", moments, 4, standard)
	f.elementwise("normalizeWeight", "x weight", moments, 4, func(k *kernel, in ...value) value { return k.mul(standard(k, in...), in[1]) })
	f.elementwise("normalizeAffine", "x weight bias", moments, 4, func(k *kernel, in ...value) value { return k.fma(standard(k, in...), in[1], in[2]) })
}

func activations(f *file) {
	f.unary("relu", 4, func(k *kernel, x value) value { return k.do(andNot, x, k.less(x, k.constant(0))) })
	f.binary("leakyRelu", "x", "slope", func(k *kernel, x, slope value) value {
		return k.blend(k.less(k.constant(0), x), x, k.mul(x, slope))
	})
	f.unary("exp", 4, shared((*machine).Exp))
	f.unary("log", 2, shared((*machine).Log))
	f.unary("tanh", 2, shared((*machine).Tanh))
	f.unary("erf", 2, shared((*machine).Erf))
	f.unary("sin", 2, shared((*machine).Sin))
	f.unary("cos", 2, shared((*machine).Cos))
	f.unary("tan", 2, shared((*machine).Tan))
	f.unary("expm1", 2, shared((*machine).Expm1))
	f.unary("log1p", 2, shared((*machine).Log1p))
	f.unary("softplus", 1, shared((*machine).Softplus))
	f.elementwise("elu", "x", "alpha", 2, sharedBinary((*machine).Elu))
	f.elementwise("atan2", "a b", "", 2, sharedBinary((*machine).Atan2))
	f.unary("sigmoid", 2, shared((*machine).Sigmoid))
	f.unary("hardSwish", 2, shared((*machine).HardSwish))
	f.unary("silu", 2, shared((*machine).Silu))
	f.unary("gelu", 2, shared((*machine).Gelu))
	f.unary("geluTanh", 2, shared((*machine).GeluTanh))
}

// update writes a kernel on a parameter p, its gradient grad and the named states. formula finds
// them and the scalars by name, with decay * p added to grad, and replaces p and the states.
func (f *file) update(name, states, scalars string, formula func(*kernel, map[string]value)) {
	vectors, scalars := "p grad "+states, "rate decay "+scalars
	f.kernel(name+"Asm", operands(vectors, scalars), "", func(k *kernel) {
		pointers, v := each(vectors, k.param), map[string]value{}
		for name := range strings.FieldsSeq(scalars) {
			v[name] = k.scalar(name)
		}
		k.eachGroup(2, func(bytes int) {
			for i, name := range strings.Fields(vectors) {
				v[name] = k.load(pointers[i], bytes)
			}
			v["grad"] = k.fma(v["decay"], v["p"], v["grad"])
			formula(k, v)
			for i, name := range strings.Fields(vectors) {
				if name != "grad" {
					k.store(pointers[i], bytes, v[name])
				}
				k.advance(pointers[i], bytes)
			}
		})
	})
}

// updates writes kernels whose rate is negative.
func updates(f *file) {
	f.update("descend", "", "", func(k *kernel, v map[string]value) { v["p"] = k.fma(v["rate"], v["grad"], v["p"]) })
	f.update("momentum", "m", "keep share", func(k *kernel, v map[string]value) {
		v["m"] = k.fma(v["share"], v["grad"], k.mul(v["keep"], v["m"]))
		v["p"] = k.fma(v["rate"], v["m"], v["p"])
	})
	f.update("nesterov", "m", "keep share", func(k *kernel, v map[string]value) {
		v["m"] = k.fma(v["share"], v["grad"], k.mul(v["keep"], v["m"]))
		v["p"] = k.fma(v["rate"], k.fma(v["keep"], v["m"], v["grad"]), v["p"])
	})
	f.update("adam", "m v", "keep share1 beta2 share2 epsilon", func(k *kernel, v map[string]value) {
		v["m"] = k.fma(v["share1"], k.sub(v["grad"], v["m"]), v["m"])
		v["v"] = k.fma(k.mul(v["share2"], v["grad"]), v["grad"], k.mul(v["beta2"], v["v"]))
		step := k.div(v["m"], k.add(k.do(fsqrt, v["v"]), v["epsilon"]))
		v["p"] = k.fma(v["rate"], step, k.mul(v["keep"], v["p"]))
	})
}
