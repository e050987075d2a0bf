package optimize

import (
	"slices"

	"github.com/ebbml/ebb/onnx/internal/graph"
	"github.com/ebbml/ebb/onnx/internal/ops"
)

// foldPad has a convolution add the zeros of a Pad before it, which takes no copy. Models that come
// from TensorFlow have one before each strided convolution.
func foldPad(n *graph.Node) {
	if n.Op != "Conv" {
		return
	}
	pad := n.Input(0).Only("Pad")
	if pad == nil || pad.Text("mode", "constant") != "constant" || pad.Float("value", 0) != 0 ||
		pad.Input(0) == nil || pad.Input(2) != nil && !equals(pad.In[2], 0) || pad.Input(3) != nil {
		return
	}
	pads := pad.Ints("pads")
	if known, ok := pad.Input(1).Small().Known(); ok && pad.Opset >= 11 {
		pads = graph.ToInts(known)
	}
	rank := len(pads) / 2
	if rank < 3 || len(pads) != 2*rank || slices.Min(pads) < 0 || max(pads[0], pads[1], pads[rank], pads[rank+1]) > 0 {
		return
	}
	if kernel := ops.PaddedConv(n, pads[2:rank], pads[rank+2:]); kernel != nil {
		n.Become("PaddedConv", kernel, pad.In[0], n.Input(1), n.Input(2))
	}
}
