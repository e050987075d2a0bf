package driver

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/ebbml/ebb/gpu/internal/vk"
)

// Every shader may rely on these.
const (
	leastThreads      = 256
	leastSharedMemory = 32 << 10
)

// Features are what kernels may choose their shaders by.
type Features struct {
	Float64, Float16, IntegerDotProduct bool
	// Matrices lists the cooperative products of float16 into float32.
	Matrices []MatrixShape
	// SubgroupSize holds only in shaders that use cooperative matrices. In others, the driver chooses.
	SubgroupSize int
	// IsSoftware says that the device computes on the CPU, where small tiles and few barriers are fastest.
	IsSoftware bool
	// WorkLimit is the most multiply-adds that one submission should have. Linux's driver for AMD resets
	// a card when one takes two seconds, so it is a fraction of that on the slowest devices of a kind.
	WorkLimit int
}

// A MatrixShape is that of a product of M × K by K × N.
type MatrixShape struct{ M, N, K int }

// An Adapter is a physical device.
type Adapter struct {
	Name, Driver string
	Type         uint32 // such as vk.DeviceDiscrete
	Memory       int64  // of its largest heap of local memory
	// Unusable says what the device lacks, or is nil.
	Unusable error
	Features

	instance      *Instance
	handle        vk.Handle
	family        uint32
	memory        vk.MemoryProperties
	localHeap     uint32
	maxAllocation uint64
	extensions    []string // that ebb uses
	features      *features
}

// features holds what a device has. Blank fields are filled in too, so a device is made from a copy
// of the named ones.
type features struct {
	base      vk.Features2
	v11       vk.Vulkan11Features
	v12       vk.Vulkan12Features
	dot       vk.ShaderIntegerDotProductFeatures
	subgroups vk.SubgroupSizeControlFeatures
	matrices  vk.CooperativeMatrixFeatures
}

const (
	dotExtension         = "VK_KHR_shader_integer_dot_product"
	subgroupExtension    = "VK_EXT_subgroup_size_control"
	matrixExtension      = "VK_KHR_cooperative_matrix"
	portabilityExtension = "VK_KHR_portability_subset" // which must be enabled if it is there
)

// chain links the structures that the extensions allow, and returns the first.
func (f *features) chain(extensions []string) unsafe.Pointer {
	var next unsafe.Pointer
	link := func(h *vk.Header, kind uint32, extension string) {
		if extension == "" || slices.Contains(extensions, extension) {
			*h = vk.Header{Type: kind, Next: next}
			next = unsafe.Pointer(h)
		}
	}
	link(&f.matrices.Header, vk.TypeCooperativeMatrixFeatures, matrixExtension)
	link(&f.subgroups.Header, vk.TypeSubgroupSizeControlFeatures, subgroupExtension)
	link(&f.dot.Header, vk.TypeShaderIntegerDotProductFeatures, dotExtension)
	link(&f.v12.Header, vk.TypeVulkan12Features, "")
	link(&f.v11.Header, vk.TypeVulkan11Features, "")
	link(&f.base.Header, vk.TypeFeatures2, "")
	return next
}

// used returns the features that ebb enables. Others, such as robust access, would cost time.
func (f *features) used() *features {
	return &features{
		base: vk.Features2{Int64: 1, Float64: f.base.Float64},
		v11:  vk.Vulkan11Features{Storage16: 1},
		v12: vk.Vulkan12Features{
			Storage8: 1, ScalarBlockLayout: 1, TimelineSemaphore: 1, BufferDeviceAddress: 1,
			Float16: f.v12.Float16, MemoryModel: f.v12.MemoryModel, MemoryModelDeviceScope: f.v12.MemoryModelDeviceScope,
		},
		dot: f.dot, subgroups: f.subgroups, matrices: vk.CooperativeMatrixFeatures{CooperativeMatrix: f.matrices.CooperativeMatrix},
	}
}

// Adapters lists the devices, in the loader's order.
func (in *Instance) Adapters() ([]*Adapter, error) {
	handles, err := vk.Enumerate(0, func(count *uint32, items *vk.Handle) error {
		return in.vk.EnumeratePhysicalDevices.Try(in.handle, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(items)))
	})
	// The loader fails in this way when drivers are installed and none finds its hardware.
	if errors.Is(err, vk.ErrInitializationFailed) || err == nil && len(handles) == 0 {
		return nil, ErrNoDriver
	}
	adapters := make([]*Adapter, len(handles))
	for i, handle := range handles {
		adapters[i] = &Adapter{instance: in, handle: handle, features: new(features)}
		adapters[i].Unusable = adapters[i].describe()
	}
	return adapters, err
}

func (a *Adapter) describe() error {
	fn := &a.instance.vk
	p := vk.Properties2{Header: vk.Header{Type: vk.TypeProperties2}}
	fn.GetPhysicalDeviceProperties.Call(a.handle, uintptr(unsafe.Pointer(&p.Properties)))
	a.Name, a.Type = vk.GoString(&p.Name[0]), p.Properties.Type
	a.IsSoftware = a.Type == vk.DeviceCPU
	a.describeMemory()
	if p.APIVersion < vk.Version12 {
		return errors.New("its driver is older than Vulkan 1.2")
	}
	if err := a.findExtensions(); err != nil {
		return err
	}
	subgroups := vk.SubgroupSizeControlProperties{Header: vk.Header{Type: vk.TypeSubgroupSizeControlProperties}}
	v12 := vk.Vulkan12Properties{Header: vk.Header{Type: vk.TypeVulkan12Properties}}
	if slices.Contains(a.extensions, subgroupExtension) {
		v12.Next = unsafe.Pointer(&subgroups)
	}
	v11 := vk.Vulkan11Properties{Header: vk.Header{Type: vk.TypeVulkan11Properties, Next: unsafe.Pointer(&v12)}}
	p.Next = unsafe.Pointer(&v11)
	fn.GetPhysicalDeviceProperties2.Call(a.handle, uintptr(unsafe.Pointer(&p)))
	a.Driver = vk.GoString(&v12.DriverName[0]) + " " + vk.GoString(&v12.DriverInfo[0])
	a.maxAllocation, a.SubgroupSize = v11.MaxMemoryAllocationSize, int(v11.SubgroupSize)

	f := a.features
	fn.GetPhysicalDeviceFeatures2.Call(a.handle, uintptr(f.chain(a.extensions)))
	a.Float64, a.Float16, a.IntegerDotProduct = f.base.Float64 != 0, f.v12.Float16 != 0, f.dot.DotProduct != 0
	if f.matrices.CooperativeMatrix&f.v12.MemoryModel&f.v12.Float16&f.subgroups.SizeControl&f.subgroups.FullSubgroups != 0 &&
		subgroups.RequiredSizeStages&vk.ShaderStageCompute != 0 {
		a.findMatrices()
	}

	switch {
	case a.IsSoftware || a.Type == vk.DeviceDiscrete && len(a.Matrices) > 0:
		a.WorkLimit = 1 << 37
	case a.Type == vk.DeviceDiscrete:
		a.WorkLimit = 1 << 36
	default:
		a.WorkLimit = 1 << 34
	}

	var missing []string
	for name, has := range map[string]bool{
		"a compute queue":               a.findQueueFamily(),
		"64-bit integers":               f.base.Int64 != 0,
		"8-bit and 16-bit storage":      f.v11.Storage16&f.v12.Storage8 != 0,
		"scalar block layout":           f.v12.ScalarBlockLayout != 0,
		"timeline semaphores":           f.v12.TimelineSemaphore != 0,
		"buffer device addresses":       f.v12.BufferDeviceAddress != 0,
		"exact infinities and NaNs":     v12.SignedZeroInfNanPreserveFloat32 != 0,
		"workgroups of 256 invocations": min(p.MaxComputeWorkGroupInvocations, p.MaxComputeWorkGroupWidth) >= leastThreads,
		"32 KiB of shared memory":       p.MaxComputeSharedMemorySize >= leastSharedMemory,
	} {
		if !has {
			missing = append(missing, name)
		}
	}
	if slices.Sort(missing); len(missing) > 0 {
		return fmt.Errorf("it lacks %s", strings.Join(missing, ", "))
	}
	return nil
}

func (a *Adapter) describeMemory() {
	a.instance.vk.GetPhysicalDeviceMemoryProperties.Call(a.handle, uintptr(unsafe.Pointer(&a.memory)))
	for _, kind := range a.memory.Types[:a.memory.TypeCount] {
		if size := int64(a.memory.Heaps[kind.Heap].Size); kind.Flags&vk.MemoryDeviceLocal != 0 && size > a.Memory {
			a.Memory, a.localHeap = size, kind.Heap
		}
	}
}

func (a *Adapter) findExtensions() error {
	all, err := vk.Enumerate(vk.ExtensionProperties{}, func(count *uint32, items *vk.ExtensionProperties) error {
		return a.instance.vk.EnumerateDeviceExtensionProperties.Try(a.handle, 0, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(items)))
	})
	for i := range all {
		switch name := vk.GoString(&all[i].Name[0]); name {
		case dotExtension, subgroupExtension, matrixExtension, portabilityExtension:
			a.extensions = append(a.extensions, name)
		}
	}
	return err
}

func (a *Adapter) findQueueFamily() bool {
	families, _ := vk.Enumerate(vk.QueueFamilyProperties{}, func(count *uint32, items *vk.QueueFamilyProperties) error {
		a.instance.vk.GetPhysicalDeviceQueueFamilyProperties.Call(a.handle, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(items)))
		return nil
	})
	i := slices.IndexFunc(families, func(f vk.QueueFamilyProperties) bool { return f.Flags&vk.QueueCompute != 0 })
	a.family = uint32(i)
	return i >= 0
}

func (a *Adapter) findMatrices() {
	blank := vk.CooperativeMatrixProperties{Header: vk.Header{Type: vk.TypeCooperativeMatrixProperties}}
	all, err := vk.Enumerate(blank, func(count *uint32, items *vk.CooperativeMatrixProperties) error {
		return a.instance.vk.GetPhysicalDeviceCooperativeMatrixPropertiesKHR.Try(a.handle, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(items)))
	})
	for i := 0; err == nil && i < len(all); i++ {
		m := all[i]
		if m.Scope == vk.ScopeSubgroup && m.A == vk.ComponentFloat16 && m.B == m.A && m.C == vk.ComponentFloat32 && m.Result == m.C && m.Saturating == 0 {
			a.Matrices = append(a.Matrices, MatrixShape{int(m.M), int(m.N), int(m.K)})
		}
	}
}
