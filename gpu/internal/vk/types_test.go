package vk

import (
	"testing"
	"unsafe"
)

// A driver fills these in whole, so one that is too short would have it write past the end. The
// figures are those of vulkan_core.h on 64-bit systems. The validation layer checks the others.
func TestStructuresThatDriversFill(t *testing.T) {
	for name, c := range map[string][2]uintptr{
		"Properties":                  {unsafe.Sizeof(Properties{}), 824},
		"maxComputeSharedMemorySize":  {unsafe.Offsetof(Properties{}.MaxComputeSharedMemorySize), 296 + 216},
		"maxComputeWorkGroupSize":     {unsafe.Offsetof(Properties{}.MaxComputeWorkGroupWidth), 296 + 236},
		"Vulkan11Properties":          {unsafe.Sizeof(Vulkan11Properties{}), 112},
		"subgroupSize":                {unsafe.Offsetof(Vulkan11Properties{}.SubgroupSize), 64},
		"Vulkan12Properties":          {unsafe.Sizeof(Vulkan12Properties{}), 736},
		"signedZeroInfNanPreserve":    {unsafe.Offsetof(Vulkan12Properties{}.SignedZeroInfNanPreserveFloat32), 548},
		"MemoryProperties":            {unsafe.Sizeof(MemoryProperties{}), 520},
		"Features2":                   {unsafe.Sizeof(Features2{}), 16 + 4*56},
		"Vulkan11Features":            {unsafe.Sizeof(Vulkan11Features{}), 16 + 4*12},
		"Vulkan12Features":            {unsafe.Sizeof(Vulkan12Features{}), 16 + 4*48},
		"bufferDeviceAddress":         {unsafe.Offsetof(Vulkan12Features{}.BufferDeviceAddress), 16 + 4*38},
		"CooperativeMatrixProperties": {unsafe.Sizeof(CooperativeMatrixProperties{}), 56},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: got %d bytes, want %d", name, c[0], c[1])
		}
	}
}
