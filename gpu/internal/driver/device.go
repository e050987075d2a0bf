// Package driver runs shaders and copies on a Vulkan device, in the order that they were asked for.
//
// Commands are recorded into a batch, which is one submission to the device's only queue. Each command
// comes with the ranges of memory that it reads and writes, and gets a barrier before it if those
// conflict with the commands since the last one. No other code places barriers, or knows device
// addresses: its callers use the host addresses that package mem reserves.
package driver

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/gpu/internal/vk"
	"github.com/ebbml/ebb/internal/op"
)

// Counters is the type that package gpu exports under that name.
type Counters struct {
	Submissions, Waits, Dispatches, Barriers int64
	UploadedBytes, DownloadedBytes           int64
	ReservedBytes, PeakReservedBytes         int64
}

// A Device is an open adapter. It is safe for concurrent use.
type Device struct {
	*Adapter
	name     string
	capacity int64

	fn                              vk.Device
	handle, queue, timeline, layout vk.Handle

	// calls is held, before mu, by those who call Vulkan without mu, so that Close waits for them.
	calls sync.RWMutex
	err   atomic.Pointer[error]

	mu       sync.Mutex
	closed   bool
	counters Counters
	memory
	batches
	modules   map[*shader.Module]vk.Handle
	pipelines map[shader.Variant]*pipeline
	timer     *time.Timer // of tend
}

// Open takes over the adapter's instance, even if it fails. The device will use at most capacity bytes.
func (a *Adapter) Open(name string, capacity int64) (*Device, error) {
	d := &Device{Adapter: a, name: name, capacity: capacity, modules: map[*shader.Module]vk.Handle{}, pipelines: map[shader.Variant]*pipeline{}}
	priority := float32(1)
	info := vk.DeviceCreateInfo{
		Header:     vk.Header{Type: vk.TypeDeviceCreateInfo, Next: a.features.used().chain(a.extensions)},
		QueueCount: 1, Queues: &vk.DeviceQueueCreateInfo{Header: vk.Header{Type: vk.TypeDeviceQueueCreateInfo}, Family: a.family, Count: 1, Priorities: &priority},
		Extensions: vk.NewNames(a.extensions...),
	}
	if err := a.instance.vk.CreateDevice.Try(a.handle, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&d.handle))); err != nil {
		return nil, errors.Join(err, a.instance.Close())
	}
	vk.Bind(&d.fn, &a.instance.vk.GetDeviceProcAddr, d.handle)
	d.fn.GetDeviceQueue.Call(d.handle, uintptr(a.family), 0, uintptr(unsafe.Pointer(&d.queue)))
	if err := d.setUp(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Device) setUp() (err error) {
	kind := vk.SemaphoreTypeCreateInfo{Header: vk.Header{Type: vk.TypeSemaphoreTypeCreateInfo}, Kind: vk.SemaphoreTimeline}
	semaphore := vk.SemaphoreCreateInfo{Header: vk.Header{Type: vk.TypeSemaphoreCreateInfo, Next: unsafe.Pointer(&kind)}}
	if d.timeline, err = d.create(&d.fn.CreateSemaphore, unsafe.Pointer(&semaphore)); err != nil {
		return err
	}
	layout := vk.PipelineLayoutCreateInfo{
		Header:     vk.Header{Type: vk.TypePipelineLayoutCreateInfo},
		RangeCount: 1, Ranges: &vk.PushConstantRange{Stages: vk.ShaderStageCompute, Size: uint32(unsafe.Sizeof(pushConstants{}))},
	}
	if d.layout, err = d.create(&d.fn.CreatePipelineLayout, unsafe.Pointer(&layout)); err != nil {
		return err
	}
	d.paramBuffer, err = d.newLocalBuffer(maxParamBytes)
	return err
}

// create calls one of the many commands that make an object from a structure.
func (d *Device) create(f *vk.Function, info unsafe.Pointer) (vk.Handle, error) {
	var made vk.Handle
	if err := f.Try(d.handle, uintptr(info), 0, uintptr(unsafe.Pointer(&made))); err != nil {
		return 0, err
	}
	return made, nil
}

// Err says why the device has stopped working, or is nil. Once it is set, it never changes.
func (d *Device) Err() error {
	if err := d.err.Load(); err != nil {
		return *err
	}
	if err := d.instance.Err(); err != nil {
		return d.fail(err)
	}
	return nil
}

// fail ends the device's use. Commands that were lost may have been writes, so none of its memory can
// be trusted any more.
func (d *Device) fail(cause error) error {
	err := fmt.Errorf("%w: %s has stopped working: %w", op.ErrDevice, d.name, cause)
	d.err.CompareAndSwap(nil, &err)
	return *d.err.Load()
}

// lock locks a device that works.
func (d *Device) lock() error {
	d.mu.Lock()
	err := d.Err()
	if err != nil {
		d.mu.Unlock()
	}
	return err
}

// Counters returns the current figures.
func (d *Device) Counters() Counters {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.counters
}

// Close frees all that the device has, and returns the first message of the validation layer, which
// also reports objects that were left.
func (d *Device) Close() error {
	closed := fmt.Errorf("%w: %s is closed", op.ErrDevice, d.name)
	d.err.CompareAndSwap(nil, &closed)
	d.calls.Lock()
	defer d.calls.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return nil
	}
	d.closed = true
	if d.timer != nil {
		d.timer.Stop()
	}
	d.fn.DeviceWaitIdle.Call(d.handle) // a lost device fails at once, and is idle too
	d.destroyBatches()
	d.destroyMemory()
	for _, p := range d.pipelines {
		d.fn.DestroyPipeline.Call(d.handle, p.handle, 0)
	}
	for _, module := range d.modules {
		d.fn.DestroyShaderModule.Call(d.handle, module, 0)
	}
	d.fn.DestroyPipelineLayout.Call(d.handle, d.layout, 0)
	d.fn.DestroySemaphore.Call(d.handle, d.timeline, 0)
	d.fn.DestroyDevice.Call(d.handle, 0)
	return d.instance.Close()
}
