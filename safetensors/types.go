package safetensors

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

type storedType struct {
	name    string
	bits    int64
	element tensorfile.Element // zero if ebb cannot hold the type
}

// storedTypes lists the format's types in the order that the reference library
// writes them. The widest come first, which keeps every tensor aligned.
var storedTypes = []storedType{
	{"U64", 64, tensorfile.Uint64},
	{"I64", 64, tensorfile.Native(ebb.Int64)},
	{"F64", 64, tensorfile.Native(ebb.Float64)},
	{name: "C64", bits: 64},
	{"F32", 32, tensorfile.Native(ebb.Float32)},
	{"U32", 32, tensorfile.Uint32},
	{"I32", 32, tensorfile.Native(ebb.Int32)},
	{"BF16", 16, tensorfile.Native(ebb.BFloat16)},
	{"F16", 16, tensorfile.Native(ebb.Float16)},
	{"U16", 16, tensorfile.Uint16},
	{"I16", 16, tensorfile.Int16},
	{name: "F8_E5M2FNUZ", bits: 8},
	{name: "F8_E4M3FNUZ", bits: 8},
	{name: "F8_E8M0", bits: 8},
	{name: "F8_E4M3", bits: 8},
	{name: "F8_E5M2", bits: 8},
	{"I8", 8, tensorfile.Native(ebb.Int8)},
	{"U8", 8, tensorfile.Native(ebb.Uint8)},
	{name: "F6_E3M2", bits: 6},
	{name: "F6_E2M3", bits: 6},
	{name: "F4", bits: 4},
	{"BOOL", 8, tensorfile.Native(ebb.Bool)},
}

func typeNamed(name string) (storedType, bool) {
	for _, t := range storedTypes {
		if t.name == name {
			return t, true
		}
	}
	return storedType{}, false
}

// typeIndex returns the place in storedTypes of the type that dt is saved as.
func typeIndex(dt ebb.DType) int {
	for i, t := range storedTypes {
		if t.element.DType == dt && t.element.Size == dt.Size() && t.name != "U64" {
			return i
		}
	}
	return -1
}
