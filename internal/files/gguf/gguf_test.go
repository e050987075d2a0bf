package gguf_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/internal/files/gguf"
	"github.com/ebbml/ebb/internal/test/testkit"
	"github.com/ebbml/ebb/tokenizer"
)

// reference/gguf_cases.py wrote the files in this folder, and those in testdata.
const models = "../../../models/llama/testdata/gguf/"

// The numbers of some types, of metadata and of tensors.
const (
	u16, u32, text, array uint32 = 2, 4, 8, 9
	f32, q8, q2K          uint32 = 0, 8, 10
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// encode writes each int in 64 bits, and each string after its length.
func encode(fields ...any) (data []byte) {
	for _, field := range fields {
		switch v := field.(type) {
		case string:
			data = append(append(data, encode(len(v))...), v...)
		case int:
			data = binary.LittleEndian.AppendUint64(data, uint64(v))
		default:
			data = must(binary.Append(data, binary.LittleEndian, v))
		}
	}
	return data
}

// file returns a header with so many tensors and keys, and 128 bytes of data.
func file(tensors, keys int, fields ...any) []byte {
	header := encode([]byte("GGUF"), uint32(3), tensors, keys, encode(fields...))
	return append(header, make([]byte, -len(header)&31+128)...)
}

func vector(name string, length int, kind uint32, offset int) []byte {
	return encode(name, uint32(1), length, kind, offset)
}

func open(data []byte) (*gguf.File, error) {
	return gguf.Open(fstest.MapFS{"m.gguf": {Data: data}}, "m.gguf")
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestEveryTypeOfValue(t *testing.T) {
	for number, want := range map[uint32]any{
		0: uint8(200), 1: int8(-2), 2: uint16(3), 3: int16(-4), 4: uint32(5), 5: int32(-6), 6: float32(0.7), 7: true,
		8: "é\x00", 10: uint64(math.MaxUint64), 11: int64(-8), 12: 0.9,
	} {
		f := must(open(file(0, 2, "one", number, want, "two", array, number, 2, want, want)))
		if two := reflect.ValueOf(f.Metadata["two"]); f.Metadata["one"] != want || two.Len() != 2 || two.Index(1).Interface() != want {
			t.Errorf("got %v, want %v", f.Metadata, want)
		}
		f.Close()
	}
}

func TestAlignmentAndOrder(t *testing.T) {
	header := encode([]byte("GGUF"), uint32(2), 2, 1, "general.alignment", u32, uint32(256), vector("b", 1, f32, 256), vector("a", 1, f32, 0))
	f := must(open(encode(header, make([]byte, 256-len(header)), float32(1), make([]byte, 252), float32(2))))
	defer f.Close()
	tensors := must(f.Load(ebbtest.Scope(t), "a", "b"))
	testkit.WantValues[float32](t, tensors["a"], 1)
	testkit.WantValues[float32](t, tensors["b"], 2)
}

func TestLyingFilesAreRefusedCheaply(t *testing.T) {
	const huge = 1 << 60
	for want, data := range map[string][]byte{
		"it is empty":                                 nil,
		`does not start with "GGUF"`:                  []byte("ggjt, an older format"),
		"Git LFS":                                     []byte("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"),
		"its version is 4":                            encode([]byte("GGUF"), uint32(4), 0, 0),
		"big-endian":                                  encode([]byte("GGUF"), uint32(3<<24), 0, 0),
		"1152921504606846976 tensors":                 file(huge, 0),
		"18446744073709551615 keys":                   file(0, -1),
		"key 2 of 60000":                              file(0, 60000),
		"1152921504606846976 bytes of text":           file(0, 1, huge),
		"it needs 60000000 bytes":                     file(0, 1, "k", text, 60_000_000),
		"1152921504606846976 elements":                file(0, 1, "k", array, u32, huge),
		"it needs 8000000 bytes":                      file(0, 1, "k", array, u32, 2_000_000),
		"it needs 16000000 bytes":                     file(0, 1, "k", array, text, 2_000_000),
		"array of arrays":                             file(0, 1, "k", array, array, 1),
		"unknown type 13":                             file(0, 1, "k", uint32(13)),
		`"k": it comes twice`:                         file(0, 2, "k", text, "", "k", text, ""),
		"general.alignment is 0":                      file(0, 1, "general.alignment", u32, uint32(0)),
		"4000000000 axes":                             file(1, 0, "a", uint32(4e9)),
		"values along an axis":                        file(1, 0, vector("a", -1, f32, 0)),
		`tensor 1 of 1, "vast"`:                       file(1, 0, "vast", uint32(4), 1<<30, 1<<30, 1<<30, 1<<30, f32, 0),
		"rows of 33 values do not divide into Q8_0's": file(1, 0, vector("a", 33, q8, 0)),
		`"a" has 4294967296 bytes`:                    file(1, 0, vector("a", 1<<30, f32, 0)),
		"offset 18446744073709551584":                 file(1, 0, vector("a", 8, f32, -32)),
		"not aligned":                                 file(1, 0, vector("a", 8, f32, 4)),
		`"b" overlaps "a"`:                            file(2, 0, vector("a", 16, f32, 0), vector("b", 8, f32, 32)),
		"a gap of 32 bytes":                           file(2, 0, vector("a", 8, f32, 0), vector("b", 8, f32, 64)),
		`tensor "a" comes twice`:                      file(2, 0, vector("a", 8, f32, 0), vector("a", 8, f32, 32)),
		"must end in -00001-of-00002.gguf":            file(0, 1, "split.count", u16, uint16(2)),
		"split.tensors.count is 7":                    file(0, 1, "split.tensors.count", u32, uint32(7)),
	} {
		var err error
		if n := allocatedBy(func() { _, err = open(data) }); n > 1<<20 {
			t.Errorf("%s: it took %d bytes", want, n)
		}
		testkit.WantError(t, err, nil, "m.gguf", want)
	}
}

func TestAHeaderHasALimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sparse.gguf")
	// The second is within the limit, but its zeros would grow sixfold as JSON.
	for _, length := range []int{64 << 20, 11 << 20} {
		header := encode([]byte("GGUF"), uint32(3), 0, 1, "k", text, length)
		testkit.Must(t, errors.Join(os.WriteFile(path, header, 0o600), os.Truncate(path, 65<<20)))
		_, err := gguf.OpenPath(path)
		testkit.WantError(t, err, nil, "limit of 64 MiB")
	}
}

func TestEveryCutIsNoticed(t *testing.T) {
	whole := must(os.ReadFile(models + "qwen3.gguf"))
	for n := 4; n < len(whole); n += 1 + n/500 {
		_, err := open(whole[:n])
		testkit.WantError(t, err, nil, "cut short")
	}
}

func TestAFileThatChangesDuringALoad(t *testing.T) {
	s, whole := ebbtest.Scope(t), must(os.ReadFile(models+"qwen3.gguf"))
	for _, contents := range [][]byte{make([]byte, len(whole)), whole[:1000]} {
		path := filepath.Join(t.TempDir(), "m.gguf")
		testkit.Must(t, os.WriteFile(path, whole, 0o600))
		f := must(gguf.OpenPath(path))
		testkit.Must(t, os.WriteFile(path, contents, 0o600))
		_, err := f.Load(s, "output.weight")
		testkit.WantError(t, err, nil, path+" changed while it was read")
		f.Close()
	}
	if stats := s.Stats(); stats.LiveTensors != 0 {
		t.Errorf("it left %+v", stats)
	}
}

func TestBlocksWithAMinimumDecodeAsInTheGGUFPackage(t *testing.T) {
	s, packed, decoded := ebbtest.Scope(t), must(gguf.OpenPath(models+"minimums.gguf")), must(gguf.OpenPath("testdata/minimums.gguf"))
	defer packed.Close()
	defer decoded.Close()
	for name, kind := range map[string]string{"blk.0.ffn_down.weight": "Q4_1", "token_embd.weight": "Q5_1"} {
		tensor := packed.Tensors[slices.IndexFunc(packed.Tensors, func(t gguf.Tensor) bool { return t.Name == name })]
		blocks, want := must(packed.Load(s, name))[name], must(decoded.Load(s, name))[name]
		got := tensor.Type.Decode(s, blocks)
		if tensor.Type.Name != kind || !slices.Equal(got.Shape(), want.Shape()) || !slices.Equal(must(ebb.ToSlice[float32](got)), must(ebb.ToSlice[float32](want))) {
			t.Errorf("%s in %s is %v, want %v", name, tensor.Type.Name, got, want)
		}
		for _, each := range []ebb.Tensor{blocks, want, got} {
			each.Release()
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add(file(2, 1, "general.architecture", text, "llama", vector("a", 8, f32, 0), vector("b", 32, q8, 32)))
	f.Add(file(0, 4, "tokenizer.ggml.model", text, "llama", "tokenizer.ggml.tokens", array, text, 5, "<unk>", "<s>", "a", "▁", "▁a",
		"tokenizer.ggml.scores", array, uint32(6), 5, make([]float32, 5), "tokenizer.ggml.token_type", array, uint32(5), 5, []int32{2, 3, 1, 1, 1}))
	f.Add(file(0, 4, "tokenizer.ggml.model", text, "gpt2", "tokenizer.ggml.tokens", array, text, 3, "a", "Ġ", "Ġa",
		"tokenizer.ggml.pre", text, "qwen2", "tokenizer.ggml.merges", array, text, 1, "Ġ a"))
	whole := must(os.ReadFile(models + "yarn-in-full.gguf"))
	keys := slices.Clone(whole[:bytes.Index(whole, []byte("token_embd"))])
	clear(keys[8:16]) // the count of tensors
	f.Add(keys)
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := open(data)
		if err != nil {
			return
		}
		defer file.Close()
		if words, err := tokenizer.LoadPretrained(file.Folder()); err == nil {
			ids, _ := words.Encode("a a<s>é")
			_, _ = words.Decode(ids)
		}
		// No file can ask for much more than it holds.
		s := testkit.Scope(t, ebb.WithBudget(int64(4*len(data))))
		for _, tensor := range file.Tensors {
			if _, err := file.Load(s, tensor.Name); err != nil && tensor.Type.DType != 0 {
				t.Error(err)
			}
		}
	})
}
