//go:build !noengines

package main

import (
	"os"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// glibc's malloc sets 64 MiB of address space aside for each new thread. Under ulimit -v that
// soon leaves none for Go's heap, which ends the process. So there the threads share the
// arenas that exist by now.
func init() {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil || limit.Cur == unix.RLIM_INFINITY || os.Getenv("MALLOC_ARENA_MAX") != "" {
		return
	}
	if mallopt, err := purego.Dlsym(purego.RTLD_DEFAULT, "mallopt"); err == nil {
		arenaMax := -8 // M_ARENA_MAX
		purego.SyscallN(mallopt, uintptr(arenaMax), 1)
	}
}
