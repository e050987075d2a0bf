package mem

import (
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"unsafe"
)

// A Mapping holds bytes of a file, which no budget counts: either the file itself,
// mapped, or a copy in ordinary memory or on a device.
//
// A mapped file must not be written. Truncating a file discards even the private pages
// that writes to its mapping have made.
type Mapping struct {
	Bytes []byte
	block *Block // of a copy in memory
	refs  atomic.Int64
}

// copies counts the bytes of all Mappings that are in ordinary memory.
var copies atomic.Int64

// Map maps the first size bytes of f, which may be closed afterwards. The
// caller holds one reference.
func Map(f *os.File, size int64) (*Mapping, error) {
	if size > maxInt {
		return nil, fmt.Errorf("%d bytes exceed the address space", size)
	}
	m := new(Mapping)
	m.refs.Store(1)
	if size == 0 {
		return m, nil
	}
	var err error
	m.Bytes, err = mapFile(f, int(size))
	return m, os.NewSyscallError("mmap", err)
}

// copyCount returns the count of the bytes of the space's Mappings.
func (s *Space) copyCount() *atomic.Int64 {
	if s == nil {
		return &copies
	}
	return &s.copies
}

// NewCopy returns memory in a space, which holds garbage, for the caller to copy a file's
// bytes into. The caller holds one reference.
func NewCopy(s *Space, size int) (*Mapping, error) {
	m := new(Mapping)
	m.refs.Store(1)
	if size == 0 {
		return m, nil
	}
	if root := s.Root(); (s != nil || !limitChosen.Load()) && int64(size) > root.Room() && int64(size) > s.allowance()-root.Live() {
		return nil, s.refusal(int64(size))
	}
	var err error
	if m.block, err = s.Alloc(size); err != nil {
		return nil, err
	}
	s.copyCount().Add(int64(m.block.Size()))
	m.Bytes = m.block.Bytes()[:size]
	return m, nil
}

// HasRoomForCopies reports whether more copies would leave at least half of the
// memory that is not allocated yet.
func HasRoomForCopies(bytes int64) bool { return copies.Load()+bytes <= (Limit()-Process.Live())/2 }

// MapCopy copies size bytes to a file with no name, which nothing else can change, and
// maps that. Unlike memory, the system can evict it. The caller holds one reference.
func MapCopy(r io.Reader, size int64) (*Mapping, error) {
	f, err := createUnnamed(TempDir())
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if _, err := io.CopyN(f, r, size); err != nil {
		return nil, err
	}
	return Map(f, size)
}

// TempDir returns the folder for large temporary files. That is /var/tmp if there is one
// and TMPDIR is not set, because /tmp is often in memory.
func TempDir() string {
	if dir := os.TempDir(); dir != "/tmp" || os.Getenv("TMPDIR") != "" || !isWritable("/var/tmp") {
		return dir
	}
	return "/var/tmp"
}

// IsFile reports whether the bytes lie in a mapped file.
func (m *Mapping) IsFile() bool { return m.block == nil && m.Bytes != nil }

// WillReadWhole has the system bring the file in as huge pages, if it can. That is
// faster, but reads megabytes for each byte that is touched.
func (m *Mapping) WillReadWhole() { useHugePages(m.Bytes, hugePagesAreSmall()) }

// Evict takes the whole pages of a part of a mapped file out of the process's resident
// memory. They can still be read.
func (m *Mapping) Evict(part []byte) {
	if !m.IsFile() || len(part) == 0 {
		return
	}
	start := int(uintptr(unsafe.Pointer(&part[0])) - uintptr(unsafe.Pointer(&m.Bytes[0])))
	if from, to := pageCeil(start), pageFloor(start+len(part)); from < to {
		evict(m.Bytes[from:to])
	}
}

// Retain adds a reference.
func (m *Mapping) Retain() { m.refs.Add(1) }

// Release drops a reference, and unmaps the file or frees the copy with the last.
func (m *Mapping) Release() {
	switch {
	case m.refs.Add(-1) > 0:
	case m.block != nil:
		m.block.arena.heap.device.copyCount().Add(-int64(m.block.Size()))
		m.block.Free()
	case m.Bytes != nil:
		unmapFile(m.Bytes)
	}
}
