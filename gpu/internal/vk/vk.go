// Package vk declares the part of Vulkan 1.2 that computing needs, and calls it with no cgo.
//
// The names are those of vulkan_core.h without their prefix. A field that ebb leaves at zero, or does
// not read, is blank.
package vk

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/ebitengine/purego"
)

// A Handle is any Vulkan object.
type Handle = uintptr

// A Result is an error unless it is Success.
type Result int32

// The results that ebb tells apart.
const (
	Success                 Result = 0
	Timeout                 Result = 2
	Incomplete              Result = 5
	ErrOutOfHostMemory      Result = -1
	ErrOutOfDeviceMemory    Result = -2
	ErrInitializationFailed Result = -3
	ErrDeviceLost           Result = -4
	ErrLayerNotPresent      Result = -6
	ErrIncompatibleDriver   Result = -9
)

var meanings = map[Result]string{
	Timeout:                 "it timed out",
	ErrOutOfHostMemory:      "the host is out of memory",
	ErrOutOfDeviceMemory:    "the device is out of memory",
	ErrInitializationFailed: "initialisation failed",
	ErrDeviceLost:           "the device was lost",
	ErrLayerNotPresent:      "a layer is not installed",
	ErrIncompatibleDriver:   "there is no driver",
}

func (r Result) Error() string {
	if meaning, ok := meanings[r]; ok {
		return fmt.Sprintf("%s (VkResult %d)", meaning, int32(r))
	}
	return fmt.Sprintf("VkResult %d", int32(r))
}

// A Function is one of Vulkan's commands.
type Function struct {
	Name    string
	Address uintptr
}

// Call calls f. A pointer that is converted in the call stays valid until it returns.
//
//go:uintptrescapes
func (f *Function) Call(args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(f.Address, args...)
	return result
}

// Try is Call for a command that returns a Result.
//
//go:uintptrescapes
func (f *Function) Try(args ...uintptr) error {
	value, _, _ := purego.SyscallN(f.Address, args...)
	if result := Result(value); result != Success && result != Incomplete {
		return fmt.Errorf("%s: %w", f.Name, result)
	}
	return nil
}

// Bind looks up each Function in a table with vkGetInstanceProcAddr or vkGetDeviceProcAddr. Those of
// extensions that are not enabled get no address.
func Bind(table any, lookUp *Function, owner Handle) {
	for field, value := range reflect.ValueOf(table).Elem().Fields() {
		name := "vk" + field.Name
		value.Set(reflect.ValueOf(Function{name, lookUp.Call(owner, uintptr(unsafe.Pointer(CString(name))))}))
	}
}

// CString returns a copy of s that ends in a zero byte.
func CString(s string) *byte { return &append([]byte(s), 0)[0] }

// GoString returns a copy of the text before the first zero byte.
func GoString(p *byte) string {
	n := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(p, n))
}

// Enumerate makes the two calls that fetch a list: for its length, and for its items, which start as
// copies of blank.
func Enumerate[T any](blank T, call func(count *uint32, items *T) error) ([]T, error) {
	count := new(uint32)
	if err := call(count, nil); err != nil || *count == 0 {
		return nil, err
	}
	items := make([]T, *count)
	for i := range items {
		items[i] = blank
	}
	err := call(count, &items[0])
	return items[:*count], err
}

// Global holds the commands that need no instance.
type Global struct{ CreateInstance Function }

// Instance holds the commands of an instance.
type Instance struct {
	DestroyInstance, EnumeratePhysicalDevices, EnumerateDeviceExtensionProperties Function
	GetPhysicalDeviceProperties, GetPhysicalDeviceProperties2                     Function
	GetPhysicalDeviceFeatures2, GetPhysicalDeviceMemoryProperties                 Function
	GetPhysicalDeviceQueueFamilyProperties                                        Function
	GetPhysicalDeviceCooperativeMatrixPropertiesKHR                               Function
	CreateDebugUtilsMessengerEXT, DestroyDebugUtilsMessengerEXT                   Function
	CreateDevice, GetDeviceProcAddr                                               Function
}

// Device holds the commands of a device.
type Device struct {
	DestroyDevice, DeviceWaitIdle, GetDeviceQueue, QueueSubmit                   Function
	CreateBuffer, DestroyBuffer, GetBufferMemoryRequirements, BindBufferMemory   Function
	AllocateMemory, FreeMemory, MapMemory, GetBufferDeviceAddress                Function
	CreateSemaphore, DestroySemaphore, WaitSemaphores, GetSemaphoreCounterValue  Function
	CreateShaderModule, DestroyShaderModule                                      Function
	CreatePipelineLayout, DestroyPipelineLayout                                  Function
	CreateComputePipelines, DestroyPipeline                                      Function
	CreateCommandPool, DestroyCommandPool, ResetCommandPool                      Function
	AllocateCommandBuffers, BeginCommandBuffer, EndCommandBuffer                 Function
	CmdBindPipeline, CmdPushConstants, CmdDispatch, CmdCopyBuffer, CmdFillBuffer Function
	CmdPipelineBarrier                                                           Function
}
