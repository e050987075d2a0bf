package dlpack

import (
	"bytes"
	"slices"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/ebbtest"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/engine/torch"
	"github.com/ebbml/ebb/internal/test/enginetest"
)

// libtorch is the other side. Its DLPack functions are C++, which a test can call with
// valid tensors: a Tensor is one pointer, a handle points to one, and an empty
// std::function is zeros.
type libtorch struct {
	*native.Symbols
	t *testing.T
}

func openTorch(t *testing.T) libtorch {
	info, err := torch.Find()
	enginetest.Need(t, err)
	symbols, err := native.Open(info.Path)
	must(t, err)
	return libtorch{symbols, t}
}

//go:uintptrescapes
func (l libtorch) call(name string, args ...uintptr) uintptr {
	function := l.Need(name)
	must(l.t, l.Err())
	result, _, _ := purego.SyscallN(function, args...)
	return result
}

// consume returns a handle on the tensor that libtorch makes of managed.
func (l libtorch) consume(function string, managed uintptr) (handle uintptr) {
	var noDeleter [4]uintptr
	l.call("aoti_torch_new_uninitialized_tensor", uintptr(unsafe.Pointer(&handle)))
	l.call(function, handle, managed, uintptr(unsafe.Pointer(&noDeleter)))
	return handle
}

var forms = []struct {
	name, from, to string
	export         func(ebb.Tensor) (uintptr, error)
	imports        func(ebb.Scope, uintptr) ebb.Tensor
}{
	{"versioned", "_ZN2at19fromDLPackVersionedEP24DLManagedTensorVersionedSt8functionIFvPvEE", "_ZN2at17toDLPackVersionedERKNS_6TensorE", Export, Import},
	{"legacy", "_ZN2at10fromDLPackEP15DLManagedTensorSt8functionIFvPvEE", "_ZN2at8toDLPackERKNS_6TensorE", ExportLegacy, ImportLegacy},
}

func contents(t *testing.T, x ebb.Tensor) []byte {
	var b bytes.Buffer
	_, err := x.WriteTo(&b)
	must(t, err)
	return b.Bytes()
}

func TestLibtorchReadsAndWritesEveryType(t *testing.T) {
	l := openTorch(t)
	enginetest.Check(t)
	s := ebbtest.Scope(t)
	for _, form := range forms {
		for _, dtype := range []ebb.DType{ebb.Float32, ebb.Float64, ebb.Float16, ebb.BFloat16, ebb.Int8, ebb.Uint8, ebb.Int32, ebb.Int64, ebb.Bool} {
			x := s.Transpose(s.Slice(s.Cast(s.Reshape(s.Arange(ebb.Int32, 0, 12, 1), 3, 4), dtype), 1, 1, 3))
			managed, err := form.export(x)
			must(t, err)
			theirs := l.consume(form.from, managed)
			var code int32
			l.call("aoti_torch_get_dtype", theirs, uintptr(unsafe.Pointer(&code)))
			if code != int32(l.call("aoti_torch_dtype_"+dtype.String())) {
				t.Errorf("%s: libtorch takes %v for its type %d", form.name, dtype, code)
			}

			// The clone is libtorch's own memory, which only the import keeps alive.
			var clone uintptr
			l.call("aoti_torch_clone", theirs, uintptr(unsafe.Pointer(&clone)))
			back := form.imports(s, l.call(form.to, clone))
			l.call("aoti_torch_delete_tensor_object", clone)
			if back.DType() != dtype || !slices.Equal(back.Shape(), x.Shape()) || !bytes.Equal(contents(t, back), contents(t, x)) {
				t.Errorf("%s: %v came back as %v", form.name, x, back)
			}

			l.call("aoti_torch_zero_", theirs)
			checkValues(t, s, x, 0, 0, 0, 0, 0, 0)
			l.call("aoti_torch_delete_tensor_object", theirs)
		}
	}
}

func TestMemoryGoesWithItsLastUserOnEitherSide(t *testing.T) {
	const size = 4096
	l := openTorch(t)
	enginetest.Check(t)
	for _, form := range forms {
		before := ebb.ReadStats().LiveBytes
		producer, consumer := ebb.NewScope(), ebb.NewScope()
		managed, err := form.export(producer.Ones(ebb.Uint8, size))
		must(t, err)
		theirs := l.consume(form.from, managed)
		must(t, producer.Close())
		back := form.imports(consumer, l.call(form.to, theirs))
		l.call("aoti_torch_delete_tensor_object", theirs)
		checkValues(t, consumer, consumer.Slice(back, 0, size-1, size), 1)
		if !isLive(managed) || consumer.Stats().LiveBytes != size {
			t.Errorf("%s: the export went early, or the import is not counted: %+v", form.name, consumer.Stats())
		}
		// ebb calls libtorch's deleter, which calls ebb's.
		if must(t, consumer.Close()); ebb.ReadStats().LiveBytes != before {
			t.Errorf("%s: %d bytes are left", form.name, ebb.ReadStats().LiveBytes-before)
		}
	}
}
