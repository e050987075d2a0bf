//go:build !noasm

package isa

import "golang.org/x/sys/cpu"

// Go runs on no arm64 processor that lacks NEON.
func detect() Features {
	if cpu.ARM64.HasASIMDDP {
		return DotProduct
	}
	return NEON
}
