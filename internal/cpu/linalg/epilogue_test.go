package linalg

import (
	"bytes"
	"sync/atomic"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/parallel"
	"github.com/ebbml/ebb/internal/op"
)

// A witness is an epilogue that copies each part of a result as it is reported.
type witness struct {
	result, seen []byte
	size         int
	times        []atomic.Int32
	busy         []atomic.Bool
	overlapped   atomic.Bool
}

func (w *witness) Finish(worker, offset, rows, cols, stride int) {
	if w.busy[worker].Swap(true) {
		w.overlapped.Store(true)
	}
	defer w.busy[worker].Store(false)
	for i := range rows {
		first := offset + i*stride
		copy(w.seen[first*w.size:], w.result[first*w.size:][:cols*w.size])
		for j := range cols {
			w.times[first+j].Add(1)
		}
	}
}

func (w *witness) Reads() unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(w.seen)) }

// runWitnessed runs c, whose output is result. If c takes an epilogue, it checks that
// this saw each element once, with its last value.
func (f *fixture) runWitnessed(c *op.Call, result []byte) error {
	f.tb.Helper()
	then := map[op.Code]func(*op.Call, Epilogue) error{op.MatMul: MatMulThen, op.MixedMatMul: MixedMatMulThen, op.BlockMatMul: BlockMatMulThen, op.Conv2D: ConvThen}[c.Op]
	if c.Op == op.PackedMatMul || c.Op == op.IntegerMatMul {
		then = PackedMatMulThen
	}
	if then == nil {
		return runCall(c)
	}
	w := &witness{
		result: result, seen: make([]byte, len(result)), size: c.Out[0].DType.Size(),
		times: make([]atomic.Int32, c.Out[0].Len()), busy: make([]atomic.Bool, parallel.Threads()),
	}
	if err := then(c, w); err != nil {
		return err
	}
	for i := range w.times {
		if n := w.times[i].Load(); n != 1 {
			f.tb.Fatalf("%s: the epilogue saw element %d %d times", describe(c), i, n)
		}
	}
	if !bytes.Equal(w.seen, result) || w.overlapped.Load() {
		f.tb.Fatalf("%s: the epilogue ran too soon, or twice at once for one worker", describe(c))
	}
	return nil
}
