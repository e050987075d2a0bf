package npy_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	_ "github.com/ebbml/ebb/internal/test/testkit" // turns collection off
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

type hexBytes string

func (b *hexBytes) UnmarshalText(text []byte) error {
	data, err := hex.DecodeString(string(text))
	*b = hexBytes(data)
	return err
}

// An array is as reference/npy_cases.py describes it.
type array struct {
	File  hexBytes
	Type  string
	Shape []int
	Data  hexBytes `json:"hex"`
	Saved hexBytes // what numpy.save writes for the tensor
}

var cases = func() (c struct {
	Read, Members map[string]array
	Refused       map[string]hexBytes
	Spellings     map[string]struct {
		Size   int
		Others string
	}
}) {
	check(json.Unmarshal(must(os.ReadFile("testdata/cases.json")), &c))
	return c
}()

func arrayOf(t ebb.Tensor) array {
	var data bytes.Buffer
	must(t.WriteTo(&data))
	return array{Type: t.DType().String(), Shape: t.Shape(), Data: hexBytes(data.String())}
}

func checkEqual(t *testing.T, name string, tensor ebb.Tensor, want array) {
	t.Helper()
	if got := arrayOf(tensor); got.Type != want.Type || !slices.Equal(got.Shape, want.Shape) || got.Data != want.Data || !tensor.IsDense() {
		t.Errorf("%s: got %s%v %.99x, want dense %s%v %.99x", name, got.Type, got.Shape, got.Data, want.Type, want.Shape, want.Data)
	}
}

func tempFile[T ~string | []byte](t testing.TB, contents T) string {
	path := filepath.Join(t.TempDir(), "données 1.npy")
	check(os.WriteFile(path, []byte(contents), 0o600))
	return path
}

// framed returns a file with the header, and so many bytes of data.
func framed(header string, data int) string {
	return string(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header)))) + header + strings.Repeat("\x00", data)
}

func header(descr, shape string) string {
	return "{'descr': '" + descr + "', 'fortran_order': False, 'shape': (" + shape + "), }\n"
}

// heapUse returns the bytes that f allocates on the Go heap.
func heapUse(f func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

// checkRefused also checks that load allocates little, and leaves its scope untouched.
func checkRefused[T any](t *testing.T, load func(ebb.Scope, string) (T, error), path, cause string) (err error) {
	t.Helper()
	s := ebbtest.Scope(t)
	if used := heapUse(func() { _, err = load(s, path) }) + s.Stats().PeakBytes; used > 1<<20 {
		t.Errorf("%v took %d bytes", err, used)
	}
	if err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(strings.Replace(err.Error(), path, "", 1), cause) {
		t.Errorf("got %v, want an error with the path and %q", err, cause)
	}
	checkUntouched(t, s)
	return err
}

func checkUntouched(t *testing.T, s ebb.Scope) {
	t.Helper()
	if stats := s.Stats(); stats.LiveTensors != 0 || stats.LiveBytes != 0 || s.Err() != nil {
		t.Errorf("the scope holds %+v and the error %v", stats, s.Err())
	}
}
