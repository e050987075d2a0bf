package torch

import (
	"fmt"
	"runtime"

	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/op"
)

var library = &native.Library{
	Name:     "torch",
	Variable: "EBB_TORCH",
	Files:    []string{"libtorch_cpu.so", "libtorch_cpu.dylib"},
	Package:  "torch/lib",
	Install:  "pip install torch",
	Bind:     bind,
}

// schemaVersion tells the dispatcher that our arguments follow the schemas of 2.10, so
// that a later library adapts them.
const schemaVersion = 2<<56 | 10<<48

// api holds the library's functions and codes once it is loaded.
var api struct {
	symbols *native.Symbols

	dispatch, newList, pushBack, newString uintptr
	fromBlob, empty, share, free, copy     uintptr
	data, dtype, rank, sizes, isContiguous uintptr
	storageSize, getThreads                uintptr

	// These may be 0.
	lastError, newBox         uintptr // from 2.13
	operatorNew               uintptr
	setThreads, setMKLThreads uintptr

	dtypes  [op.NumDTypes]int32
	cpu     int32
	threads int // that the library would use
}

func bind(s *native.Symbols) (version string, err error) {
	api.symbols = s
	api.dispatch = s.Need("torch_call_dispatcher")
	api.newList = s.Need("torch_new_list_reserve_size")
	api.pushBack = s.Need("torch_list_push_back")
	api.newString = s.Need("torch_new_string_handle")
	api.getThreads = s.Need("torch_get_num_threads")
	api.fromBlob = s.Need("aoti_torch_create_tensor_from_blob")
	api.empty = s.Need("aoti_torch_empty_strided")
	api.share = s.Need("aoti_torch_new_tensor_handle")
	api.free = s.Need("aoti_torch_delete_tensor_object")
	api.copy = s.Need("aoti_torch_copy_")
	api.data = s.Need("aoti_torch_get_data_ptr")
	api.dtype = s.Need("aoti_torch_get_dtype")
	api.rank = s.Need("aoti_torch_get_dim")
	api.sizes = s.Need("aoti_torch_get_sizes")
	api.storageSize = s.Need("aoti_torch_get_storage_size")
	api.isContiguous = s.Need("aoti_torch_is_contiguous")
	api.lastError = s.Optional("torch_exception_get_what_without_backtrace")
	if api.newBox = s.Optional("torch_new_stable_ivalue"); api.newBox == 0 {
		api.operatorNew = s.Need("_Znwm") // which the headers of those versions use
	}
	// libtorch has no stable setter, so ask the runtimes that it is linked with.
	api.setThreads = s.Optional("omp_set_num_threads")
	api.setMKLThreads = s.Optional("MKL_Set_Num_Threads_Local")

	constant := func(name string) (value uintptr) {
		if getter := s.Need(name); getter != 0 {
			value = raw(getter)
		}
		return value
	}
	for dtype := op.Float32; dtype < op.NumDTypes; dtype++ {
		api.dtypes[dtype] = int32(constant("aoti_torch_dtype_" + dtype.String()))
	}
	api.cpu = int32(constant("aoti_torch_device_type_cpu"))
	abi := uint64(constant("aoti_torch_abi_version"))
	if err := s.Err(); err != nil {
		return "", err
	}
	c := callers.Get().(*caller)
	defer callers.Put(c)
	c.invoke(api.getThreads, c.result())
	api.threads = min(max(int(uint32(c.returned)), 1), runtime.GOMAXPROCS(0))
	return fmt.Sprintf("%d.%d.%d", abi>>56, abi>>48&0xff, abi>>40&0xff), c.end()
}
