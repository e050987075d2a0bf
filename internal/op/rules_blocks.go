package op

import (
	"math"
	"strconv"
)

// A BlockFormat is one of GGUF's ways to pack values into blocks of bytes. Zero is not a valid one.
type BlockFormat uint8

// The block formats. Package cpu/quant describes their bytes.
const (
	Q8_0 BlockFormat = iota + 1
	Q4_0
	Q5_0
	Q4_K
	Q5_K
	Q6_K
	NumBlockFormats
)

var blockFormats = [NumBlockFormats]struct {
	name         string
	values, size int
}{
	Q8_0: {"Q8_0", 32, 34},
	Q4_0: {"Q4_0", 32, 18},
	Q5_0: {"Q5_0", 32, 22},
	Q4_K: {"Q4_K", 256, 144},
	Q5_K: {"Q5_K", 256, 176},
	Q6_K: {"Q6_K", 256, 210},
}

// Len returns the values in one block, or 0 for an invalid format.
func (f BlockFormat) Len() int {
	if f >= NumBlockFormats {
		return 0
	}
	return blockFormats[f].values
}

// Size returns the bytes in one block, or 0 for an invalid format.
func (f BlockFormat) Size() int {
	if f >= NumBlockFormats {
		return 0
	}
	return blockFormats[f].size
}

func (f BlockFormat) String() string {
	if f.Len() == 0 {
		return "BlockFormat(" + strconv.Itoa(int(f)) + ")"
	}
	return blockFormats[f].name
}

// BlockFormat returns the argument of an operation on blocks.
func (a *Args) BlockFormat() BlockFormat { return *unpack[BlockFormat](a) }

// packedWidth returns the number of values along the last axis of blocks.
func packedWidth(blocks *Array, f BlockFormat) (int, error) {
	switch {
	case f.Len() == 0:
		return 0, Errorf(ErrDType, "%v is not a block format", f)
	case blocks.DType != Uint8:
		return 0, Errorf(ErrDType, "the blocks are %v, need uint8", blocks.DType)
	case blocks.Rank == 0:
		return 0, Errorf(ErrShape, "a scalar holds no blocks")
	}
	bytes := blocks.Shape[blocks.Rank-1]
	if bytes%f.Size() != 0 {
		return 0, Errorf(ErrShape, "a row of %d bytes does not divide into %v blocks of %d", bytes, f, f.Size())
	}
	if bytes/f.Size() > math.MaxInt/f.Len() {
		return 0, Errorf(ErrShape, "a row of %d bytes holds too many values", bytes)
	}
	return bytes / f.Size() * f.Len(), nil
}

// resizeRows gives the output the shape of In[0], but for the last axis.
func resizeRows(c *Call, dt DType, width int) error {
	out := &c.Out[0]
	*out = Array{DType: dt, Layout: c.In[0].Layout}
	out.Shape[out.Rank-1] = width
	return out.SetDense(out.Dims()...)
}

func inferBlockMatMul(c *Call, spec *Spec) error {
	if err := checkTypes(spec, c.In[:1]); err != nil {
		return err
	}
	x, weights := &c.In[0], &c.In[1]
	width, err := packedWidth(weights, c.Args.BlockFormat())
	switch {
	case err != nil:
		return err
	case weights.Rank != 2:
		return Errorf(ErrShape, "the weights must be a matrix")
	case x.Rank == 0:
		return Errorf(ErrShape, "a scalar has no matrix product")
	case x.Shape[x.Rank-1] != width:
		return Errorf(ErrShape, "the inner sizes, %d and %d, differ", x.Shape[x.Rank-1], width)
	}
	return resizeRows(c, Float32, weights.Shape[0])
}

func inferDecodeBlocks(c *Call, _ *Spec) error {
	width, err := packedWidth(&c.In[0], c.Args.BlockFormat())
	if err != nil {
		return err
	}
	return resizeRows(c, Float32, width)
}

func inferEncodeBlocks(c *Call, spec *Spec) error {
	if err := checkTypes(spec, c.In); err != nil {
		return err
	}
	x, f := &c.In[0], c.Args.BlockFormat()
	switch {
	case f != Q8_0 && f != Q4_0:
		return Errorf(ErrDType, "values can be rounded to Q8_0 or Q4_0, not %v", f)
	case x.Rank == 0:
		return Errorf(ErrShape, "a scalar does not fill a block")
	case x.Shape[x.Rank-1]%f.Len() != 0:
		return Errorf(ErrShape, "a row of %d values does not divide into %v blocks of %d", x.Shape[x.Rank-1], f, f.Len())
	}
	return resizeRows(c, Uint8, x.Shape[x.Rank-1]/f.Len()*f.Size())
}
