package quant

var tables []*kernelTable
