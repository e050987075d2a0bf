package driver

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/gpu/internal/vk"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/test/gputest/sdk"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const blockBytes = 4096

// open returns a device of the test's own, and a block of its memory.
func open(t *testing.T) (*Device, *mem.Block) {
	t.Helper()
	sdk.Configure(t)
	in, err := NewInstance()
	must(t, err)
	adapters, err := in.Adapters()
	must(t, err)
	d, err := adapters[slices.IndexFunc(adapters, func(a *Adapter) bool { return a.Unusable == nil })].Open("gpu:0", 1<<30)
	must(t, err)
	space := mem.NewSpace("gpu:0", 1<<30, d)
	block, err := space.Alloc(blockBytes)
	must(t, err)
	must(t, d.Wait())
	t.Cleanup(func() {
		block.Free()
		space.Close()
		if err := d.Close(); err != nil && !errors.Is(d.Err(), err) {
			t.Error(err)
		}
		if reserved := d.Counters().ReservedBytes; reserved != 0 {
			t.Errorf("%d bytes are still reserved", reserved)
		}
	})
	return d, block
}

// intercept has a command call f instead, which gets its arguments and the command itself.
func intercept(command *vk.Function, f func(args []uintptr, original *vk.Function) uintptr) {
	original := *command
	command.Address = purego.NewCallback(func(a, b, c, d, e, g, h, i, j, k uintptr) uintptr {
		return f([]uintptr{a, b, c, d, e, g, h, i, j, k}, &original)
	})
}

// A step is a command that the driver got: a barrier, or work on some bytes of the block.
type step struct {
	barrier       bool
	reads, writes [2]int
}

func (s step) conflictsWith(later step) bool {
	meet := func(a, b [2]int) bool { return max(a[0], b[0]) < min(a[1], b[1]) }
	return meet(s.writes, later.reads) || meet(s.writes, later.writes) || meet(s.reads, later.writes)
}

// watch lists the commands that reach Vulkan, in the order in which it will get them. The caller says in
// next what each of its own touches. Every dispatch also reads the parameters, which lie after the block.
func watch(t *testing.T, d *Device, next *step) (steps *[]step) {
	steps = new([]step)
	recorded, params := map[uintptr][]step{}, [2]int{blockBytes, blockBytes + 1}
	note := func(command *vk.Function, describe func(args []uintptr) []step) {
		intercept(command, func(args []uintptr, original *vk.Function) uintptr {
			recorded[args[0]] = append(recorded[args[0]], describe(args)...)
			return original.Call(args...)
		})
	}
	note(&d.fn.CmdDispatch, func([]uintptr) []step { return []step{*next, {reads: params}} })
	note(&d.fn.CmdFillBuffer, func([]uintptr) []step { return []step{*next} })
	note(&d.fn.CmdCopyBuffer, func(args []uintptr) []step {
		if args[2] == d.paramBuffer.handle {
			return []step{{writes: params}}
		}
		return []step{*next}
	})
	note(&d.fn.CmdPipelineBarrier, func(args []uintptr) []step {
		const stages = vk.StageComputeShader | vk.StageTransfer
		const writes, reads = vk.AccessShaderWrite | vk.AccessTransferWrite, vk.AccessShaderRead | vk.AccessTransferRead
		b := *(**vk.MemoryBarrier)(unsafe.Pointer(&args[5]))
		return []step{{barrier: uint32(args[1]&args[2]) == stages && b.SrcAccess == writes && b.DstAccess == writes|reads}}
	})
	intercept(&d.fn.QueueSubmit, func(args []uintptr, original *vk.Function) uintptr {
		info := *(**vk.SubmitInfo)(unsafe.Pointer(&args[2]))
		for _, commands := range unsafe.Slice(info.Buffers, info.BufferCount) {
			*steps = append(*steps, recorded[commands]...)
			delete(recorded, commands)
		}
		return original.Call(args...)
	})
	t.Helper()
	return steps
}

func bytesAt(block *mem.Block, span [2]int) *op.Array {
	a := &op.Array{Data: unsafe.Add(block.Data(), span[0]), DType: op.Uint8}
	_ = a.SetDense(span[1] - span[0])
	return a
}

func copyWithShader(d *Device, dst, src *op.Array) error {
	return d.Dispatch(&shader.Copy{
		Threads: 64, SrcType: op.Uint8, DstType: op.Uint8, Src: shader.Read(src), Dst: shader.Write(dst),
		SrcLayout: shader.LayoutOf(src), DstLayout: shader.LayoutOf(dst), Count: dst.Len(),
	}, (dst.Len()+63)/64, 0)
}

// Neither lavapipe nor the validation layer notices a missing barrier, so this looks at the commands.
func TestBarriersSeparateEveryConflict(t *testing.T) {
	d, block := open(t)
	var next step
	steps, r := watch(t, d, &next), rand.New(rand.NewPCG(1, 2))
	model, got := make([]byte, blockBytes), make([]byte, blockBytes)
	next = step{writes: [2]int{0, blockBytes}}
	must(t, d.Fill(block.Bytes(), 0))
	for i := range 3000 {
		size := 4 * (1 + r.IntN(24))
		span := func() [2]int { from := 4 * r.IntN((blockBytes-size)/4); return [2]int{from, from + size} }
		from, to := span(), span()
		src, dst := bytesAt(block, from), bytesAt(block, to)
		switch kind := r.IntN(100); {
		case kind < 50 && !src.Overlaps(dst):
			next = step{reads: from, writes: to}
			if copy(model[to[0]:to[1]], model[from[0]:]); kind < 35 {
				must(t, copyWithShader(d, dst, src))
			} else {
				must(t, d.Copy(dst.Data, src.Data, size))
			}
		case kind < 80:
			next = step{writes: to}
			if copy(model[to[0]:], slices.Repeat([]byte{byte(i)}, size)); kind < 65 {
				must(t, d.Upload(dst.Data, model[to[0]:to[1]]))
			} else {
				must(t, d.Fill(dst.Bytes(), byte(i)))
			}
		case kind < 97:
			next = step{reads: from}
			_, err := d.DownloadLater(make([]byte, size), src.Data)
			must(t, err)
		default:
			d.Submit()
		}
	}
	next = step{reads: [2]int{0, blockBytes}}
	if must(t, d.Download(got, block.Data())); !slices.Equal(got, model) {
		t.Error("the commands left other bytes than they should")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	start := 0
	for i, s := range *steps {
		if s.barrier {
			start = i
		} else if j := slices.IndexFunc((*steps)[start:i], func(earlier step) bool { return earlier.conflictsWith(s) }); j >= 0 {
			t.Fatalf("no barrier lies between command %d, %+v, and command %d, %+v", start+j, (*steps)[start+j], i, s)
		}
	}
	if len(*steps) < 3000 || d.counters.Barriers > 1000 {
		t.Errorf("%d commands had %d barriers, though most are independent", len(*steps), d.counters.Barriers)
	}
}

func TestABatchEndsAtTheLimitOfWork(t *testing.T) {
	d, block := open(t)
	whole := op.Array{Data: block.Data(), DType: op.Int32}
	must(t, whole.SetDense(blockBytes/4))
	fill := &shader.Copy{Threads: 256, SrcType: op.Int32, DstType: op.Int32, Dst: shader.Write(&whole), DstLayout: shader.LayoutOf(&whole), Count: whole.Len()}
	const pass = byteWork * blockBytes
	d.WorkLimit = 4 * pass
	for work, want := range map[int]int64{0: 3, pass: 6, 100 * pass: 12} {
		before := d.Counters().Submissions
		for range 12 {
			must(t, d.Dispatch(fill, 1, work))
		}
		must(t, d.Wait())
		if got := d.Counters().Submissions - before; got != want {
			t.Errorf("12 dispatches of %d took %d submissions, want %d", work, got, want)
		}
	}
}

func TestHazards(t *testing.T) {
	read := func(from, to uintptr) shader.Operand { return shader.Operand{Range: shader.Range{From: from, To: to}} }
	write := func(from, to uintptr) shader.Operand {
		return shader.Operand{Range: shader.Range{From: from, To: to}, Writes: true}
	}
	var h hazards
	for i, c := range []struct {
		operands []shader.Operand
		barrier  bool
	}{
		{[]shader.Operand{read(0, 8), write(0, 8)}, false},    // in place
		{[]shader.Operand{read(8, 16), write(16, 24)}, false}, // beside it
		{[]shader.Operand{read(8, 16), write(24, 32)}, false}, // a second reader
		{[]shader.Operand{read(7, 8)}, true},                  // read after write
		{[]shader.Operand{write(16, 24)}, false},              // that barrier covers this too
		{[]shader.Operand{write(0, 8)}, true},                 // write after read
		{[]shader.Operand{write(7, 9)}, true},                 // write after write
	} {
		if got := h.add(c.operands...); got != c.barrier {
			t.Errorf("command %d: got a barrier: %v", i, got)
		}
	}
}

func TestALostDeviceGivesErrors(t *testing.T) {
	for name, choose := range map[string]func(*vk.Device) *vk.Function{
		"submitting": func(fn *vk.Device) *vk.Function { return &fn.QueueSubmit },
		"waiting":    func(fn *vk.Device) *vk.Function { return &fn.WaitSemaphores },
		"polling":    func(fn *vk.Device) *vk.Function { return &fn.GetSemaphoreCounterValue },
	} {
		t.Run(name, func(t *testing.T) {
			d, block := open(t)
			calls, lost := 0, vk.ErrDeviceLost
			var counting sync.Mutex
			intercept(choose(&d.fn), func(args []uintptr, original *vk.Function) uintptr {
				counting.Lock()
				calls++
				works := calls < 10
				if counting.Unlock(); works {
					return original.Call(args...)
				}
				return uintptr(lost)
			})
			var users sync.WaitGroup
			for i := range 4 {
				users.Go(func() {
					src, dst := bytesAt(block, [2]int{128 * i, 128*i + 64}), bytesAt(block, [2]int{128*i + 64, 128*i + 128})
					var err error
					for err == nil {
						err = errors.Join(copyWithShader(d, dst, src), d.Download(make([]byte, 64), dst.Data))
					}
					if !errors.Is(err, op.ErrDevice) || !errors.Is(err, vk.ErrDeviceLost) {
						t.Errorf("got %v", err)
					}
				})
			}
			users.Wait()
			d.Submit()
			d.Trim()
			for _, err := range []error{d.Wait(), d.Upload(block.Data(), []byte{1}), d.Fill(block.Bytes(), 0), d.Back(make([]byte, 64))} {
				if !errors.Is(err, vk.ErrDeviceLost) {
					t.Errorf("afterwards, got %v", err)
				}
			}
		})
	}
}

// The specification lets a wait on a lost device succeed.
func TestAWaitThatEndsEarlyMeansALostDevice(t *testing.T) {
	for name, wait := range map[string]func(*Device, *mem.Block) error{
		"a download": func(d *Device, block *mem.Block) error { return d.Download(make([]byte, 4), block.Data()) },
		"a trim":     func(d *Device, _ *mem.Block) error { d.Trim(); return d.Err() },
	} {
		d, block := open(t)
		reached := d.finished.Load()
		intercept(&d.fn.GetSemaphoreCounterValue, func(args []uintptr, _ *vk.Function) uintptr {
			**(**uint64)(unsafe.Pointer(&args[2])) = reached
			return 0
		})
		must(t, d.Fill(block.Bytes(), 1))
		if err := wait(d, block); !errors.Is(err, vk.ErrDeviceLost) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestADeviceThatIsLostDuringAnAllocationIsNotFull(t *testing.T) {
	d, _ := open(t)
	defer mem.InjectFault(func() error { return d.fail(vk.ErrDeviceLost) })()
	if _, err := mem.NewSpace("gpu:0", 1<<30, d).Alloc(64); !errors.Is(err, op.ErrDevice) {
		t.Errorf("got %v", err)
	}
}

func TestBatchesAreBounded(t *testing.T) {
	d, block := open(t)
	submissions := func(f func()) int64 {
		must(t, d.Wait())
		before := d.Counters().Submissions
		f()
		return d.Counters().Submissions - before
	}
	if n := submissions(func() {
		for range 3*maxReadings + 1 {
			_, err := d.DownloadLater(make([]byte, 4), block.Data())
			must(t, err)
		}
	}); n < 3 {
		t.Errorf("the downloads took %d submissions", n)
	}

	const bytes = 64 << 20
	space := mem.NewSpace("gpu:0", 1<<30, d)
	defer space.Close()
	large, err := space.Alloc(bytes)
	must(t, err)
	defer large.Free()
	// Each of these names the whole block, and copies two bytes of it.
	ends := bytesAt(large, [2]int{0, 2})
	ends.Strides[0] = bytes - 1
	if n := submissions(func() {
		for range 3*d.WorkLimit/(byteWork*bytes) + 1 {
			must(t, copyWithShader(d, bytesAt(block, [2]int{0, 2}), ends))
		}
	}); n < 3 {
		t.Errorf("the dispatches took %d submissions", n)
	}
}

// Finishing a batch does not by itself let the host see what it wrote.
func TestADownloadIsMadeVisibleToTheHost(t *testing.T) {
	d, block := open(t)
	var visible bool
	intercept(&d.fn.CmdCopyBuffer, func(args []uintptr, original *vk.Function) uintptr {
		visible = false
		return original.Call(args...)
	})
	intercept(&d.fn.CmdPipelineBarrier, func(args []uintptr, original *vk.Function) uintptr {
		b := *(**vk.MemoryBarrier)(unsafe.Pointer(&args[5]))
		visible = uint32(args[1]) == vk.StageTransfer && uint32(args[2]) == vk.StageHost && b.SrcAccess == vk.AccessTransferWrite && b.DstAccess == vk.AccessHostRead
		return original.Call(args...)
	})
	if must(t, d.Download(make([]byte, 4), block.Data())); !visible {
		t.Error("no barrier for the host follows the copy")
	}
}

func TestADriverThatIsOutOfMemoryLeavesTheDeviceWorking(t *testing.T) {
	d, block := open(t)
	d.Trim()
	full, refusal := true, vk.ErrOutOfDeviceMemory
	refuse := func(args []uintptr, original *vk.Function) uintptr {
		if full {
			return uintptr(refusal)
		}
		return original.Call(args...)
	}
	intercept(&d.fn.AllocateMemory, refuse)
	src, dst := bytesAt(block, [2]int{0, 1}), bytesAt(block, [2]int{1, 2})
	if err := d.Back(make([]byte, 64)); !errors.Is(err, refusal) {
		t.Errorf("an arena: got %v", err)
	}
	for what, err := range map[string]error{"an upload": d.Upload(src.Data, []byte{1}), "a dispatch": copyWithShader(d, dst, src)} {
		if !errors.Is(err, mem.ErrOutOfMemory) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	intercept(&d.fn.CreateComputePipelines, refuse)
	other := &shader.Copy{Threads: 32, SrcType: op.Uint8, DstType: op.Uint8}
	if err := d.Dispatch(other, 1, 0); !errors.Is(err, mem.ErrOutOfMemory) {
		t.Errorf("a new shader: got %v", err)
	}
	full = false
	other.Src, other.Dst = shader.Read(src), shader.Write(dst)
	must(t, d.Dispatch(other, 1, 0))
	got := []byte{0}
	must(t, errors.Join(d.Upload(src.Data, []byte{7}), copyWithShader(d, dst, src), d.Download(got, dst.Data)))
	if got[0] != 7 {
		t.Errorf("got %d", got[0])
	}
}

func TestAValidationMessageStopsTheDevice(t *testing.T) {
	d, block := open(t)
	if d.instance.messenger == 0 {
		t.Skip("the validation layer is off")
	}
	// The offset of a fill must be a multiple of 4.
	if err := d.Fill(block.Bytes()[1:5], 0); !errors.Is(err, op.ErrDevice) || !errors.Is(err, d.instance.Err()) {
		t.Errorf("got %v", err)
	}
}
