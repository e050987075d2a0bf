package driver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/gpu/internal/vk"
	"github.com/ebbml/ebb/internal/mem"
)

const (
	// Copies to and from the host go through pages of staging memory. With this many in use, the
	// host waits for the oldest.
	pageBytes = 4 << 20
	maxPages  = 16
	// minGarbage is how much freed memory may always wait for the commands that use it.
	minGarbage = 256 << 20
	// After a loop's last iteration, lavapipe may still make the loads of the next one. They must not
	// fall off the end of a buffer.
	softwareSlack = 1 << 20
)

// A buffer covers one allocation.
type buffer struct {
	handle, memory vk.Handle
	size           int
	address        uint64  // for shaders
	base           uintptr // the host address that stands for an arena
	mapped         []byte  // of a buffer on the host
	lastUse        uint64  // the serial of a batch
}

// memory is a device's buffers.
type memory struct {
	arenas  []*buffer // by base
	garbage []*buffer // arenas that batches may still use, the oldest first
	// The last page is being filled. The others are in the order of their last use.
	pages       []*buffer
	pageUsed    int
	paramBuffer *buffer
}

var errNoMemoryType = errors.New("no type of memory suits a buffer")

// newBuffer takes the first type of memory that has the best score. One below 0 will not do.
func (d *Device) newBuffer(size int, usage uint32, score func(flags, heap uint32) int) (_ *buffer, err error) {
	b := &buffer{size: size}
	info := vk.BufferCreateInfo{Header: vk.Header{Type: vk.TypeBufferCreateInfo}, Size: uint64(size), Usage: usage | vk.BufferTransferSrc | vk.BufferTransferDst}
	if d.IsSoftware {
		info.Size += softwareSlack
	}
	if b.handle, err = d.create(&d.fn.CreateBuffer, unsafe.Pointer(&info)); err != nil {
		return nil, err
	}
	var needs vk.MemoryRequirements
	d.fn.GetBufferMemoryRequirements.Call(d.handle, b.handle, uintptr(unsafe.Pointer(&needs)))
	request := vk.MemoryAllocateInfo{Header: vk.Header{Type: vk.TypeMemoryAllocateInfo}, Size: needs.Size}
	if usage&vk.BufferDeviceAddress != 0 {
		request.Next = unsafe.Pointer(&vk.MemoryAllocateFlagsInfo{Header: vk.Header{Type: vk.TypeMemoryAllocateFlagsInfo}, Flags: vk.MemoryAllocateDeviceAddress})
	}
	best, types := -1, &d.Adapter.memory
	for i, kind := range types.Types[:types.TypeCount] {
		if points := score(kind.Flags, kind.Heap); needs.TypeBits>>i&1 != 0 && points > best {
			best, request.TypeIndex = points, uint32(i)
		}
	}
	if err = errNoMemoryType; best >= 0 {
		b.memory, err = d.create(&d.fn.AllocateMemory, unsafe.Pointer(&request))
	}
	if err == nil {
		err = d.fn.BindBufferMemory.Try(d.handle, b.handle, b.memory, 0)
	}
	if err != nil {
		d.destroy(b)
		return nil, err
	}
	return b, nil
}

func (d *Device) newLocalBuffer(size int) (*buffer, error) {
	b, err := d.newBuffer(size, vk.BufferStorage|vk.BufferDeviceAddress, func(flags, heap uint32) int {
		if flags&vk.MemoryDeviceLocal == 0 || heap != d.localHeap {
			return -1
		}
		return 0 // drivers list the plainest type first
	})
	if err != nil {
		return nil, err
	}
	info := vk.BufferDeviceAddressInfo{Header: vk.Header{Type: vk.TypeBufferDeviceAddressInfo}, Buffer: b.handle}
	b.address = uint64(d.fn.GetBufferDeviceAddress.Call(d.handle, uintptr(unsafe.Pointer(&info))))
	d.counters.ReservedBytes += int64(size)
	d.counters.PeakReservedBytes = max(d.counters.PeakReservedBytes, d.counters.ReservedBytes)
	return b, nil
}

func (d *Device) newHostBuffer(size int) (*buffer, error) {
	b, err := d.newBuffer(size, 0, func(flags, _ uint32) int {
		const needed = vk.MemoryHostVisible | vk.MemoryHostCoherent
		if flags&needed != needed {
			return -1
		}
		return int(flags & vk.MemoryHostCached) // reading uncached memory is very slow
	})
	var mapped *byte
	if err == nil {
		if err = d.fn.MapMemory.Try(d.handle, b.memory, 0, uintptr(size), 0, uintptr(unsafe.Pointer(&mapped))); err != nil {
			d.destroy(b)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s has no staging memory: %w", mem.ErrOutOfMemory, d.name, err)
	}
	b.mapped = unsafe.Slice(mapped, size)
	return b, nil
}

func (d *Device) destroy(b *buffer) {
	d.fn.DestroyBuffer.Call(d.handle, b.handle, 0)
	d.fn.FreeMemory.Call(d.handle, b.memory, 0)
	if b.address != 0 {
		d.counters.ReservedBytes -= int64(b.size)
	}
}

func (d *Device) destroyMemory() {
	for _, b := range slices.Concat(d.arenas, d.garbage, d.pages, []*buffer{d.paramBuffer}) {
		if b != nil {
			d.destroy(b)
		}
	}
	d.memory = memory{}
}

// Back implements mem.Driver.
func (d *Device) Back(addresses []byte) error {
	if err := d.lock(); err != nil {
		return err
	}
	defer d.mu.Unlock()
	size := len(addresses)
	if uint64(size+softwareSlack) > d.maxAllocation {
		return fmt.Errorf("its driver allocates at most %s at once", mem.FormatBytes(int64(d.maxAllocation)))
	}
	var garbage int64
	for _, b := range d.garbage {
		garbage += int64(b.size)
	}
	reserved := d.counters.ReservedBytes
	if garbage > max(minGarbage, reserved/4) || reserved+int64(size) > d.capacity {
		d.awaitGarbage()
	}
	b, err := d.newLocalBuffer(size)
	if err != nil && d.awaitGarbage() {
		b, err = d.newLocalBuffer(size)
	}
	if err != nil {
		return err
	}
	b.base = uintptr(unsafe.Pointer(&addresses[0]))
	i, _ := d.findArena(b.base)
	d.arenas = slices.Insert(d.arenas, i, b)
	return nil
}

// awaitGarbage reports whether it freed any.
func (d *Device) awaitGarbage() bool {
	return len(d.garbage) > 0 && d.awaitLocked(d.garbage[len(d.garbage)-1].lastUse) == nil
}

func (d *Device) findArena(address uintptr) (int, bool) {
	return slices.BinarySearchFunc(d.arenas, address, func(b *buffer, address uintptr) int { return cmp.Compare(b.base, address) })
}

// Unback implements mem.Driver.
func (d *Device) Unback(addresses []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i, found := d.findArena(uintptr(unsafe.Pointer(&addresses[0])))
	if !found {
		return // Close has freed it
	}
	b := d.arenas[i]
	d.arenas = slices.Delete(d.arenas, i, i+1)
	if b.lastUse <= d.finished.Load() {
		d.destroy(b)
		return
	}
	b.lastUse = d.latest()
	d.garbage = append(d.garbage, b) // which tend frees, if nothing else does
}

var errStrayRange = errors.New("a fault in ebb: an operand is not in the device's memory")

// locate returns the arena that a range lies in, and its offset there. The batch that is being recorded
// may then use that arena.
func (d *Device) locate(r shader.Range) (*buffer, uint64, error) {
	i, exact := d.findArena(r.From)
	if !exact {
		i--
	}
	if i < 0 || r.To > d.arenas[i].base+uintptr(d.arenas[i].size) {
		return nil, 0, errStrayRange
	}
	b := d.arenas[i]
	b.lastUse = d.open.serial
	return b, uint64(r.From - b.base), nil
}

// stage returns up to want bytes of staging memory, and opens a batch that may use them.
func (d *Device) stage(want int) (page *buffer, offset int, bytes []byte, err error) {
	if err := d.makeRoom(0, 0, nil); err != nil {
		return nil, 0, nil, err
	}
	if len(d.pages) == 0 || d.pageUsed == pageBytes {
		if err := d.turnPage(); err != nil {
			return nil, 0, nil, err
		}
	}
	if err := d.begin(); err != nil {
		return nil, 0, nil, err
	}
	page, offset = d.pages[len(d.pages)-1], d.pageUsed
	bytes = page.mapped[offset:min(offset+want, pageBytes)]
	page.lastUse, d.pageUsed = d.open.serial, mem.RoundUp(offset+len(bytes))
	return page, offset, bytes, nil
}

func (d *Device) turnPage() error {
	if len(d.pages) == 0 || len(d.pages) < maxPages && d.pages[0].lastUse > d.finished.Load() {
		page, err := d.newHostBuffer(pageBytes)
		if err == nil {
			d.pages, d.pageUsed = append(d.pages, page), 0
			return nil
		}
		if len(d.pages) == 0 {
			return err
		}
	}
	oldest := d.pages[0]
	if err := d.awaitLocked(oldest.lastUse); err != nil {
		return err
	}
	d.pages, d.pageUsed = append(slices.Delete(d.pages, 0, 1), oldest), 0
	return nil
}

// freeIdle gives back the staging memory and the command pools of a device that has nothing to do.
func (d *Device) freeIdle() {
	for _, page := range d.pages {
		d.destroy(page)
	}
	d.pages = nil
	d.destroyBatches()
}

// Trim implements mem.Driver.
func (d *Device) Trim() {
	if d.lock() != nil {
		return
	}
	defer d.mu.Unlock()
	if d.awaitLocked(d.latest()) == nil {
		d.freeIdle()
	}
}
