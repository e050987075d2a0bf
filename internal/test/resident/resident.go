// Package resident reads the process's memory as the Linux kernel sees it, to
// check ebb's own counters against.
package resident

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
)

// Bytes returns the resident size, after the Go heap has given back what it can.
func Bytes() (int64, error) {
	debug.FreeOSMemory()
	// Unlike statm, smaps_rollup is exact.
	kib, err := field("/proc/self/smaps_rollup", "Rss:")
	return kib << 10, err
}

// InUse is Bytes without the free pages of Go's heap. Go keeps up to 2 MiB of them even
// when asked to return them, for minutes at a time, which would swamp a small growth.
func InUse() (int64, error) {
	bytes, err := Bytes()
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	return bytes - int64(heap.HeapIdle-heap.HeapReleased), err
}

// InFiles returns the part of the resident size that lies in files, such as the program's own.
func InFiles() (int64, error) {
	kib, err := field("/proc/self/status", "RssFile:")
	return kib << 10, err
}

// Peak returns the most that the resident size has been.
func Peak() (int64, error) {
	kib, err := field("/proc/self/status", "VmHWM:")
	return kib << 10, err
}

// Threads returns the number of threads.
func Threads() (int64, error) { return field("/proc/self/status", "Threads:") }

// Mappings returns the number of mappings.
func Mappings() (int64, error) {
	text, err := os.ReadFile("/proc/self/maps")
	return int64(bytes.Count(text, []byte("\n"))), err
}

func field(path, name string) (value int64, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	_, rest, _ := bytes.Cut(text, []byte("\n"+name))
	if _, err := fmt.Sscan(string(rest), &value); err != nil {
		return 0, fmt.Errorf("%s in %s: %w", name, path, err)
	}
	return value, nil
}
