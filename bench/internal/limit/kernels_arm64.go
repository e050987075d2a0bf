package limit

// Instructions names what the kernels use, or is empty if they cannot run here.
func Instructions() string { return "NEON" }

// An iteration of multiply is 24 independent instructions on 4 lanes.
const multiplyOperations = 24 * 4 * 2

func multiply(iterations int)

//go:noescape
func read(data *float32, n int) float32
