// Package isa reports which processor features the kernels of the built-in engine may use.
//
// They are detected when the program starts. GODEBUG=cpu.avx512f=off or cpu.avx2=off
// hides one, and the noasm build tag leaves only Go kernels.
package isa

import "slices"

// Features is a set of feature flags.
type Features uint32

// Each constant includes the features that it builds on, so a processor that has AVX512
// also has AVX2.
const (
	None       Features = 0           // Go kernels only
	AVX2       Features = 1 << 0      // with FMA and F16C
	AVX512     Features = 1<<1 | AVX2 // F, DQ, BW and VL
	NEON       Features = 1 << 2
	VNNI       Features = 1<<3 | AVX512
	DotProduct Features = 1<<4 | NEON
)

// named lists the instruction sets that have kernels, each after those that it builds on.
var named = []struct {
	features Features
	name     string
	// extended adds the extensions that only a few kernels use, so that tests need no run for each.
	extended Features
}{{None, "go", None}, {AVX2, "avx2", AVX2}, {AVX512, "avx512", VNNI}, {NEON, "neon", DotProduct}}

var (
	detected = detect()
	current  = detected
)

// Current returns the features that kernels may use. It is cheap, and kernels ask at
// every call so that Use takes effect.
func Current() Features { return current }

// Has reports whether f includes all of want.
func (f Features) Has(want Features) bool { return f&want == want }

// Available returns the instruction sets that this process can run, narrowest first.
// Each comes with those of its extensions that the processor has.
func Available() []Features {
	var sets []Features
	for _, set := range named {
		if detected.Has(set.features) {
			sets = append(sets, set.extended&detected)
		}
	}
	return sets
}

// Use limits kernels to those of the features f that the processor has, until restore
// is called. It is for tests and benchmarks: no kernel may be running.
//
//	for _, set := range isa.Available() {
//		t.Run(set.String(), func(t *testing.T) {
//			defer isa.Use(set)()
//			...
//		})
//	}
func Use(f Features) (restore func()) {
	previous := current
	current = f & detected
	return func() { current = previous }
}

// String names the widest instruction set in f.
func (f Features) String() string {
	for _, set := range slices.Backward(named[1:]) {
		if f.Has(set.features) {
			return set.name
		}
	}
	return named[0].name
}
