//go:build !noasm

package isa

import "golang.org/x/sys/cpu"

func detect() Features {
	x := &cpu.X86
	switch {
	// x/sys/cpu does not report F16C, which is older than AVX2 and is required
	// with it by the x86-64-v3 level.
	case !x.HasAVX2 || !x.HasFMA:
		return None
	case x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512BW && x.HasAVX512VL:
		if x.HasAVX512VNNI {
			return VNNI
		}
		return AVX512
	}
	return AVX2
}
