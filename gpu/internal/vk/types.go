package vk

import "unsafe"

// A Header starts each structure that can be chained.
type Header struct {
	Type uint32
	Next unsafe.Pointer
}

// The values of Header.Type.
const (
	TypeApplicationInfo                 = 0
	TypeInstanceCreateInfo              = 1
	TypeDeviceQueueCreateInfo           = 2
	TypeDeviceCreateInfo                = 3
	TypeSubmitInfo                      = 4
	TypeMemoryAllocateInfo              = 5
	TypeSemaphoreCreateInfo             = 9
	TypeBufferCreateInfo                = 12
	TypeShaderModuleCreateInfo          = 16
	TypePipelineShaderStageCreateInfo   = 18
	TypeComputePipelineCreateInfo       = 29
	TypePipelineLayoutCreateInfo        = 30
	TypeCommandPoolCreateInfo           = 39
	TypeCommandBufferAllocateInfo       = 40
	TypeCommandBufferBeginInfo          = 42
	TypeMemoryBarrier                   = 46
	TypeVulkan11Features                = 49
	TypeVulkan11Properties              = 50
	TypeVulkan12Features                = 51
	TypeVulkan12Properties              = 52
	TypeFeatures2                       = 1000059000
	TypeProperties2                     = 1000059001
	TypeMemoryAllocateFlagsInfo         = 1000060000
	TypeDebugUtilsMessengerCreateInfo   = 1000128004
	TypeSemaphoreTypeCreateInfo         = 1000207002
	TypeTimelineSemaphoreSubmitInfo     = 1000207003
	TypeSemaphoreWaitInfo               = 1000207004
	TypeSubgroupSizeControlProperties   = 1000225000
	TypeRequiredSubgroupSizeCreateInfo  = 1000225001
	TypeSubgroupSizeControlFeatures     = 1000225002
	TypeBufferDeviceAddressInfo         = 1000244001
	TypeShaderIntegerDotProductFeatures = 1000280000
	TypeCooperativeMatrixFeatures       = 1000506000
	TypeCooperativeMatrixProperties     = 1000506001
)

// Flags and other enumerations.
const (
	Version12 = 1<<22 | 2<<12

	InstanceEnumeratePortability = 0x1

	DeviceIntegrated = 1
	DeviceDiscrete   = 2
	DeviceVirtual    = 3
	DeviceCPU        = 4

	QueueCompute = 0x2

	MemoryDeviceLocal           = 0x1
	MemoryHostVisible           = 0x2
	MemoryHostCoherent          = 0x4
	MemoryHostCached            = 0x8
	MemoryAllocateDeviceAddress = 0x2

	BufferTransferSrc   = 0x1
	BufferTransferDst   = 0x2
	BufferStorage       = 0x20
	BufferDeviceAddress = 0x20000

	StageComputeShader  = 0x800
	StageTransfer       = 0x1000
	StageHost           = 0x4000
	AccessShaderRead    = 0x20
	AccessShaderWrite   = 0x40
	AccessTransferRead  = 0x800
	AccessTransferWrite = 0x1000
	AccessHostRead      = 0x2000

	ShaderStageCompute   = 0x20
	RequireFullSubgroups = 0x2
	BindPointCompute     = 1

	SemaphoreTimeline    = 1
	CommandPoolTransient = 0x1
	OneTimeSubmit        = 0x1

	SeverityWarning   = 0x100
	SeverityError     = 0x1000
	MessageValidation = 0x2

	ComponentFloat16 = 0
	ComponentFloat32 = 1
	ScopeSubgroup    = 3
)

// ApplicationInfo is VkApplicationInfo.
type ApplicationInfo struct {
	Header
	_          *byte
	_          uint32
	EngineName *byte
	_          uint32
	APIVersion uint32
}

// InstanceCreateInfo is VkInstanceCreateInfo.
type InstanceCreateInfo struct {
	Header
	Flags              uint32
	Application        *ApplicationInfo
	Layers, Extensions Names
}

// Names is a count and an array of strings.
type Names struct {
	Count uint32
	Items **byte
}

// DebugUtilsMessengerCreateInfo is VkDebugUtilsMessengerCreateInfoEXT.
type DebugUtilsMessengerCreateInfo struct {
	Header
	_                  uint32
	Severities, Types  uint32
	Callback, UserData uintptr
}

// DebugUtilsMessengerCallbackData is VkDebugUtilsMessengerCallbackDataEXT.
type DebugUtilsMessengerCallbackData struct {
	Header
	_       uint32
	Name    *byte
	_       int32
	Message *byte
}

// DeviceQueueCreateInfo is VkDeviceQueueCreateInfo.
type DeviceQueueCreateInfo struct {
	Header
	_             uint32
	Family, Count uint32
	Priorities    *float32
}

// DeviceCreateInfo is VkDeviceCreateInfo.
type DeviceCreateInfo struct {
	Header
	_             uint32
	QueueCount    uint32
	Queues        *DeviceQueueCreateInfo
	_, Extensions Names
	_             uintptr
}

// NewNames returns C's form of some strings.
func NewNames(names ...string) Names {
	items := make([]*byte, len(names))
	for i, name := range names {
		items[i] = CString(name)
	}
	return Names{uint32(len(names)), unsafe.SliceData(items)}
}

// Properties2 is VkPhysicalDeviceProperties2.
type Properties2 struct {
	Header
	Properties
}

// Properties is VkPhysicalDeviceProperties.
type Properties struct {
	APIVersion                     uint32
	_                              [3]uint32
	Type                           uint32
	Name                           [256]byte
	_                              [20 + 216]byte
	MaxComputeSharedMemorySize     uint32
	_                              [3]uint32
	MaxComputeWorkGroupInvocations uint32
	MaxComputeWorkGroupWidth       uint32
	_                              [36]uint64
}

// Vulkan11Properties is VkPhysicalDeviceVulkan11Properties.
type Vulkan11Properties struct {
	Header
	_                                                [48]byte
	SubgroupSize, SubgroupStages, SubgroupOperations uint32
	_                                                [7]uint32
	MaxMemoryAllocationSize                          uint64
}

// Vulkan12Properties is VkPhysicalDeviceVulkan12Properties.
type Vulkan12Properties struct {
	Header
	_                               uint32
	DriverName, DriverInfo          [256]byte
	_                               [4]uint32
	SignedZeroInfNanPreserveFloat32 uint32
	_                               [23]uint64
}

// SubgroupSizeControlProperties is VkPhysicalDeviceSubgroupSizeControlProperties.
type SubgroupSizeControlProperties struct {
	Header
	_, _, MaxWorkgroupSubgroups, RequiredSizeStages uint32
}

// CooperativeMatrixProperties is VkCooperativeMatrixPropertiesKHR.
type CooperativeMatrixProperties struct {
	Header
	M, N, K, A, B, C, Result, Saturating, Scope uint32
}

// ExtensionProperties is VkExtensionProperties.
type ExtensionProperties struct {
	Name [256]byte
	_    uint32
}

// QueueFamilyProperties is VkQueueFamilyProperties.
type QueueFamilyProperties struct {
	Flags uint32
	_     [5]uint32
}

// MemoryProperties is VkPhysicalDeviceMemoryProperties.
type MemoryProperties struct {
	TypeCount uint32
	Types     [32]struct{ Flags, Heap uint32 }
	_         uint32
	Heaps     [16]struct{ Size, _ uint64 }
}

// Features2 is VkPhysicalDeviceFeatures2.
type Features2 struct {
	Header
	_              [39]uint32
	Float64, Int64 uint32
	_              [14]uint32
}

// Vulkan11Features is VkPhysicalDeviceVulkan11Features.
type Vulkan11Features struct {
	Header
	Storage16 uint32
	_         [11]uint32
}

// Vulkan12Features is VkPhysicalDeviceVulkan12Features.
type Vulkan12Features struct {
	Header
	_                                      [2]uint32
	Storage8                               uint32
	_                                      [4]uint32
	Float16                                uint32
	_                                      [23]uint32
	ScalarBlockLayout                      uint32
	_                                      [5]uint32
	TimelineSemaphore, BufferDeviceAddress uint32
	_                                      [2]uint32
	MemoryModel, MemoryModelDeviceScope    uint32
	_                                      [4]uint32
}

// SubgroupSizeControlFeatures is VkPhysicalDeviceSubgroupSizeControlFeatures.
type SubgroupSizeControlFeatures struct {
	Header
	SizeControl, FullSubgroups uint32
}

// CooperativeMatrixFeatures is VkPhysicalDeviceCooperativeMatrixFeaturesKHR.
type CooperativeMatrixFeatures struct {
	Header
	CooperativeMatrix, _ uint32
}

// ShaderIntegerDotProductFeatures is VkPhysicalDeviceShaderIntegerDotProductFeatures.
type ShaderIntegerDotProductFeatures struct {
	Header
	DotProduct uint32
}

// BufferCreateInfo is VkBufferCreateInfo.
type BufferCreateInfo struct {
	Header
	_     uint32
	Size  uint64
	Usage uint32
	_, _  uint32
	_     uintptr
}

// MemoryRequirements is VkMemoryRequirements.
type MemoryRequirements struct {
	Size, _  uint64
	TypeBits uint32
}

// MemoryAllocateInfo is VkMemoryAllocateInfo.
type MemoryAllocateInfo struct {
	Header
	Size      uint64
	TypeIndex uint32
}

// MemoryAllocateFlagsInfo is VkMemoryAllocateFlagsInfo.
type MemoryAllocateFlagsInfo struct {
	Header
	Flags, _ uint32
}

// BufferDeviceAddressInfo is VkBufferDeviceAddressInfo.
type BufferDeviceAddressInfo struct {
	Header
	Buffer Handle
}

// BufferCopy is VkBufferCopy.
type BufferCopy struct{ SrcOffset, DstOffset, Size uint64 }

// ShaderModuleCreateInfo is VkShaderModuleCreateInfo.
type ShaderModuleCreateInfo struct {
	Header
	_    uint32
	Size uintptr
	Code *byte
}

// PushConstantRange is VkPushConstantRange.
type PushConstantRange struct{ Stages, Offset, Size uint32 }

// PipelineLayoutCreateInfo is VkPipelineLayoutCreateInfo.
type PipelineLayoutCreateInfo struct {
	Header
	_, _       uint32
	_          uintptr
	RangeCount uint32
	Ranges     *PushConstantRange
}

// SpecializationMapEntry is VkSpecializationMapEntry.
type SpecializationMapEntry struct {
	ID, Offset uint32
	Size       uintptr
}

// SpecializationInfo is VkSpecializationInfo.
type SpecializationInfo struct {
	Count   uint32
	Entries *SpecializationMapEntry
	Size    uintptr
	Data    *uint32
}

// RequiredSubgroupSizeCreateInfo is VkPipelineShaderStageRequiredSubgroupSizeCreateInfo.
type RequiredSubgroupSizeCreateInfo struct {
	Header
	Size uint32
}

// PipelineShaderStageCreateInfo is VkPipelineShaderStageCreateInfo.
type PipelineShaderStageCreateInfo struct {
	Header
	Flags, Stage   uint32
	Module         Handle
	Name           *byte
	Specialization *SpecializationInfo
}

// ComputePipelineCreateInfo is VkComputePipelineCreateInfo.
type ComputePipelineCreateInfo struct {
	Header
	_      uint32
	Stage  PipelineShaderStageCreateInfo
	Layout Handle
	_      Handle
	_      int32
}

// CommandPoolCreateInfo is VkCommandPoolCreateInfo.
type CommandPoolCreateInfo struct {
	Header
	Flags, Family uint32
}

// CommandBufferAllocateInfo is VkCommandBufferAllocateInfo.
type CommandBufferAllocateInfo struct {
	Header
	Pool     Handle
	_, Count uint32
}

// CommandBufferBeginInfo is VkCommandBufferBeginInfo.
type CommandBufferBeginInfo struct {
	Header
	Flags uint32
	_     uintptr
}

// MemoryBarrier is VkMemoryBarrier.
type MemoryBarrier struct {
	Header
	SrcAccess, DstAccess uint32
}

// SemaphoreCreateInfo is VkSemaphoreCreateInfo.
type SemaphoreCreateInfo struct {
	Header
	_ uint32
}

// SemaphoreTypeCreateInfo is VkSemaphoreTypeCreateInfo.
type SemaphoreTypeCreateInfo struct {
	Header
	Kind uint32
	_    uint64
}

// SemaphoreWaitInfo is VkSemaphoreWaitInfo.
type SemaphoreWaitInfo struct {
	Header
	_, Count  uint32
	Semaphore *Handle
	Value     *uint64
}

// TimelineSemaphoreSubmitInfo is VkTimelineSemaphoreSubmitInfo.
type TimelineSemaphoreSubmitInfo struct {
	Header
	_           uint32
	_           uintptr
	SignalCount uint32
	SignalValue *uint64
}

// SubmitInfo is VkSubmitInfo.
type SubmitInfo struct {
	Header
	_               uint32
	_, _            uintptr
	BufferCount     uint32
	Buffers         *Handle
	SignalCount     uint32
	SignalSemaphore *Handle
}
