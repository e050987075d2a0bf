package mem

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// A Space is the memory of one device. The nil Space is the host's.
//
// A block of a device has a host address too, in a reserved range that can be neither read nor
// written. So offsets and overlaps are computed in one way everywhere, and code that touches a
// device's bytes without a transfer faults at once, even where the device shares the host's memory.
type Space struct {
	// Owner is the engine that computes on the space.
	Owner any
	Driver

	name     string
	capacity int64
	root     Account
	limit    atomic.Int64
	copies   atomic.Int64 // bytes of Mappings

	mu           sync.Mutex
	small, large heap
	closed       bool
}

// A Driver allocates and copies a device's memory. Its calls take effect in one order with the
// device's operations, which is why a block may be used again as soon as it is freed.
type Driver interface {
	// Back gives device memory to a reserved range of addresses, until Unback.
	Back(addresses []byte) error
	Unback(addresses []byte)
	// Upload has finished with src when it returns.
	Upload(dst unsafe.Pointer, src []byte) error
	// Download waits for the device.
	Download(dst []byte, src unsafe.Pointer) error
	Copy(dst, src unsafe.Pointer, bytes int) error
	// Fill sets the bytes at the start of a block, and up to three more.
	Fill(block []byte, value byte) error
	// Err is not nil once the device is lost or closed.
	Err() error
	// Trim waits until the memory that Unback gave up, and the driver's own buffers, have gone.
	Trim()
}

var spaces struct {
	sync.Mutex
	open atomic.Pointer[[]*Space]
}

func openSpaces() []*Space {
	if all := spaces.open.Load(); all != nil {
		return *all
	}
	return nil
}

// NewSpace returns the memory of a device that has room for capacity bytes. Follow it with Open.
func NewSpace(name string, capacity int64, d Driver) *Space {
	s := &Space{Driver: d, name: name, capacity: capacity}
	s.root.Holder, s.root.space, s.root.host = Process.Holder, s, Process
	s.small.device, s.large.device = s, s
	s.SetLimit(0)
	return s
}

// Open sets the Owner, and adds the space to those that the process counts and trims.
func (s *Space) Open(owner any) {
	s.Owner = owner
	spaces.Lock()
	defer spaces.Unlock()
	all := append(slices.Clone(openSpaces()), s)
	spaces.open.Store(&all)
}

// Close stops pooling the blocks of a device that has gone. Those in use must still be freed.
func (s *Space) Close() {
	spaces.Lock()
	all := slices.DeleteFunc(slices.Clone(openSpaces()), func(other *Space) bool { return other == s })
	spaces.open.Store(&all)
	spaces.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.releaseEmpty(true)
}

func (s *Space) String() string {
	if s == nil {
		return "cpu"
	}
	return s.name
}

// Root returns the ancestor of every account in the space.
func (s *Space) Root() *Account {
	if s == nil {
		return Process
	}
	return &s.root
}

// Limit returns the most that all the space's accounts together may hold.
func (s *Space) Limit() int64 {
	if s == nil {
		return Limit()
	}
	return s.limit.Load()
}

// SetLimit changes a device's limit, or restores the default if bytes is not positive. That leaves
// a tenth for the gaps between blocks.
func (s *Space) SetLimit(bytes int64) {
	if bytes <= 0 {
		bytes = s.capacity / 10 * 9
	}
	s.limit.Store(bytes)
}

// LeastRoom returns the Room of the fullest space.
func LeastRoom() int64 {
	room := Process.Room()
	for _, s := range openSpaces() {
		room = min(room, s.root.Room())
	}
	return room
}

// Alloc returns a block of RoundUp(bytes) in the space, as the function Alloc does on the host.
func (s *Space) Alloc(bytes int) (*Block, error) {
	if s == nil {
		return Alloc(bytes)
	}
	if err := s.Err(); err != nil {
		return nil, err
	}
	var b *Block
	err := injectedFault()
	if err == nil {
		b, err = s.cut(RoundUp(bytes))
	}
	if err != nil {
		// A device that was lost meanwhile is not short of memory.
		return nil, cmp.Or[error](s.Err(), &Refusal{Bytes: int64(bytes), Space: s, Cause: err})
	}
	if Checked {
		_ = s.Fill(b.Bytes(), 0xff) // a device that has failed says so again at its next use
	}
	return b, nil
}

// A device's memory has no pages to give back one by one, so its arenas are kept small enough to
// fall empty. They grow with the space, which bounds their number.
const (
	leastDeviceArena = 16 << 20
	deviceArenaUnit  = 2 << 20
)

func (s *Space) cut(size int) (*Block, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, want := &s.small, smallArena
	if size >= largeBlock {
		// Tensors come in runs of one size, so an arena that holds a whole number of them wastes least.
		h, want = &s.large, size*max(min(max(s.large.space/8, leastDeviceArena), largeArena)/size, 1)
	}
	b := h.pooledBins.fit(size)
	if b == nil {
		s.releaseEmptyOf(h, true) // none of those had room, but the other heap's may soon be needed
		a, err := s.addArena(h, want)
		if err != nil {
			s.releaseEmpty(true)
			a, err = s.addArena(h, size)
		}
		if err != nil {
			return nil, err
		}
		b = a.first
	}
	h.cutFront(b, size)
	h.inUse += size
	b.arena.grew = true
	return b, nil
}

var errDeviceFull = errors.New("its memory is full")

func (s *Space) addArena(h *heap, size int) (*arena, error) {
	size = (size + deviceArenaUnit - 1) &^ (deviceArenaUnit - 1)
	// Some drivers grant more than they have, and fail when it is used.
	if taken := int64(s.small.space + s.large.space); int64(size) > s.capacity-taken {
		return nil, fmt.Errorf("%w: %s of %s is taken", errDeviceFull, FormatBytes(taken), FormatBytes(s.capacity))
	}
	addresses, err := reserve(size, true)
	if err != nil {
		return nil, err
	}
	if err := s.Back(addresses); err != nil {
		release(addresses)
		return nil, err
	}
	a := &arena{heap: h, memory: addresses}
	a.first = &Block{arena: a, size: size}
	h.arenas, h.space, h.taken = append(h.arenas, a), h.space+size, h.taken+int64(size)
	h.addFree(a.first, pooled)
	return a, nil
}

func (s *Space) free(b *Block) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := b.arena.heap
	h.inUse -= b.size
	h.addFree(h.merge(b, pooled), pooled)
	if s.closed {
		s.releaseEmpty(true)
	}
}

// releaseEmpty gives back the arenas that have no block in use: all of them, or those that have not
// been used since the last such call. It reports whether it left an empty one, and needs s locked.
func (s *Space) releaseEmpty(all bool) (left bool) {
	left = s.releaseEmptyOf(&s.small, all)
	return s.releaseEmptyOf(&s.large, all) || left
}

func (s *Space) releaseEmptyOf(h *heap, all bool) (left bool) {
	h.arenas = slices.DeleteFunc(h.arenas, func(a *arena) bool {
		empty := a.first.state == pooled && a.first.after == nil
		if !empty || !all && a.grew {
			left, a.grew = left || empty, a.grew && all
			return false
		}
		h.removeFree(a.first)
		h.space -= len(a.memory)
		s.Unback(a.memory)
		release(a.memory)
		return true
	})
	return left
}

// trim is releaseEmpty with the lock.
func (s *Space) trim(all bool) (left bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.releaseEmpty(all)
}

// Usage returns the current figures.
func (s *Space) Usage() Usage {
	if s == nil {
		return ReadUsage()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return Usage{InUse: int64(s.small.inUse + s.large.inUse), Pooled: int64(s.small.pooled + s.large.pooled), Taken: s.small.taken + s.large.taken}
}
