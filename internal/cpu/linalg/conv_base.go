package linalg

import (
	"unsafe"

	"github.com/ebbml/ebb/internal/op"
)

// A convBase is what a convolution and its gradients share. For each group, they are
// products of three matrices: result = weight · images, where images is the windows.
type convBase struct {
	kernelSet
	team
	images, result windows
	weight         matrix // of all groups, in the computed type

	batch, groups     int
	channels, filters int // in a group
}

// set describes a convolution of images. Each operand may be its gradient.
func (c *convBase) set(call *op.Call, images, weight, result *op.Array) {
	c.kernelSet = newKernelSet(images.DType)
	args := call.Args.Conv()
	c.images.set(images, &args.Window)
	c.result.set(result, &onePixel)
	c.batch, c.groups = images.Shape[0], args.Groups
	c.channels, c.filters = weight.Shape[1], weight.Shape[0]/args.Groups
	c.sizeTeam(call.Host, &c.kernelSet, float64(result.Len())*float64(c.channels*c.images.taps())*(1+readCost/float64(c.filters)))
}

// columns counts the windows of the whole batch.
func (c *convBase) columns() int { return c.batch * c.images.positions() }

// loadWeight sets c.weight, with a copy if the kernels cannot read w where it lies.
func (c *convBase) loadWeight(w *op.Array) error {
	c.weight = dense(w.Data, w.Shape[0], w.Len()/w.Shape[0], c.size)
	if c.native() && w.IsDense() {
		return nil
	}
	memory, err := c.host.Temp(w.Len() * c.size)
	if err != nil {
		return err
	}
	c.weight.data = unsafe.Pointer(&memory[0])
	var filters windows
	filters.set(w, &onePixel)
	for i := range c.weight.rows {
		if i%groupRows == 0 && c.host.Err() != nil {
			return c.host.Err()
		}
		taps := filters.positions()
		c.unfold(dense(c.weight.at(i, 0), c.channels, taps, c.size), &filters, place{0, i * taps})
	}
	return nil
}
