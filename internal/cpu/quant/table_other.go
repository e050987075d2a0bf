//go:build !(amd64 || arm64) || noasm

package quant

var tables []*kernelTable

var floatTiles, integerTiles []*TileKernel
