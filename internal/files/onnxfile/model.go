// Package onnxfile reads the structure of an ONNX file, and notes where its weights lie without
// reading them. Field numbers are those of onnx.proto.
package onnxfile

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Model is a ModelProto.
type Model struct {
	Graph     *Graph
	Opsets    map[string]int // by domain, where "" is ONNX's own
	Functions []*Function
	Metadata  map[string]string
	// External has the sorted locations of its external data.
	External []string
}

// A Graph is a GraphProto.
type Graph struct {
	Nodes           []*Node
	Initializers    []*Tensor
	Inputs, Outputs []Port
}

// A Function is a FunctionProto.
type Function struct {
	Domain, Name, Overload string
	Inputs, Outputs        []string
	Defaults               []*Attribute
	Nodes                  []*Node
	Opsets                 map[string]int
}

// A Node is a NodeProto. An empty name stands for an input or output that is left out.
type Node struct {
	Domain, Op, Overload, Name string
	Inputs, Outputs            []string
	Attributes                 []*Attribute
}

// An Attribute is an AttributeProto. A single number or string is a list of one.
type Attribute struct {
	Name string
	// Ref names the attribute of the enclosing function that gives its value.
	Ref     string
	Ints    []int64
	Floats  []float32
	Strings []string
	Tensor  *Tensor
	Graph   *Graph
	Type    *ValueType
}

// A Port is a ValueInfoProto.
type Port struct {
	Name string
	Type *ValueType // nil if it is not declared
}

// Parse reads a model of the given size.
func Parse(r io.ReaderAt, size int64) (*Model, error) {
	d := &decoder{r: r, size: size, words: map[string]string{}, external: map[string]bool{}}
	m := &Model{Opsets: map[string]int{}, Metadata: map[string]string{}}
	for f := range d.fields(field{span: span{0, size}, wire: protowire.BytesType}) {
		switch f.number {
		case 7:
			m.Graph = d.graph(f)
		case 8:
			d.opset(f, m.Opsets)
		case 14:
			key, value := d.entry(f)
			m.Metadata[key] = value
		case 25:
			m.Functions = append(m.Functions, d.function(f))
		}
	}
	if m.Graph == nil {
		d.fail("%w: it has no graph", ErrMalformed)
	} else if len(m.Opsets) == 0 {
		d.fail("%w: it names no operator set", ErrMalformed)
	}
	if d.err != nil {
		return nil, d.err
	}
	m.External = slices.Sorted(maps.Keys(d.external))
	return m, nil
}

func (d *decoder) domain(f field) string {
	if name := d.word(f); name != "ai.onnx" {
		return name
	}
	return ""
}

func (d *decoder) opset(message field, into map[string]int) {
	domain, version := "", 0
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			domain = d.domain(f)
		case 2:
			version = int(int32(d.integer(f)))
		}
	}
	into[domain] = max(into[domain], version)
}

func (d *decoder) entry(message field) (key, value string) {
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			key = d.text(f)
		case 2:
			value = d.text(f)
		}
	}
	return key, value
}

func (d *decoder) graph(message field) *Graph {
	g := new(Graph)
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			g.Nodes = append(g.Nodes, d.node(f))
		case 5:
			g.Initializers = append(g.Initializers, d.tensor(f))
		case 15:
			g.Initializers = append(g.Initializers, d.sparse(f))
		case 11:
			g.Inputs = append(g.Inputs, d.port(f))
		case 12:
			g.Outputs = append(g.Outputs, d.port(f))
		}
	}
	return g
}

func (d *decoder) function(message field) *Function {
	fn := &Function{Opsets: map[string]int{}}
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			fn.Name = d.word(f)
		case 4:
			fn.Inputs = append(fn.Inputs, d.word(f))
		case 5:
			fn.Outputs = append(fn.Outputs, d.word(f))
		case 7:
			fn.Nodes = append(fn.Nodes, d.node(f))
		case 9:
			d.opset(f, fn.Opsets)
		case 10:
			fn.Domain = d.domain(f)
		case 11:
			fn.Defaults = append(fn.Defaults, d.attribute(f))
		case 13:
			fn.Overload = d.word(f)
		}
	}
	return fn
}

func (d *decoder) node(message field) *Node {
	n := new(Node)
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			n.Inputs = append(n.Inputs, d.word(f))
		case 2:
			n.Outputs = append(n.Outputs, d.word(f))
		case 3:
			n.Name = d.text(f)
		case 4:
			n.Op = d.word(f)
		case 5:
			n.Attributes = append(n.Attributes, d.attribute(f))
		case 7:
			n.Domain = d.domain(f)
		case 8:
			n.Overload = d.word(f)
		}
	}
	return n
}

func (d *decoder) attribute(message field) *Attribute {
	const floatKind, intKind, stringKind = 1, 2, 3
	a, kind := new(Attribute), int64(0)
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			a.Name = d.word(f)
		case 2, 7:
			a.Floats = appendRun(d, d.floats(a.Floats, f), f, message, protowire.Fixed32Type, consumeFloat)
		case 3, 8:
			a.Ints = appendRun(d, slices.AppendSeq(a.Ints, d.integers(f)), f, message, protowire.VarintType, consumeInteger)
		case 4, 9:
			a.Strings = appendRun(d, append(a.Strings, d.word(f)), f, message, protowire.BytesType, d.consumeWord)
		case 5:
			a.Tensor = d.tensor(f)
		case 6:
			a.Graph = d.graph(f)
		// No operator takes a list of tensors or of graphs, but they may name external data.
		case 10:
			d.tensor(f)
		case 11:
			d.graph(f)
		case 23:
			d.sparse(f)
		case 14:
			a.Type = d.valueType(f)
		case 20:
			kind = d.integer(f)
		case 21:
			a.Ref = d.word(f)
		case 22:
			a.Tensor = d.sparse(f)
		}
	}
	// Writers that follow proto3 leave out a zero.
	switch {
	case kind == floatKind && a.Floats == nil:
		a.Floats = []float32{0}
	case kind == intKind && a.Ints == nil:
		a.Ints = []int64{0}
	case kind == stringKind && a.Strings == nil:
		a.Strings = []string{""}
	}
	return a
}

func (d *decoder) port(message field) (p Port) {
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			p.Name = d.word(f)
		case 2:
			p.Type = d.valueType(f)
		}
	}
	return p
}

// String names the node's operator, with its domain unless that is ONNX's own.
func (n *Node) String() string {
	if n.Domain == "" {
		return fmt.Sprintf("%.100s", n.Op)
	}
	return fmt.Sprintf("%.100s.%.100s", n.Domain, n.Op)
}
