package limit

import "golang.org/x/sys/cpu"

// Instructions names what the kernels use, or is empty if they cannot run here.
func Instructions() string {
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		return "AVX2"
	}
	return ""
}

// An iteration of multiply is 12 independent instructions on 8 lanes.
const multiplyOperations = 12 * 8 * 2

func multiply(iterations int)

//go:noescape
func read(data *float32, n int) float32
