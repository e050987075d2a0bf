package kernel

import "github.com/ebbml/ebb/internal/op"

var kernels = [op.NumCodes]func(*job){
	// Moving and making elements.
	op.Fill: runFill,
	op.Copy: runCopy,

	// Elementwise operations and updates.

	// Reductions, and work along an axis.

	// Indexing.

	// Products.

	// Attention.

	// Windows.
}
