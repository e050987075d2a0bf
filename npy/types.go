package npy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/tensorfile"
)

// structured stands for a descr that is not a string.
const structured = "structured"

// codes holds NumPy's name for each of ebb's types that it has, less the byte order.
var codes = map[ebb.DType]string{
	ebb.Float16: "f2", ebb.Float32: "f4", ebb.Float64: "f8",
	ebb.Int8: "i1", ebb.Uint8: "u1", ebb.Int32: "i4", ebb.Int64: "i8", ebb.Bool: "b1",
}

var elements = func() map[string]tensorfile.Element {
	m := map[string]tensorfile.Element{
		"i2": tensorfile.Int16, "u2": tensorfile.Uint16, "u4": tensorfile.Uint32, "u8": tensorfile.Uint64,
	}
	for dt, code := range codes {
		m[code] = tensorfile.Native(dt)
	}
	return m
}()

// spellings lists the letters and names that numpy.dtype takes for a code, and that writers
// other than NumPy use. A long has 8 bytes, as it does everywhere but on Windows; if the
// writer meant 4, the data is too short and the file is refused.
var spellings = map[string]string{
	"b1": "? bool bool_", "f2": "e float16 half", "f4": "f float32 single", "f8": "d float64 double float",
	"i1": "b int8 byte", "i2": "h int16 short", "i4": "i int32 intc", "i8": "l q n p int64 long longlong intp int_ int",
	"u1": "B uint8 ubyte", "u2": "H uint16 ushort", "u4": "I uint32 uintc", "u8": "L Q N P uint64 ulong ulonglong uintp uint",

	"f16": "g f12 float96 float128 longdouble", "O": "object object_", "S": "a c bytes bytes_", "U": "str str_ unicode", "V": "void",
	"c8": "F D G", "M": "datetime64", "m": "timedelta64",
}

var refusedKinds = map[byte]string{
	'O': "pickled Python objects, which can run code and so are never loaded",
	'S': "byte strings",
	'U': "Unicode strings",
	'c': "complex numbers",
	'M': "dates (datetime64)",
	'm': "durations (timedelta64)",
	'V': "raw bytes, as NumPy saves bfloat16 and other types that it does not know",
}

// codeOf returns the usual spelling of a descr such as "<f4", less the byte order.
func codeOf(descr string) string {
	code := descr
	if code != "" && strings.Contains("<>|=", code[:1]) {
		code = code[1:]
	}
	for usual, others := range spellings {
		if slices.Contains(strings.Fields(others), code) {
			return usual
		}
	}
	return code
}

// elementOf interprets a descr.
func elementOf(descr string) (tensorfile.Element, error) {
	code := codeOf(descr)
	e, ok := elements[code]
	if ok {
		e.BigEndian = descr[0] == '>'
		return e, nil
	}
	what := "an unknown type"
	switch {
	case descr == structured:
		return e, fmt.Errorf("%w: the array is structured, with named fields; save each field as an array of its own", ebb.ErrDType)
	case code == "f16":
		what = "long doubles"
	case code != "" && refusedKinds[code[0]] != "":
		what = refusedKinds[code[0]]
	}
	return e, fmt.Errorf("%w: the array (%.40q) holds %s", ebb.ErrDType, descr, what)
}

func descrOf(dt ebb.DType) (string, error) {
	switch code, ok := codes[dt]; {
	case !ok:
		return "", fmt.Errorf("%w: NumPy has no %v; Cast the tensor to Float32, which loses nothing, or save it with package safetensors", ebb.ErrDType, dt)
	case dt.Size() == 1:
		return "|" + code, nil
	default:
		return "<" + code, nil
	}
}
