package worker

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"sync"

	"github.com/ebbml/ebb/engine/internal/native"
)

// self stays this program even if its file is replaced by another release's.
func self() (string, error) { return "/proc/self/exe", nil }

var statm = sync.OnceValue(func() *os.File {
	f, _ := os.Open("/proc/self/statm")
	return f
})

// residentSize returns zeros if the system does not say.
func residentSize() (all, inFiles int64) {
	var text [128]byte
	n, _ := statm().ReadAt(text[:], 0)
	fields := bytes.Fields(text[:n])
	if len(fields) < 3 {
		return 0, 0
	}
	resident, _ := strconv.ParseInt(string(fields[1]), 10, 64)
	shared, _ := strconv.ParseInt(string(fields[2]), 10, 64)
	return resident * int64(os.Getpagesize()), shared * int64(os.Getpagesize())
}

// privateSize leaves out the pages of files, such as the engine's code, which the system can drop.
func privateSize() int64 {
	all, inFiles := residentSize()
	return all - inFiles
}

// peakPrivateSize does not ask getrusage, whose figure starts from the parent's.
func peakPrivateSize() int64 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := bytes.Cut(status, []byte("\nVmHWM:"))
	var kib int64
	_, _ = fmt.Sscan(string(rest), &kib)
	_, inFiles := residentSize()
	return max(kib<<10-inFiles, 0)
}

var mallocTrim = sync.OnceValue(func() native.Function {
	libc, err := native.Open("libc.so.6")
	if err != nil {
		return 0 // only GNU's library has it
	}
	return native.Function(libc.Optional("malloc_trim"))
})

func trimMalloc() {
	if trim := mallocTrim(); trim != 0 {
		trim.Call(0)
	}
}

// introduceSelf names the process, and has the kernel end it rather than the server when
// memory runs out. It can do without either.
func introduceSelf() {
	_ = os.WriteFile("/proc/self/comm", []byte("ebb-worker"), 0)
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
}
