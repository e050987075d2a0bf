package driver

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/gpu/internal/vk"
)

const (
	// A batch is submitted once it is this long, which bounds the driver's memory.
	maxCommands   = 1 << 14
	maxParamBytes = 2 << 20
	// Each operation's bookkeeping grows with the checks whose findings have yet to come back.
	maxReadings = 128
	// byteWork is how many multiply-adds take as long as one byte of an operand.
	byteWork = 16
	// With busyBatches on the device, it has enough to do, and Submit lets the next one grow for a while.
	// With maxBatches, the host waits, so that a loop that never reads cannot run ahead without bound.
	busyBatches = 4
	maxBatches  = 8

	pollInterval = 2 * time.Millisecond
	idleInterval = 2 * time.Second
	// waitSlice bounds one wait in the driver, so that a waiter notices when the device is closed.
	waitSlice = 100 * time.Millisecond
)

// A batch is the commands of one submission.
type batch struct {
	serial uint64 // the value that the timeline semaphore takes when it has finished
	pool   vk.Handle
	// The first buffer copies the parameters of the dispatches, which are in the second.
	buffers  [2]vk.Handle
	commands int
	work     int // in multiply-adds
	// Push constants are too small for parameters, and shaders would read the host's memory slowly.
	params     *buffer // nil until the first dispatch
	paramBytes int
	readings   []reading
}

// A reading is a download's last step, which follows its batch.
type reading struct{ dst, staged []byte }

// batches is the state of a device's queue.
type batches struct {
	open      *batch   // being recorded, or nil
	running   []*batch // the oldest first
	spare     []*batch
	submitted uint64
	finished  atomic.Uint64
	hazards   hazards
	bound     vk.Handle // the open batch's pipeline
	isDue     bool      // Submit has put the open batch off
	tendAt    time.Time // zero if the timer is not set
}

// latest returns the serial of the last batch that has a command.
func (d *Device) latest() uint64 {
	if d.open != nil {
		return d.open.serial
	}
	return d.submitted
}

// begin opens a batch unless one is open.
func (d *Device) begin() error {
	if d.open != nil {
		return nil
	}
	if len(d.running) >= maxBatches {
		if err := d.awaitLocked(d.running[0].serial); err != nil {
			return err
		}
	}
	b, err := d.takeBatch()
	if err != nil {
		return d.fail(err)
	}
	b.serial, b.commands, b.work, b.paramBytes = d.submitted+1, 0, 0, 0
	d.open, d.hazards, d.bound = b, d.hazards[:0], 0
	for _, commands := range b.buffers {
		info := vk.CommandBufferBeginInfo{Header: vk.Header{Type: vk.TypeCommandBufferBeginInfo}, Flags: vk.OneTimeSubmit}
		if err := d.fn.BeginCommandBuffer.Try(commands, uintptr(unsafe.Pointer(&info))); err != nil {
			return d.fail(err)
		}
		// Submissions are not ordered by themselves. The second barrier waits for the parameters.
		d.barrier(commands)
	}
	d.tendSoon(idleInterval)
	return nil
}

func (d *Device) takeBatch() (b *batch, err error) {
	if last := len(d.spare) - 1; last >= 0 {
		if err := d.fn.ResetCommandPool.Try(d.handle, d.spare[last].pool, 0); err != nil {
			return nil, err
		}
		b, d.spare = d.spare[last], d.spare[:last]
		return b, nil
	}
	b = new(batch)
	pool := vk.CommandPoolCreateInfo{Header: vk.Header{Type: vk.TypeCommandPoolCreateInfo}, Flags: vk.CommandPoolTransient, Family: d.family}
	if b.pool, err = d.create(&d.fn.CreateCommandPool, unsafe.Pointer(&pool)); err != nil {
		return nil, err
	}
	info := vk.CommandBufferAllocateInfo{Header: vk.Header{Type: vk.TypeCommandBufferAllocateInfo}, Pool: b.pool, Count: uint32(len(b.buffers))}
	if err := d.fn.AllocateCommandBuffers.Try(d.handle, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&b.buffers))); err != nil {
		d.fn.DestroyCommandPool.Call(d.handle, b.pool, 0)
		return nil, err
	}
	return b, nil
}

func (d *Device) destroyBatches() {
	for _, b := range slices.Concat(d.running, d.spare, []*batch{d.open}) {
		if b != nil {
			d.fn.DestroyCommandPool.Call(d.handle, b.pool, 0)
			if b.params != nil {
				d.destroy(b.params)
			}
		}
	}
	d.open, d.running, d.spare = nil, nil, nil
}

const allStages = vk.StageComputeShader | vk.StageTransfer

var (
	betweenCommands = vk.MemoryBarrier{
		Header:    vk.Header{Type: vk.TypeMemoryBarrier},
		SrcAccess: vk.AccessShaderWrite | vk.AccessTransferWrite,
		DstAccess: vk.AccessShaderRead | vk.AccessShaderWrite | vk.AccessTransferRead | vk.AccessTransferWrite,
	}
	beforeHost = vk.MemoryBarrier{Header: vk.Header{Type: vk.TypeMemoryBarrier}, SrcAccess: vk.AccessTransferWrite, DstAccess: vk.AccessHostRead}
)

// barrier orders every later command after every earlier one.
func (d *Device) barrier(commands vk.Handle) {
	d.fn.CmdPipelineBarrier.Call(commands, allStages, allStages, 0, 1, uintptr(unsafe.Pointer(&betweenCommands)), 0, 0, 0, 0)
}

// command returns where to record the next command of the open batch, which has these operands. It is
// the only way to that buffer.
func (d *Device) command(operands ...shader.Operand) vk.Handle {
	commands := d.open.buffers[1]
	if d.open.commands++; d.hazards.add(operands...) {
		d.barrier(commands)
		d.counters.Barriers++
	}
	return commands
}

// makeRoom leaves a batch open that has room for a command with so much work and these parameters.
func (d *Device) makeRoom(work, paramBytes int, operands []shader.Operand) error {
	for _, operand := range operands {
		work += byteWork * int(operand.To-operand.From)
	}
	b := d.open
	if b != nil && (b.commands >= maxCommands || len(b.readings) >= maxReadings || b.work+work > d.WorkLimit || b.paramBytes+paramBytes > maxParamBytes) {
		if err := d.submit(); err != nil {
			return err
		}
		if err := d.poll(); err != nil {
			return err
		}
	}
	if err := d.begin(); err != nil {
		return err
	}
	d.open.work += work
	return nil
}

// Submit starts the commands that have been recorded.
func (d *Device) Submit() {
	if d.lock() != nil {
		return
	}
	defer d.mu.Unlock()
	if d.open == nil || d.poll() != nil {
		return
	}
	if len(d.running) < busyBatches {
		_ = d.submit() // Err has it
	} else {
		d.isDue = true
		d.tendSoon(pollInterval)
	}
}

func (d *Device) submit() error {
	b := d.open
	if b.paramBytes > 0 {
		d.copyBuffer(b.buffers[0], d.paramBuffer, 0, b.params, 0, b.paramBytes)
	}
	if len(b.readings) > 0 {
		d.fn.CmdPipelineBarrier.Call(b.buffers[1], vk.StageTransfer, vk.StageHost, 0, 1, uintptr(unsafe.Pointer(&beforeHost)), 0, 0, 0, 0)
	}
	for _, commands := range b.buffers {
		if err := d.fn.EndCommandBuffer.Try(commands); err != nil {
			return d.fail(err)
		}
	}
	signal := vk.TimelineSemaphoreSubmitInfo{Header: vk.Header{Type: vk.TypeTimelineSemaphoreSubmitInfo}, SignalCount: 1, SignalValue: &b.serial}
	info := vk.SubmitInfo{
		Header:      vk.Header{Type: vk.TypeSubmitInfo, Next: unsafe.Pointer(&signal)},
		BufferCount: uint32(len(b.buffers)), Buffers: &b.buffers[0], SignalCount: 1, SignalSemaphore: &d.timeline,
	}
	if err := d.fn.QueueSubmit.Try(d.queue, 1, uintptr(unsafe.Pointer(&info)), 0); err != nil {
		return d.fail(err)
	}
	d.open, d.running, d.submitted, d.isDue = nil, append(d.running, b), b.serial, false
	d.counters.Submissions++
	return d.Err()
}

// poll retires the batches that have finished.
func (d *Device) poll() error {
	if len(d.running) == 0 {
		return nil
	}
	var reached uint64
	if err := d.fn.GetSemaphoreCounterValue.Try(d.handle, d.timeline, uintptr(unsafe.Pointer(&reached))); err != nil {
		return d.fail(err)
	}
	// Some drivers release the waiters of a lost device by signalling the highest value.
	if reached > d.submitted {
		return d.fail(vk.ErrDeviceLost)
	}
	for len(d.running) > 0 && d.running[0].serial <= reached {
		b := d.running[0]
		for _, r := range b.readings {
			copy(r.dst, r.staged)
		}
		clear(b.readings)
		b.readings = b.readings[:0]
		d.running, d.spare = slices.Delete(d.running, 0, 1), append(d.spare, b)
	}
	d.finished.Store(reached)
	for len(d.garbage) > 0 && d.garbage[0].lastUse <= reached {
		d.destroy(d.garbage[0])
		d.garbage = slices.Delete(d.garbage, 0, 1)
	}
	return d.Err()
}

// prepareWait submits a batch if need be, and reports whether it is still to finish.
func (d *Device) prepareWait(serial uint64) (wait bool, err error) {
	if serial <= d.finished.Load() {
		return false, nil
	}
	if serial > d.submitted {
		err = d.submit()
	}
	d.counters.Waits++
	return err == nil, err
}

func (d *Device) block(serial uint64) error {
	info := vk.SemaphoreWaitInfo{Header: vk.Header{Type: vk.TypeSemaphoreWaitInfo}, Count: 1, Semaphore: &d.timeline, Value: &serial}
	for d.Err() == nil {
		switch err := d.fn.WaitSemaphores.Try(d.handle, uintptr(unsafe.Pointer(&info)), uintptr(waitSlice)); {
		case err == nil:
			return nil
		case !errors.Is(err, vk.Timeout):
			return d.fail(err)
		}
	}
	return d.Err()
}

// awaitLocked waits for a batch when the device is short of something, so that others have to wait too.
func (d *Device) awaitLocked(serial uint64) error {
	wait, err := d.prepareWait(serial)
	if !wait {
		return err
	}
	if err := d.block(serial); err != nil {
		return err
	}
	return d.pollAfter(serial)
}

// pollAfter is poll after a wait. On a lost device, a wait may succeed though its batch has not run.
func (d *Device) pollAfter(serial uint64) error {
	err := d.poll()
	if err == nil && serial > d.finished.Load() {
		return d.fail(vk.ErrDeviceLost)
	}
	return err
}

// Await waits for a batch, while others go on recording.
func (d *Device) Await(serial uint64) error {
	if serial <= d.finished.Load() {
		return nil
	}
	d.calls.RLock()
	defer d.calls.RUnlock()
	if err := d.lock(); err != nil {
		return err
	}
	wait, err := d.prepareWait(serial)
	if d.mu.Unlock(); !wait {
		return err
	}
	_ = d.block(serial) // lock returns it
	if err := d.lock(); err != nil {
		return err
	}
	defer d.mu.Unlock()
	return d.pollAfter(serial)
}

// IsFinished reports whether Await would return at once.
func (d *Device) IsFinished(serial uint64) bool { return serial <= d.finished.Load() || d.Err() != nil }

// Wait waits for every command that has been recorded.
func (d *Device) Wait() error {
	if err := d.lock(); err != nil {
		return err
	}
	serial := d.latest()
	d.mu.Unlock()
	return d.Await(serial)
}

// tendSoon has tend called within some time. It uses a timer, so an idle device has no goroutine.
func (d *Device) tendSoon(within time.Duration) {
	at := time.Now().Add(within)
	switch {
	case !d.tendAt.IsZero() && !at.Before(d.tendAt):
		return
	case d.timer == nil:
		serial := uint64(0)
		d.timer = time.AfterFunc(within, func() { d.tend(&serial) })
	default:
		d.timer.Reset(within)
	}
	d.tendAt = at
}

// tend does what nobody is waiting for: it starts the batch that Submit put off, frees garbage, and
// gives back what the device no longer needs once it has had no batch since the last call.
func (d *Device) tend(lastSeen *uint64) {
	if d.lock() != nil {
		return
	}
	defer d.mu.Unlock()
	if d.tendAt = (time.Time{}); d.poll() != nil {
		return
	}
	isOld := d.latest() == *lastSeen
	*lastSeen = d.latest()
	if d.open != nil && (d.isDue || isOld) && len(d.running) < busyBatches && d.submit() != nil {
		return
	}
	switch {
	case d.isDue:
		d.tendSoon(pollInterval)
	case d.open != nil || len(d.running) > 0 || !isOld:
		d.tendSoon(idleInterval)
	default:
		d.freeIdle()
	}
}
