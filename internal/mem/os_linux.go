package mem

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// decommit fails only on locked memory, which then stays resident and usable.
func decommit(memory []byte) {
	// The kernel holds up every change to the process's mappings meanwhile, so go in pieces. They
	// are aligned, so that they split no huge page.
	const piece = 16 << 20
	for len(memory) > 0 {
		n := min(len(memory), piece-int(uintptr(unsafe.Pointer(&memory[0]))%piece))
		_ = unix.Madvise(memory[:n], unix.MADV_DONTNEED)
		memory = memory[n:]
	}
}

// useHugePages is advice, which kernels without huge pages refuse.
func useHugePages(memory []byte, on bool) {
	advice := unix.MADV_NOHUGEPAGE
	if on {
		advice = unix.MADV_HUGEPAGE
	}
	_ = unix.Madvise(memory, advice)
}

// addressSpaceLeft returns what ulimit -v and ulimit -d still allow, or maxInt.
func addressSpaceLeft() int64 {
	var all, data unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &all) != nil || unix.Getrlimit(unix.RLIMIT_DATA, &data) != nil || min(all.Cur, data.Cur) >= uint64(maxInt) {
		return maxInt
	}
	var allPages, dataPages, other int64
	sizes, _ := os.ReadFile("/proc/self/statm") // without it, only the limits are known
	_, _ = fmt.Sscan(string(sizes), &allPages, &other, &other, &other, &other, &dataPages)
	left := func(limit unix.Rlimit, pages int64) int64 {
		return int64(min(limit.Cur, uint64(maxInt))) - pages*int64(pageSize)
	}
	return min(left(all, allPages), left(data, dataPages))
}

func machineMemory() int64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return maxInt
	}
	return min(int64(info.Totalram)*int64(info.Unit), containerMemory(os.DirFS("/")))
}
