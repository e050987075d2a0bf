package safetensors_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	_ "github.com/ebbml/ebb/internal/test/testkit" // turns collection off
	"github.com/ebbml/ebb/safetensors"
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

// A value is a tensor as reference/safetensors_cases.py describes it.
type value struct {
	Type  string
	Shape []int
	Hex   string
}

func values(tensors map[string]ebb.Tensor) map[string]value {
	vs := map[string]value{}
	for name, t := range tensors {
		var data bytes.Buffer
		must(t.WriteTo(&data))
		vs[name] = value{t.DType().String(), append([]int{}, t.Shape()...), hex.EncodeToString(data.Bytes())}
	}
	return vs
}

func fixtures() (want map[string]map[string]value) {
	check(json.Unmarshal(must(os.ReadFile("testdata/want.json")), &want))
	return want
}

func checkLoads(t *testing.T, path string, want map[string]value) {
	t.Helper()
	tensors, err := safetensors.Load(ebbtest.Scope(t), path)
	if got := values(tensors); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, %v\nwant %v", path, got, err, want)
	}
}

// checkRefused also checks that Load allocates little, and leaves its scope untouched.
func checkRefused(t *testing.T, path, cause string) error {
	t.Helper()
	s := ebbtest.Scope(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	tensors, err := safetensors.Load(s, path)
	runtime.ReadMemStats(&after)
	if err == nil || tensors != nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want an error with %q", err, cause)
	}
	if stats := s.Stats(); stats.LiveTensors != 0 || stats.MappedBytes != 0 || s.Err() != nil {
		t.Errorf("the scope holds %+v and the error %v", stats, s.Err())
	}
	if used := int64(after.TotalAlloc-before.TotalAlloc) + s.Stats().PeakBytes; used > 1<<20 {
		t.Errorf("refusing took %d bytes", used)
	}
	return err
}

func sized(size uint64) string { return string(binary.LittleEndian.AppendUint64(nil, size)) }

// framed returns a file with the header, and so many bytes of data.
func framed(header string, data int) string {
	return sized(uint64(len(header))) + header + strings.Repeat("\x00", data)
}

func tempFile(t testing.TB, contents string) string {
	path := filepath.Join(t.TempDir(), "model.safetensors")
	check(os.WriteFile(path, []byte(contents), 0o600))
	return path
}

func shardedCopy(t *testing.T) (dir, index string) {
	dir = filepath.Join(t.TempDir(), "modèle [v2]")
	check(os.CopyFS(dir, os.DirFS("testdata/sharded")))
	return dir, filepath.Join(dir, "model.safetensors.index.json")
}
