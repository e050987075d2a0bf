package onnx

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/test/enginetest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

// inNewProcess runs the test again with these variables, unless this is that run, since
// a process loads only one library.
func inNewProcess(t *testing.T, variables func() []string) bool {
	if testkit.IsAlone() {
		return true
	}
	testkit.RunAlone(t, variables()...)
	return false
}

func TestAnUnusableLibrarySaysHowToInstallOne(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("engines need Linux or macOS")
	}
	compile := func(source string) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			cmd := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-o", path, "-x", "c", "-")
			cmd.Stdin = strings.NewReader(source)
			if out, err := cmd.CombinedOutput(); errors.Is(err, exec.ErrNotFound) {
				t.Skip(err)
			} else if err != nil {
				t.Fatalf("%v: %s", err, out)
			}
		}
	}
	release := func(version string) func(*testing.T, string) {
		return compile(`static void *api(int v) { return 0; } static char *version() { return "` + version + `"; }
			static void *base[] = {api, version}; void *OrtGetApiBase() { return base; }`)
	}
	for name, c := range map[string]struct {
		write   func(t *testing.T, path string)
		kind    error
		mention string
	}{
		"missing": {func(*testing.T, string) {}, engine.ErrNotFound, "EBB_ONNX"},
		"damaged": {func(_ *testing.T, path string) { _ = os.WriteFile(path, []byte("text"), 0o600) }, engine.ErrVersion, "libonnxruntime.so"},
		"another": {compile("int other;"), engine.ErrVersion, "OrtGetApiBase"},
		"old":     {release("1.16.3"), engine.ErrVersion, `"1.16.3", and must be at least 1.20`},
		"new":     {release("2.0.0"), engine.ErrVersion, "no longer"},
	} {
		t.Run(name, func(t *testing.T) {
			if !inNewProcess(t, func() []string {
				dir := t.TempDir()
				c.write(t, filepath.Join(dir, "libonnxruntime.so"))
				return []string{"EBB_ONNX=" + dir}
			}) {
				return
			}
			for range 2 {
				_, err := Load(ebbtest.Scope(t), "testdata/layers.onnx")
				if !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.mention) || !strings.Contains(err.Error(), "pip install onnxruntime") {
					t.Errorf("got %v", err)
				}
			}
		})
	}
}

func TestTheLibrarySeesTelemetryTurnedOff(t *testing.T) {
	const variable = "ORT_DISABLE_TELEMETRY"
	info, err := Find()
	enginetest.Need(t, err)
	symbols, err := native.Open(info.Path)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv(variable, "")
	if err := errors.Join(os.Unsetenv(variable), library.Prepare(info.Path, native.Options{})); err != nil {
		t.Fatal(err)
	}
	name := native.CString(variable)
	var pinner runtime.Pinner
	pinner.Pin(name)
	defer pinner.Unpin()
	if value := native.GoString(syscall(symbols.Need("getenv"), uintptr(unsafe.Pointer(name)))); value != "1" {
		t.Errorf("C reads %q", value)
	}
}

func TestLend(t *testing.T) {
	_, err := Find()
	enginetest.Need(t, err)
	enginetest.Check(t)
	s := ebbtest.Scope(t)
	x := ebb.FromSlice(s, []int32{1, 2, 3, 4, 5, 6}, 2, 3)
	transposed := s.Transpose(x)
	if err := Lend(transposed, func(uintptr) error { return nil }); !errors.Is(err, ebb.ErrShape) {
		t.Errorf("a strided tensor gave %v", err)
	}
	transposed.Release()
	if err := Lend(x, func(value uintptr) error {
		x.Release()
		s.Full(ebb.Int32, 9, 2, 3) // would take the memory of x
		data, err := getTensorMutableData.get(value)
		if got := *(*[6]int32)(native.Pointer(data)); got != [...]int32{1, 2, 3, 4, 5, 6} {
			t.Errorf("the runtime sees %v", got)
		}
		return err
	}); err != nil {
		t.Error(err)
	}
}
