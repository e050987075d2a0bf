//go:build !noengines

package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"testing"
)

func TestThreadsTakeLittleOfALimitedAddressSpace(t *testing.T) {
	const variable, threads = "EBB_TEST_ULIMIT", 16
	if os.Getenv(variable) == "" {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", `ulimit -v 100000000000; ulimit -s 8192; exec "$@"`, "sh", os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"=1", "MALLOC_ARENA_MAX=")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v\n%.2000s", err, out)
		}
		return
	}
	mapped := func() (pages int) {
		sizes, err := os.ReadFile("/proc/self/statm")
		noError(t, err)
		_, err = fmt.Sscan(string(sizes), &pages)
		noError(t, err)
		return pages * os.Getpagesize()
	}
	before := mapped()
	var started sync.WaitGroup
	started.Add(threads)
	for range threads {
		go func() {
			runtime.LockOSThread()
			started.Done()
			<-t.Context().Done()
		}()
	}
	started.Wait()
	if each := (mapped() - before) / threads; each > 16*mib {
		t.Errorf("a thread took %d MiB", each/mib)
	}
}
