package driver

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/gpu/internal/vk"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

// A pipeline is a compiled variant of a shader.
type pipeline struct {
	once   sync.Once
	handle vk.Handle
	err    error
}

// pipeline compiles a variant at its first use. That takes long, so it does not hold mu.
func (d *Device) pipeline(v *shader.Variant) (vk.Handle, error) {
	d.calls.RLock()
	defer d.calls.RUnlock()
	if err := d.lock(); err != nil {
		return 0, err
	}
	p := d.pipelines[*v]
	if p == nil {
		p = new(pipeline)
		d.pipelines[*v] = p
	}
	d.mu.Unlock()
	p.once.Do(func() {
		if p.handle, p.err = d.compile(*v); p.err == nil {
			return
		}
		kind := op.ErrDevice
		if errors.Is(p.err, vk.ErrOutOfDeviceMemory) || errors.Is(p.err, vk.ErrOutOfHostMemory) {
			kind = mem.ErrOutOfMemory
			d.mu.Lock()
			delete(d.pipelines, *v) // there may be room at its next use
			d.mu.Unlock()
		}
		p.err = fmt.Errorf("%w: %s could not compile the shader %s: %w", kind, d.name, v.Module.Name, p.err)
	})
	return p.handle, p.err
}

func (d *Device) module(m *shader.Module) (handle vk.Handle, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if handle = d.modules[m]; handle == 0 {
		// The code must be aligned, which an embedded string need not be.
		words := make([]uint32, len(m.Code)/4)
		code := unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), len(m.Code))
		info := vk.ShaderModuleCreateInfo{Header: vk.Header{Type: vk.TypeShaderModuleCreateInfo}, Size: uintptr(copy(code, m.Code)), Code: &code[0]}
		handle, err = d.create(&d.fn.CreateShaderModule, unsafe.Pointer(&info))
		d.modules[m] = handle
	}
	return handle, err
}

func (d *Device) compile(v shader.Variant) (vk.Handle, error) {
	module, err := d.module(v.Module)
	if err != nil {
		return 0, err
	}
	entries := make([]vk.SpecializationMapEntry, v.Module.Constants)
	for i := range entries {
		entries[i] = vk.SpecializationMapEntry{ID: uint32(i), Offset: uint32(4 * i), Size: 4}
	}
	info := vk.ComputePipelineCreateInfo{
		Header: vk.Header{Type: vk.TypeComputePipelineCreateInfo},
		Stage: vk.PipelineShaderStageCreateInfo{
			Header: vk.Header{Type: vk.TypePipelineShaderStageCreateInfo},
			Stage:  vk.ShaderStageCompute, Module: module, Name: vk.CString("main"),
			Specialization: &vk.SpecializationInfo{Count: uint32(len(entries)), Entries: unsafe.SliceData(entries), Size: uintptr(4 * len(entries)), Data: &v.Constants[0]},
		},
		Layout: d.layout,
	}
	if v.Module.UsesMatrices {
		info.Stage.Flags = vk.RequireFullSubgroups
		info.Stage.Next = unsafe.Pointer(&vk.RequiredSubgroupSizeCreateInfo{Header: vk.Header{Type: vk.TypeRequiredSubgroupSizeCreateInfo}, Size: uint32(d.SubgroupSize)})
	}
	var handle vk.Handle
	err = d.fn.CreateComputePipelines.Try(d.handle, 0, 1, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&handle)))
	return handle, err
}
