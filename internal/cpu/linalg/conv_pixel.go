package linalg

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/cpu/vec"
	"github.com/ebbml/ebb/internal/op"
)

// A pixelConv is a conv of images with a single pixel, as in a squeeze-and-excitation block. That
// is a linear layer, whose weights a matrix product reads faster. It is that product's epilogue,
// which adds the bias.
type pixelConv struct {
	product  op.Call
	operands [3]op.Array
	bias     []float32
	then     Epilogue
}

func suitsPixelConv(call *op.Call) bool {
	x, weight, out, args := &call.In[0], &call.In[1], &call.Out[0], call.Args.Conv()
	return x.DType == op.Float32 && args.Groups == 1 && args.Padding == [2]uint16{} && args.Size == [2]uint16{1, 1} &&
		out.Shape[2]*out.Shape[3] == 1 && (len(call.In) == 2 || call.In[2].IsDense()) && weight.IsDense()
}

func (p *pixelConv) run(call *op.Call, then Epilogue) error {
	p.operands, p.then = [3]op.Array{call.In[0], call.In[1], call.Out[0]}, then
	for i := range p.operands {
		p.operands[i].Remove(1<<2 | 1<<3)
	}
	_ = p.operands[1].Permute(nil) // which reverses the axes
	if len(call.In) > 2 {
		p.bias, then = unsafe.Slice((*float32)(call.In[2].Data), call.In[2].Len()), p
	}
	p.product = op.Call{Op: op.MatMul, In: p.operands[:2], Out: p.operands[2:], Host: call.Host}
	return MatMulThen(&p.product, then)
}

// Reads implements Epilogue.
func (p *pixelConv) Reads() unsafe.Pointer { return nil }

// Finish implements Epilogue.
func (p *pixelConv) Finish(worker, offset, rows, cols, stride int) {
	result := unsafe.Slice((*float32)(p.operands[2].Data), p.operands[2].Len())
	for i := range rows {
		for at, end := offset+i*stride, offset+i*stride+cols; at < end; {
			bias := p.bias[at%len(p.bias):]
			part := result[at:min(at+len(bias), end)]
			vec.Add(part, part, bias[:len(part)])
			at += len(part)
		}
	}
	if p.then != nil {
		p.then.Finish(worker, offset, rows, cols, stride)
	}
}
