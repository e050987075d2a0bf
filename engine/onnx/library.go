package onnx

import (
	"fmt"
	"math"
	"os"
	"unsafe"

	"github.com/ebbml/ebb/engine/internal/native"
)

var library = &native.Library{
	Name:     "onnx",
	Variable: "EBB_ONNX",
	Files:    []string{"libonnxruntime.so", "libonnxruntime.so.*", "libonnxruntime.dylib", "libonnxruntime.*.dylib"},
	Package:  "onnxruntime/capi",
	Install:  "pip install onnxruntime",
	Prepare:  disableTelemetry,
	Bind:     bind,
}

// These objects exist once in the process, and are never freed.
var (
	env, cpuMemory uintptr
	release        int     // the minor number
	mallocTrim     uintptr // 0 unless the C library is GNU's
)

// disableTelemetry uses the variable since the API's switch comes after the first event.
func disableTelemetry(string, native.Options) error {
	const variable = "ORT_DISABLE_TELEMETRY"
	if _, chosen := os.LookupEnv(variable); chosen {
		return nil
	}
	return os.Setenv(variable, "1")
}

func bind(s *native.Symbols) (version string, err error) {
	getAPIBase := s.Need("OrtGetApiBase")
	if err := s.Err(); err != nil {
		return "", err
	}
	base := native.Pointer(syscall(getAPIBase))
	getAPI, getVersionString := entry(base, 0), entry(base, 1)
	version = native.GoString(syscall(getVersionString))

	var major int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &release) // what is no version is too old
	if major > 1 {
		release = math.MaxInt
	}
	if release < oldestRelease {
		return version, fmt.Errorf("it is version %.40q, and must be at least 1.%d", version, oldestRelease)
	}
	tableVersion := min(release, hasShapeRelease)
	if table = native.Pointer(syscall(getAPI, uintptr(tableVersion))); table == nil {
		return version, fmt.Errorf("version %.40q no longer has the interface of 1.%d", version, tableVersion)
	}
	mallocTrim = s.Optional("malloc_trim")

	// Errors come back as values, so the log would only repeat them.
	const logOnlyFatal, deviceAllocator, defaultMemory = 4, 0, 0
	if err := createEnv.call(logOnlyFatal, uintptr(unsafe.Pointer(native.CString("ebb"))), uintptr(unsafe.Pointer(&env))); err != nil {
		return version, err
	}
	if cpuMemory, err = createCPUMemoryInfo.get(deviceAllocator, defaultMemory); err != nil {
		return version, err
	}
	return version, installAllocator(s)
}

// trim gives the system what the runtime has freed to the C library, which would
// otherwise keep about a model's size for each thread that ever loaded one.
func trim() {
	if mallocTrim != 0 {
		syscall(mallocTrim, 0)
	}
}
