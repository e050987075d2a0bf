package mem

import (
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
)

// ErrOutOfMemory is the kind of every Refusal.
var ErrOutOfMemory = errors.New("out of memory")

// limit is 0 until it is first needed, so that importing ebb reads no files.
var limit atomic.Int64

// limitChosen says that the limit is not the default.
var limitChosen atomic.Bool

// Limit returns the most that all accounts together may hold.
func Limit() int64 {
	if limit.Load() == 0 {
		limit.CompareAndSwap(0, defaultLimit())
	}
	return limit.Load()
}

// defaultLimit leaves a tenth for the Go heap and the rest of the process. Those take address
// space in large pieces: 64 MiB at a time for the heap, and 8 MiB for a thread's stack.
func defaultLimit() int64 {
	runtimeSpace := int64(2*64+8*(2*runtime.GOMAXPROCS(0)+8)) << 20
	return max(min(machineMemory(), addressSpaceLeft()-runtimeSpace), smallArena) / 10 * 9
}

var errNoAddressSpace = errors.New("the process is near its limit on address space (ulimit -v or -d)")

// spareAddressSpace returns how much may still be mapped, or maxInt if there is no limit. It
// leaves Go's heap room to grow, and new threads room to start, or the process would end.
func spareAddressSpace() int64 {
	left := addressSpaceLeft()
	if left == maxInt {
		return left
	}
	return left - (64+4*8)<<20
}

// SetLimit changes the limit, or restores the default if bytes is not positive.
func SetLimit(bytes int64) {
	limitChosen.Store(bytes > 0)
	if bytes <= 0 {
		bytes = defaultLimit()
	}
	limit.Store(bytes)
}

// allowance returns what the limit leaves for accounts. The default limit stands for
// the machine's memory, so copies of files take their share of it.
func (s *Space) allowance() int64 {
	if s != nil {
		return s.Limit() - s.copies.Load()
	}
	if limitChosen.Load() {
		return Limit()
	}
	return Limit() - copies.Load()
}

func (s *Space) refusal(bytes int64) *Refusal {
	return &Refusal{Bytes: bytes, Space: s, By: s.Root(), Limit: s.Limit(), Used: s.Root().Live() + s.Limit() - s.allowance()}
}

// A Refusal says why memory was not granted.
type Refusal struct {
	Bytes       int64
	Space       *Space
	By          *Account // whose limit refused; nil for the operating system or a driver
	Limit, Used int64
	Cause       error // from one of those
	// Survey is what a Reclaimer found out about the memory in use, if it freed none. It may be nil.
	Survey any
}

func (r *Refusal) Error() string {
	asked := fmt.Sprintf("%v: asked for %s, but", ErrOutOfMemory, FormatBytes(r.Bytes))
	system, refuser := "the system", "the process limit"
	if r.Space != nil {
		asked = fmt.Sprintf("%v: asked for %s on %v, but", ErrOutOfMemory, FormatBytes(r.Bytes), r.Space)
		system, refuser = "the device", "the device's limit"
	}
	if r.By == nil {
		return fmt.Sprintf("%s %s refused: %v", asked, system, r.Cause)
	}
	if r.ByBudget() {
		refuser = "the budget of " + r.By.Holder.Describe()
	}
	return fmt.Sprintf("%s %s is %s, with %s in use", asked, refuser, FormatBytes(r.Limit), FormatBytes(r.Used))
}

// ByBudget reports whether a scope's budget refused.
func (r *Refusal) ByBudget() bool { return r.By != nil && r.By.parent != nil }

// Unwrap returns ErrOutOfMemory.
func (r *Refusal) Unwrap() error { return ErrOutOfMemory }

// FormatBytes prints a size in binary units.
func FormatBytes(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	value, unit := float64(bytes)/1024, 0
	for ; value >= 1024; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.4g %ciB", value, "KMGTPE"[unit])
}
