// Code generated from conv_tiled.comp by gen. DO NOT EDIT.

package shader

import (
	_ "embed"

	"github.com/ebbml/ebb/internal/op"
)

//go:embed conv_tiled.spv
var codeConvTiled string

var moduleConvTiled = Module{Name: "conv_tiled", Code: codeConvTiled, Constants: 4, UsesMatrices: false}

// ConvTiled holds the constants and then the parameters of conv_tiled.comp.
type ConvTiled struct {
	Threads     int
	Type        op.DType
	TileRows    int
	TileColumns int

	Filters           In
	Source            In
	Bias              In
	Result            Out
	FilterStrides     [5]int
	SourceStrides     [5]int
	ResultStrides     [5]int
	BiasStride        int
	PartStride        int
	Rows              int
	Images            int
	Channels          int
	Extents           [2]int
	PositionSteps     [2]int
	TapSteps          [2]int
	RowTiles          int
	ColumnTiles       int
	Parts             int
	PartDepth         int
	FirstTile         int
	FiltersAlongDepth bool
	SourceAlongDepth  bool
	PhaseCounts       [2]int
	Phases            []int
}

func (p *ConvTiled) encode(l *Launch) {
	l.Module = &moduleConvTiled
	l.constant(uint32(p.Threads))
	l.constant(uint32(p.Type))
	l.constant(uint32(p.TileRows))
	l.constant(uint32(p.TileColumns))
	l.putOperand(p.Filters.span, false)
	l.putOperand(p.Source.span, false)
	l.putOperand(p.Bias.span, false)
	l.putOperand(p.Result.span, true)
	for i := range p.FilterStrides {
		l.put32(uint32(p.FilterStrides[i]))
	}
	for i := range p.SourceStrides {
		l.put32(uint32(p.SourceStrides[i]))
	}
	for i := range p.ResultStrides {
		l.put32(uint32(p.ResultStrides[i]))
	}
	l.put32(uint32(p.BiasStride))
	l.put32(uint32(p.PartStride))
	l.put32(uint32(p.Rows))
	l.put32(uint32(p.Images))
	l.put32(uint32(p.Channels))
	for i := range p.Extents {
		l.put32(uint32(p.Extents[i]))
	}
	for i := range p.PositionSteps {
		l.put32(uint32(p.PositionSteps[i]))
	}
	for i := range p.TapSteps {
		l.put32(uint32(p.TapSteps[i]))
	}
	l.put32(uint32(p.RowTiles))
	l.put32(uint32(p.ColumnTiles))
	l.put32(uint32(p.Parts))
	l.put32(uint32(p.PartDepth))
	l.put32(uint32(p.FirstTile))
	l.put32(bit(p.FiltersAlongDepth))
	l.put32(bit(p.SourceAlongDepth))
	for i := range p.PhaseCounts {
		l.put32(uint32(p.PhaseCounts[i]))
	}
	for i := range p.Phases {
		l.put32(uint32(p.Phases[i]))
	}
}
