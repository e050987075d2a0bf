package driver

import (
	"encoding/binary"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/gpu/internal/vk"
	"github.com/ebbml/ebb/internal/op"
)

// maxGroups is the most workgroups along one axis that every device takes.
const maxGroups = 65535

// pushConstants are those of main.glsl.
type pushConstants struct {
	params uint64
	groups uint32
}

var launches = sync.Pool{New: func() any { return new(shader.Launch) }}

// Dispatch records a run of a shader on so many workgroups. Its work is in multiply-adds, apart from one
// pass over its operands.
func (d *Device) Dispatch(program shader.Program, groups, work int) error {
	l := launches.Get().(*shader.Launch)
	defer launches.Put(l)
	if l.Encode(program); len(l.Params) > maxParamBytes {
		return op.Errorf(op.ErrShape, "the operation has too many operands for %s", d.name)
	}
	pipeline, err := d.pipeline(&l.Variant)
	if err == nil {
		err = d.lock()
	}
	if err != nil {
		return err
	}
	defer d.mu.Unlock()
	if err := d.makeRoom(work, len(l.Params), l.Operands); err != nil {
		return err
	}
	b := d.open
	if b.params == nil {
		if b.params, err = d.newHostBuffer(maxParamBytes); err != nil {
			return err
		}
	}
	push := pushConstants{d.paramBuffer.address + uint64(b.paramBytes), uint32(groups)}
	for i, operand := range l.Operands {
		arena, offset, err := d.locate(operand.Range)
		if err != nil {
			return err
		}
		binary.LittleEndian.PutUint64(l.Params[l.Slots[i]:], arena.address+offset)
	}
	l.Relocate(push.params)
	b.paramBytes += copy(b.params.mapped[b.paramBytes:], l.Params)

	commands := d.command(l.Operands...)
	if pipeline != d.bound {
		d.fn.CmdBindPipeline.Call(commands, vk.BindPointCompute, pipeline)
		d.bound = pipeline
	}
	d.fn.CmdPushConstants.Call(commands, d.layout, vk.ShaderStageCompute, 0, unsafe.Sizeof(push), uintptr(unsafe.Pointer(&push)))
	rows := (groups-1)/maxGroups + 1
	d.fn.CmdDispatch.Call(commands, uintptr((groups-1)/rows+1), uintptr(rows), 1)
	d.counters.Dispatches++
	return d.Err()
}

func (d *Device) copyBuffer(commands vk.Handle, dst *buffer, to uint64, src *buffer, from uint64, bytes int) {
	region := vk.BufferCopy{SrcOffset: from, DstOffset: to, Size: uint64(bytes)}
	d.fn.CmdCopyBuffer.Call(commands, src.handle, dst.handle, 1, uintptr(unsafe.Pointer(&region)))
}

// Upload implements mem.Driver.
func (d *Device) Upload(dst unsafe.Pointer, src []byte) error {
	_, err := d.transfer(src, uintptr(dst), true)
	return err
}

// Download implements mem.Driver.
func (d *Device) Download(dst []byte, src unsafe.Pointer) error {
	serial, err := d.DownloadLater(dst, src)
	if err != nil {
		return err
	}
	return d.Await(serial)
}

// DownloadLater returns the batch that fills dst. If Await fails, dst is not written afterwards.
func (d *Device) DownloadLater(dst []byte, src unsafe.Pointer) (serial uint64, err error) {
	return d.transfer(dst, uintptr(src), false)
}

// transfer copies through staging memory. Each part of that is used by one command until its batch
// has finished, so it has no hazards.
func (d *Device) transfer(host []byte, address uintptr, up bool) (serial uint64, err error) {
	if err := d.lock(); err != nil {
		return 0, err
	}
	defer d.mu.Unlock()
	for len(host) > 0 {
		page, at, staged, err := d.stage(len(host))
		if err != nil {
			return 0, err
		}
		operand := shader.Operand{Range: shader.Range{From: address, To: address + uintptr(len(staged))}, Writes: up}
		arena, offset, err := d.locate(operand.Range)
		if err != nil {
			return 0, err
		}
		if up {
			copy(staged, host)
			d.copyBuffer(d.command(operand), arena, offset, page, uint64(at), len(staged))
			d.counters.UploadedBytes += int64(len(staged))
		} else {
			d.open.readings = append(d.open.readings, reading{host, staged})
			d.copyBuffer(d.command(operand), page, uint64(at), arena, offset, len(staged))
			d.counters.DownloadedBytes += int64(len(staged))
		}
		serial, host, address = d.open.serial, host[len(staged):], operand.To
	}
	return serial, d.Err()
}

// Copy implements mem.Driver.
func (d *Device) Copy(dst, src unsafe.Pointer, bytes int) error {
	return d.record(func(commands vk.Handle, arenas []*buffer, offsets []uint64) {
		d.copyBuffer(commands, arenas[0], offsets[0], arenas[1], offsets[1], bytes)
	}, operandAt(dst, bytes, true), operandAt(src, bytes, false))
}

// Fill implements mem.Driver.
func (d *Device) Fill(block []byte, value byte) error {
	bytes := (len(block) + 3) &^ 3
	if bytes == 0 {
		return nil
	}
	return d.record(func(commands vk.Handle, arenas []*buffer, offsets []uint64) {
		d.fn.CmdFillBuffer.Call(commands, arenas[0].handle, uintptr(offsets[0]), uintptr(bytes), uintptr(value)*0x01010101)
	}, operandAt(unsafe.Pointer(&block[0]), bytes, true))
}

func operandAt(data unsafe.Pointer, bytes int, writes bool) shader.Operand {
	return shader.Operand{Range: shader.Range{From: uintptr(data), To: uintptr(data) + uintptr(bytes)}, Writes: writes}
}

// record has f record one command, given where its operands lie.
func (d *Device) record(f func(commands vk.Handle, arenas []*buffer, offsets []uint64), operands ...shader.Operand) (err error) {
	if err := d.lock(); err != nil {
		return err
	}
	defer d.mu.Unlock()
	err = d.makeRoom(0, 0, operands)
	arenas, offsets := make([]*buffer, len(operands)), make([]uint64, len(operands))
	for i := 0; err == nil && i < len(operands); i++ {
		arenas[i], offsets[i], err = d.locate(operands[i].Range)
	}
	if err != nil {
		return err
	}
	f(d.command(operands...), arenas, offsets)
	return d.Err()
}
