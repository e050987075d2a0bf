package linalg

import "sync/atomic"

// bandTasks cuts a result into bands of rows, and each of those into blocks of columns. A worker
// prepares a band once for all the blocks that it takes, so it stays with its own while that has any.
type bandTasks struct {
	bands, colBlocks int
	taken            [32]atomic.Int32 // blocks of each band
}

func (b *bandTasks) count() int { return b.bands * b.colBlocks }

// claim returns the band and the block for one of count tasks.
func (b *bandTasks) claim(th *thread, task int) (band, block int) {
	if b.bands > len(b.taken) {
		return task / b.colBlocks, task % b.colBlocks
	}
	for band = th.worker * b.bands / th.team.width; ; band = (band + 1) % b.bands {
		if block = int(b.taken[band].Add(1)) - 1; block < b.colBlocks {
			return band, block
		}
	}
}

// following returns the block that a worker will likely take after the given one.
func (b *bandTasks) following(th *thread, block int) int {
	return (block + max(th.team.width/b.bands, 1)) % b.colBlocks
}
