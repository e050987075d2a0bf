package driver

import (
	"slices"

	"github.com/ebbml/ebb/gpu/internal/shader"
)

// maxHazards keeps the search for a conflict short. A barrier too many only costs time.
const maxHazards = 256

// hazards lists what the commands since the last barrier read and write. Those commands may all run at
// once, so none of them may write what another one touches. Freed memory is used again with no wait, so
// this goes by addresses and not by tensors.
type hazards []shader.Operand

// add notes the operands of the next command, and reports whether it needs a barrier before it.
func (h *hazards) add(operands ...shader.Operand) (barrier bool) {
	barrier = len(*h) > maxHazards
	for i := 0; !barrier && i < len(operands); i++ {
		next := operands[i]
		barrier = slices.ContainsFunc(*h, func(earlier shader.Operand) bool {
			return (earlier.Writes || next.Writes) && earlier.From < next.To && next.From < earlier.To
		})
	}
	if barrier {
		*h = (*h)[:0]
	}
	*h = append(*h, operands...)
	return barrier
}
