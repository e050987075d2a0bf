// Package ops implements ONNX's operators on ebb's operations. Each file has a table of related ones.
package ops

import (
	"cmp"
	"fmt"
	"maps"
	"sync"

	"github.com/ebbml/ebb/onnx/internal/graph"
)

// A table holds builders by operator. A name has its domain in front, unless that is ONNX's own.
type table map[string]graph.Builder

var builders = sync.OnceValue(func() table {
	all := table{}
	for _, t := range []table{
		controlOps,
		featureOps,
		fusedAttentionOps,
		fusedLayerOps,
		linearModelOps,
		textOps,
		treeOps,
		convOps, padOps, poolOps, regionOps, resizeOps,
		recurrentOps,
		shapeOps,
		algebraOps, selectingOps, signalOps,
		arithmeticOps,
		functionOps,
		activationOps,
		castOps,
		reduceOps,
		matrixOps,
		normalizeOps,
		createOps,
		rearrangeOps,
		indexingOps,
		randomOps,
		sequenceOps,
		attentionOps,
		lossOps,
		packingOps,
		retiredOps,
		quantOps,
	} {
		maps.Copy(all, t)
	}
	return all
})

// newest gives the latest version of each domain whose operators change with it.
var newest = map[string]int{"": 29, "ai.onnx.ml": 5}

// CheckVersions refuses an operator set that is newer than ebb, since its operators may differ.
func CheckVersions(opsets map[string]int) error {
	for domain, latest := range newest {
		if opsets[domain] > latest {
			return fmt.Errorf("it needs version %d of the operator set %q, and ebb has versions up to %d: %w",
				opsets[domain], cmp.Or(domain, "ai.onnx"), latest, graph.ErrOperators)
		}
	}
	return nil
}

// Lookup returns nil for an operator that ebb lacks. An opset of 0 means that the model does not
// import the operator's domain.
func Lookup(op string, opset int) graph.Builder {
	build, shortcut := builders()[op], shortcuts[op]
	if build == nil {
		return nil
	}
	return func(n *graph.Node) graph.Kernel {
		n.Need(opset > 0, "the model gives no version for its operator set")
		kernel := build(n)
		if shortcut != nil {
			n.Shortcut = shortcut(n)
		}
		return kernel
	}
}

// plain is the builder of an operator that has no attributes.
func plain(kernel graph.Kernel) graph.Builder {
	return func(*graph.Node) graph.Kernel { return kernel }
}

// product returns the number of elements in a shape.
