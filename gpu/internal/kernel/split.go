package kernel

import "github.com/ebbml/ebb/internal/op"

// These say when attention and windows cut their work into parts.
const (
	// loopRounds bounds the rounds of all a thread's loops together. Lavapipe ends them at 65,535.
	loopRounds = 60000
	// smallScratch is the most floats of partial results that no budget is charged for.
	smallScratch = 4 << 20
)

// busyGroups returns how many workgroups of a size fill the device.
func (j *job) busyGroups(size int) int {
	if j.Features.IsSoftware {
		return 1
	}
	return busyThreads / size
}

// groupsAtOnce returns how many pieces of so many multiply-adds a dispatch may have.
func groupsAtOnce(work int) int { return max(maxDispatchWork/max(work, 1), 1) }

// partialSums returns room for so many floats of partial results.
func (j *job) partialSums(floats int) op.Array {
	if floats <= smallScratch {
		return j.workspace(op.Float32, floats)
	}
	return j.temp(op.Float32, floats)
}
