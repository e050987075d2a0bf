//go:build !amd64 || noasm

package quant

var tables []*kernelTable
