package cpu

import (
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/linalg"
	"github.com/ebbml/ebb/internal/cpu/parallel"
	"github.com/ebbml/ebb/internal/op"
)

// products holds the kernels that report each part of their result as they finish it.
var products = [op.NumCodes]func(*op.Call, linalg.Epilogue) error{
	op.PackedMatMul:  linalg.PackedMatMulThen,
	op.IntegerMatMul: linalg.PackedMatMulThen,

	op.MatMul:      linalg.MatMulThen,
	op.MixedMatMul: linalg.MixedMatMulThen,
	op.BlockMatMul: linalg.BlockMatMulThen,
	op.Conv2D:      linalg.ConvThen,
}

// An epilogue is the state of a chain that runs on each part of a product, while
// that is still in the cache.
type epilogue struct {
	// SetThreads may add workers once the buffers are borrowed. Those share a spare set.
	workers int
	spare   sync.Mutex
}

func (j *job) runProductChain(links []op.Link) (err error) {
	j.chain.set(links, 1)
	j.epilogue.workers = parallel.Threads()
	if j.extra, err = j.Host.Workspace((j.epilogue.workers + 1) * j.chain.buffers * chainBuffer); err != nil {
		return err
	}
	return products[j.Op](j.Call, j)
}

// Reads implements linalg.Epilogue.
func (j *job) Reads() unsafe.Pointer {
	for i := range j.chain.stages {
		for _, src := range j.chain.stages[i].in[:j.chain.stages[i].inputs] {
			if src.walk == inOrder && src.data != nil && src.data != j.chain.out.data {
				return src.data
			}
		}
	}
	return nil
}

// Finish implements linalg.Epilogue.
func (j *job) Finish(worker, offset, rows, cols, stride int) {
	if worker >= j.epilogue.workers {
		worker = j.epilogue.workers
		j.epilogue.spare.Lock()
		defer j.epilogue.spare.Unlock()
	}
	p := pass{chain: &j.chain, memory: unsafe.Pointer(unsafe.SliceData(j.extra[worker*j.chain.buffers*chainBuffer:]))}
	if cols == stride || rows == 1 {
		p.runRange(offset, offset+rows*cols)
		return
	}
	for i := range p.stages {
		for _, src := range p.stages[i].in[:p.stages[i].inputs] {
			if src.walk == inOrder && src.data != nil && src.data != p.out.data {
				fetch(unsafe.Add(src.data, offset*p.size), rows, cols*p.size, stride*p.size)
			}
		}
	}
	step := chainBlock / p.size / cols
	for row := 0; row < rows; row += max(step, 1) {
		if from := offset + row*stride; step > 1 {
			p.run(area{from, min(step, rows-row), cols, stride})
		} else {
			p.runRange(from, from+cols)
		}
	}
}

// fetch reads a byte from each cache line of some rows, so that the misses overlap.
// The processor does not prefetch short rows that lie far apart, as a residual's do.
//
//go:noinline
func fetch(data unsafe.Pointer, rows, bytes, stride int) (sum byte) {
	for row := range rows {
		for i := 0; i < bytes; i += 64 {
			sum += *(*byte)(unsafe.Add(data, row*stride+i))
		}
	}
	return sum
}
