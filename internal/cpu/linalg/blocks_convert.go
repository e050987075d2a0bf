package linalg

import (
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/quant"
	"github.com/ebbml/ebb/internal/op"
)

// rowsOf reads an array of any layout as a list of rows along its last axis.
type rowsOf struct{ *op.Array }

func (r rowsOf) width() int       { return r.Shape[r.Rank-1] }
func (r rowsOf) contiguous() bool { return r.Strides[r.Rank-1] == 1 }

func (r rowsOf) row(i int) unsafe.Pointer {
	offset := 0
	for axis := r.Rank - 2; axis >= 0; axis-- {
		offset += i % r.Shape[axis] * r.Strides[axis]
		i /= r.Shape[axis]
	}
	return unsafe.Add(r.Data, offset*r.DType.Size())
}

// runOf returns n elements of a row. It copies them to buffer if they are not contiguous.
func runOf[T any](r rowsOf, row unsafe.Pointer, from, n int, buffer []T) []T {
	stride := r.Strides[r.Rank-1] * r.DType.Size()
	if r.contiguous() {
		return unsafe.Slice((*T)(unsafe.Add(row, from*stride)), n)
	}
	for i := range n {
		buffer[i] = *(*T)(unsafe.Add(row, (from+i)*stride))
	}
	return buffer[:n]
}

// A blockConversion decodes or encodes blocks.
type blockConversion struct {
	team
	call           *op.Call
	blocks, chunks int
}

var blockConversions = sync.Pool{New: func() any { return new(blockConversion) }}

// ConvertBlocks runs op.DecodeBlocks and op.EncodeBlocks.
func ConvertBlocks(c *op.Call) error {
	v := blockConversions.Get().(*blockConversion)
	f, k := c.Args.BlockFormat(), newKernelSet(op.Float32)
	values := c.Out[0].Len()
	if c.Op == op.EncodeBlocks {
		values = c.In[0].Len()
	}
	v.sizeTeam(c.Host, &k, float64(values)*readCost)
	v.call, v.blocks = c, values/f.Len()
	v.chunks = min(4*v.width, v.blocks)
	v.reserve(4 * quant.MaxLen)
	_, err := v.borrow(0)
	if err == nil {
		err = v.run(v.chunks, v)
	}
	*v = blockConversion{}
	blockConversions.Put(v)
	return err
}

// Do converts one share of the blocks.
func (v *blockConversion) Do(worker, chunk int) {
	th, in, out, f := v.thread(worker), rowsOf{&v.call.In[0]}, v.call.Out[0].Data, v.call.Args.BlockFormat()
	length, size := f.Len(), f.Size()
	first, n := share(v.blocks, 1, chunk, v.chunks)
	for i := first; i < first+n && th.proceed(length); i++ {
		if v.call.Op == op.EncodeBlocks {
			row, at := in.row(i*length/in.width()), i*length%in.width()
			values := runOf(in, row, at, length, unsafe.Slice((*float32)(th.scratch(0)), length))
			quant.Encode(f, unsafe.Slice((*byte)(unsafe.Add(out, i*size)), size), values)
		} else {
			row, at := in.row(i*size/in.width()), i*size%in.width()
			block := runOf(in, row, at, size, unsafe.Slice((*byte)(th.scratch(0)), size))
			quant.Decode(f, unsafe.Slice((*float32)(unsafe.Add(out, 4*i*length)), length), block)
		}
	}
}
