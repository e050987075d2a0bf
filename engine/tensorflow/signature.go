package tensorflow

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

// Field numbers, from tensorflow/core/protobuf/meta_graph.proto and tensorflow/core/framework.
const (
	metaGraphGraph, metaGraphSignatures   = 2, 5
	signatureInputs, signatureOutputs     = 1, 2
	tensorName, tensorDType, tensorShape  = 1, 2, 3
	shapeDims, shapeUnknownRank, dimSize  = 2, 3, 1
	graphNodes, graphLibrary              = 1, 2
	libraryFunctions                      = 1
	functionSignature, functionNodes      = 1, 3
	nodeName, nodeOp, nodeInputs          = 1, 2, 3
	nodeAttrs, attrList, attrFunction     = 5, 1, 10
	listFunctions, functionName, opDefKey = 9, 1, 1
)

const defaultSignature = "serving_default"

// findSignature returns the SignatureDef with a name, or with none the obvious one.
func findSignature(metaGraph message, name string) (message, error) {
	signatures := metaGraph.entries(metaGraphSignatures)
	// TensorFlow keeps its own initialisers among them.
	maps.DeleteFunc(signatures, func(name string, _ message) bool { return strings.HasPrefix(name, "__saved_model_") })
	names := slices.Sorted(maps.Keys(signatures))
	if len(names) == 0 {
		return nil, fmt.Errorf("it has no signature; pass signatures to tf.saved_model.save, or use Keras's model.export")
	}
	if name == "" && len(names) == 1 {
		name = names[0]
	}
	name = cmp.Or(name, defaultSignature)
	signature, ok := signatures[name]
	if !ok {
		return nil, fmt.Errorf("it has no signature %q; choose one of %q with tensorflow.WithSignature", name, names)
	}
	return signature, nil
}

// portsOf lists a map of TensorInfos by name, with the name of each one's tensor in the graph.
func portsOf(infos map[string]message) (ports []native.Port, tensorNames []string, err error) {
	for _, name := range slices.Sorted(maps.Keys(infos)) {
		info := infos[name]
		tensor, dataType := string(info.one(tensorName)), int32(info.number(tensorDType))
		port := native.Port{Name: name, DType: dtypeOf(dataType)}
		if tensor == "" {
			return nil, nil, op.Errorf(op.ErrDType, "%q is a sparse or ragged tensor, which ebb lacks", name)
		}
		if port.DType == 0 {
			return nil, nil, op.Errorf(op.ErrDType, "%q holds %s, which ebb lacks", name, typeName(dataType))
		}
		if shape := info.one(tensorShape); shape.number(shapeUnknownRank) == 0 {
			port.Shape = []int{}
			for dim := range shape.all(shapeDims) {
				port.Shape = append(port.Shape, max(int(dim.number(dimSize)), -1))
			}
		}
		if len(port.Shape) > op.MaxRank {
			return nil, nil, op.Errorf(op.ErrShape, "%q has %d axes, and the limit is %d", name, len(port.Shape), op.MaxRank)
		}
		ports, tensorNames = append(ports, port), append(tensorNames, tensor)
	}
	return ports, tensorNames, nil
}

var otherTypes = map[int32]string{5: "int16", 7: "string", 8: "complex64", 17: "uint16", 18: "complex128", 22: "uint32", 23: "uint64"}

// typeName names a TF_DataType that ebb lacks.
func typeName(dataType int32) string {
	return cmp.Or(otherTypes[dataType], fmt.Sprint("TensorFlow's type ", dataType))
}

func hasVariables(graph message) bool {
	for node := range graph.all(graphNodes) {
		if kind := string(node.one(nodeOp)); kind == "VarHandleOp" || kind == "VariableV2" {
			return true
		}
	}
	return false
}

// keepers are the name prefixes of the operations that store their input, with no copy, where it
// outlasts the run.
var keepers = []string{"Assign", "QueueEnqueue", "Stage", "MapStage", "OrderedMapStage", "BarrierInsert", "GetSessionHandle", "MakeIterator"}

// keepsTensors reports whether computing the named tensors may run such an operation.
func keepsTensors(graph message, tensorNames []string) bool {
	nodes, functions := map[string]message{}, map[string]message{}
	for node := range graph.all(graphNodes) {
		nodes[string(node.one(nodeName))] = node
	}
	for function := range graph.one(graphLibrary).all(libraryFunctions) {
		functions[string(function.one(functionSignature).one(opDefKey))] = function
	}
	// Each is taken from its map when it is first reached.
	var reached []message
	reachFunction := func(name message) {
		reached = slices.AppendSeq(reached, functions[string(name)].all(functionNodes))
		delete(functions, string(name))
	}
	for names := slices.Clone(tensorNames); len(names) > 0; names = names[1:] {
		name, _, _ := strings.Cut(strings.TrimPrefix(names[0], "^"), ":")
		for input := range nodes[name].all(nodeInputs) {
			names = append(names, string(input))
		}
		reached = append(reached, nodes[name])
		delete(nodes, name)
	}
	for ; len(reached) > 0; reached = reached[1:] {
		node := reached[0]
		kind := node.one(nodeOp)
		if slices.ContainsFunc(keepers, func(prefix string) bool { return strings.HasPrefix(string(kind), prefix) }) {
			return true
		}
		reachFunction(kind)
		for _, attr := range node.entries(nodeAttrs) {
			reachFunction(attr.one(attrFunction).one(functionName))
			for function := range attr.one(attrList).all(listFunctions) {
				reachFunction(function.one(functionName))
			}
		}
	}
	return false
}
