package kernel

import "github.com/ebbml/ebb/internal/op"

// These say when kernels cut their work into parts.
const (
	// loopRounds bounds the rounds of all a thread's loops together. Lavapipe ends them at 65,535.
	loopRounds = 60000
	// loadWork is how many multiply-adds take as long as finding and loading one element on its own.
	loadWork = 64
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

// atOnce returns how many of some pieces, of so many multiply-adds each, go in one dispatch. It evens the
// dispatches out, so that the last does not leave the device idle.
func (j *job) atOnce(pieces, work int) int {
	most := max(j.Features.WorkLimit/max(work, 1), 1)
	return groupsOf(pieces, max(groupsOf(pieces, most), 1))
}

// partialSums returns room for so many floats of partial results.
func (j *job) partialSums(floats int) op.Array {
	if floats <= smallScratch {
		return j.workspace(op.Float32, floats)
	}
	return j.temp(op.Float32, floats)
}
