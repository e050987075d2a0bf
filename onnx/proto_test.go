package onnx_test

import (
	"encoding/binary"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ebbml/ebb/internal/files/onnxfile"
)

// These functions write models that ONNX's own tools would refuse to. Each returns a field of the
// message that it belongs in, with the numbers of onnx.proto.

type proto = []byte

func message(number protowire.Number, fields ...proto) proto {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(fields...))
}

func texts(number protowire.Number, names string) (p proto) {
	for name := range strings.FieldsSeq(names) {
		p = append(p, message(number, proto(strings.TrimPrefix(name, "_")))...)
	}
	return p
}

func integers[T ~int | ~int32](number protowire.Number, values ...T) (p proto) {
	for _, v := range values {
		p = protowire.AppendVarint(protowire.AppendTag(p, number, protowire.VarintType), uint64(v))
	}
	return p
}

// modelOf takes the fields of the graph.
func modelOf(graph ...proto) proto {
	return slices.Concat(message(8, integers(2, 21)), message(7, graph...))
}

// node takes names that are separated by spaces, where "_" is one that is left out.
func node(op, inputs, outputs string, attributes ...proto) proto {
	return message(1, texts(1, inputs), texts(2, outputs), texts(4, op), slices.Concat(attributes...))
}

func intAttribute(name string, values ...int) proto {
	return message(5, texts(1, name), integers(8, values...))
}

func graphAttribute(name string, graph ...proto) proto {
	return message(5, texts(1, name), message(6, graph...))
}

// function takes x and gives y.
func function(name string, nodes ...proto) proto {
	body := slices.Concat(texts(1, name), texts(4, "x"), texts(5, "y"))
	for _, n := range nodes {
		body = append(protowire.AppendTag(body, 7, protowire.BytesType), n[1:]...)
	}
	return message(25, body)
}

// input has -1 for a size that varies.
func input(name string, t onnxfile.Type, shape ...int) proto {
	var axes proto
	for _, size := range shape {
		axes = append(axes, message(1, integers(1, size))...)
	}
	return message(11, texts(1, name), message(2, message(1, integers(1, t), message(2, axes))))
}

// untyped is a graph's inputs, and outputs its outputs, with no declared types.
func untyped(names string) proto { return namedPorts(11, names) }
func outputs(names string) proto { return namedPorts(12, names) }

func namedPorts(number protowire.Number, names string) (p proto) {
	for name := range strings.FieldsSeq(names) {
		p = append(p, message(number, texts(1, name))...)
	}
	return p
}

func littleEndian(values any) proto {
	data, err := binary.Append(nil, binary.LittleEndian, values)
	if err != nil {
		panic(err)
	}
	return data
}

func initializer(name string, t onnxfile.Type, values any, shape ...int) proto {
	return message(5, texts(8, name), integers(2, t), integers(1, shape...), message(9, littleEndian(values)))
}

// external is a float initializer with pairs of keys and values, such as its location.
func external(name string, shape []int, entries ...string) proto {
	p := slices.Concat(texts(8, name), integers(2, onnxfile.Float32), integers(1, shape...), integers(14, 1))
	for pair := range slices.Chunk(entries, 2) {
		p = append(p, message(13, message(1, proto(pair[0])), message(2, proto(pair[1])))...)
	}
	return message(5, p)
}
