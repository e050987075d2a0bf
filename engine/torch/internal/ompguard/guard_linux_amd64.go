//go:build !noasm

package ompguard

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/ebbml/ebb/engine/internal/native"
)

// replaced names the functions whose stand-ins are in entryPoints.
var replaced = [...]string{"GOMP_parallel", "GOMP_barrier", "aoti_torch_check", "__gxx_personality_v0"}

var entryPoints [len(replaced)]uintptr

// harmless lists the rest of OpenMP that holds nothing across a check.
var harmless = []string{"GOMP_single_start", "GOMP_atomic_start", "GOMP_atomic_end"}

var holdAddresses = []elf.R_X86_64{elf.R_X86_64_JMP_SLOT, elf.R_X86_64_GLOB_DAT, elf.R_X86_64_64}

// functions has what the assembly calls.
type functions struct {
	parallel, barrier, check, personality uintptr
	getSpecific, setSpecific, getIP       uintptr
	// Under these a thread keeps its member, and the address in a kernel from which it throws.
	memberKey, throwKey uintptr
}

var (
	originals  functions
	installing sync.Mutex
)

// A region lies on the stack of the thread that began it. A phase is the work between two barriers.
//
//nolint:unused // the assembly reads it
type region struct {
	body, data uintptr
	failedIn   uintptr // a phase, counted from 1
	// These are the arguments of the first check that failed.
	function, file, line, message uintptr
}

// A member is one thread's part in a region, and lies on its stack.
//
//nolint:unused // the assembly reads it
type member struct {
	region, outer uintptr
	phase         uintptr
	released      uintptr // not 0 once it has passed the team's last barrier
}

// Install guards the regions of a library that was just loaded, and whose file is still there.
func Install(library *native.Symbols) error {
	f, err := elf.Open(library.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	symbols, err := f.DynamicSymbols()
	if err != nil {
		return err
	}
	base, imported := uintptr(0), map[string]bool{}
	for _, s := range symbols {
		if s.Name == "AOTInductorModelContainerRun" {
			base = library.Optional(s.Name) - uintptr(s.Value)
		}
		if imported[s.Name] = true; strings.HasPrefix(s.Name, "GOMP_") && !slices.Contains(replaced[:], s.Name) && !slices.Contains(harmless, s.Name) {
			return nil
		}
	}
	if base == 0 || !imported["GOMP_parallel"] || !imported["aoti_torch_check"] || !imported["__gxx_personality_v0"] {
		return nil
	}
	if same, err := findOriginals(library); !same {
		return err
	}
	for _, section := range f.Sections {
		if section.Type != elf.SHT_RELA { //nolint:misspell // relocations with addends
			continue
		}
		relocations := make([]elf.Rela64, section.Size/uint64(binary.Size(elf.Rela64{})))
		if err := binary.Read(section.Open(), f.ByteOrder, relocations); err != nil {
			return err
		}
		for _, r := range relocations {
			symbol := int(elf.R_SYM64(r.Info)) - 1
			if !slices.Contains(holdAddresses, elf.R_X86_64(elf.R_TYPE64(r.Info))) || symbol < 0 || symbol >= len(symbols) {
				continue
			}
			if i := slices.Index(replaced[:], symbols[symbol].Name); i >= 0 {
				err = errors.Join(err, rebind(base+uintptr(r.Off), entryPoints[i]))
			}
		}
	}
	return err
}

// findOriginals reports whether the library calls the same functions as the earlier ones.
func findOriginals(library *native.Symbols) (same bool, err error) {
	installing.Lock()
	defer installing.Unlock()
	found := functions{
		parallel: library.Need(replaced[0]), barrier: library.Need(replaced[1]), check: library.Need(replaced[2]), personality: library.Need(replaced[3]),
		getSpecific: library.Need("pthread_getspecific"), setSpecific: library.Need("pthread_setspecific"), getIP: library.Need("_Unwind_GetIP"),
		memberKey: originals.memberKey, throwKey: originals.throwKey,
	}
	createKey := native.Function(library.Need("pthread_key_create"))
	if err := library.Err(); err != nil {
		return false, err
	}
	if originals.parallel == 0 {
		for _, key := range []*uintptr{&found.memberKey, &found.throwKey} {
			if code := int32(createKey.Call(uintptr(unsafe.Pointer(key)), 0)); code != 0 {
				return false, fmt.Errorf("pthread_key_create: %w", unix.Errno(code))
			}
		}
		originals = found
	}
	return found == originals, nil
}

// rebind changes an entry in a library's table of imports, which the loader may have made read-only.
func rebind(slot, function uintptr) error {
	size := uintptr(os.Getpagesize())
	page := unsafe.Slice((*byte)(native.Pointer(slot&^(size-1))), size)
	if err := unix.Mprotect(page, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		return os.NewSyscallError("mprotect", err)
	}
	*(*uintptr)(native.Pointer(slot)) = function
	return nil
}
