package ebb

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"unsafe"

	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
	"github.com/ebbml/ebb/internal/queue"
)

// Each chunk from a device costs a round trip.
const writeChunk, deviceChunk = 256 << 10, 8 << 20

func denseArray(dt DType, shape []int) (op.Array, error) {
	a := op.Array{DType: op.DType(dt)}
	if dt.Size() == 0 {
		return a, op.Errorf(ErrDType, "%v is no element type", dt)
	}
	return a, a.SetDense(shape...)
}

// FromReader reads a tensor's bytes straight into new storage. They are in
// row-major order and little-endian, as [Tensor.WriteTo] writes them.
func FromReader(s Scope, r io.Reader, dt DType, shape ...int) (Tensor, error) {
	var t Tensor
	a, err := denseArray(dt, shape)
	if err == nil && r == nil {
		err = invalid("the reader is nil")
	}
	if err == nil {
		done := 0
		t, err = s.filledInParts("FromReader", &a, deviceChunk, func(bytes []byte) error {
			n, err := io.ReadFull(r, bytes)
			if done += n; errors.Is(err, io.EOF) && done > 0 {
				err = io.ErrUnexpectedEOF
			}
			if err != nil {
				return fmt.Errorf("after %d of %d bytes: %w", done, a.Len()*dt.Size(), err)
			}
			if dt == Bool {
				copyBools(bytes, bytes)
			}
			return nil
		})
	}
	if err != nil {
		err = explain("FromReader", err)
		return failed(err), err
	}
	return t, nil
}

// copyBools makes each byte exactly 0 or 1, as Go's bools must be.
func copyBools(dst, src []byte) {
	for i, b := range src {
		dst[i] = min(b, 1)
	}
}

// WriteTo writes the elements in row-major order and little-endian, with no header.
func (t Tensor) WriteTo(w io.Writer) (written int64, err error) {
	h, err := t.hold()
	if err != nil {
		return 0, explain("WriteTo", err, t)
	}
	defer h.storage.Drop()
	if w == nil {
		return 0, explain("WriteTo", invalid("the writer is nil"), t)
	}
	// w is user code, so it sees copies.
	size := h.DType.Size()
	most := writeChunk
	if h.space != nil {
		most = deviceChunk
	}
	buf := make([]byte, min(most, h.Len()*size))
	var snapshot []byte
	for from := 0; from < h.Len(); from += len(buf) / size {
		chunk := buf[:min(len(buf), (h.Len()-from)*size)]
		if err := h.readChunk(chunk, from, &snapshot); err != nil {
			return written, err
		}
		n, err := w.Write(chunk)
		if written += int64(n); err != nil {
			return written, err
		}
	}
	return written, nil
}

// readChunk gathers the elements from a position on. Those of a strided tensor may lie anywhere in its
// span, so that is fetched from a device only once, into snapshot.
func (h *held) readChunk(chunk []byte, from int, snapshot *[]byte) error {
	if *snapshot != nil {
		h.Gather(chunk, *snapshot, from)
		return nil
	}
	h.storage.Lock()
	h.storage.Hold()
	h.storage.Unlock()
	if h.IsDense() {
		return usePart(h.storage, queue.Read, h.offset+from*h.DType.Size(), len(chunk), func(bytes []byte) { copy(chunk, bytes) })
	}
	return h.use(queue.Read, func(bytes []byte) {
		if h.Gather(chunk, bytes, from); h.space != nil && len(chunk) < h.Len()*h.DType.Size() {
			*snapshot = slices.Clone(bytes)
		}
	})
}

// A FileTensor says where a tensor's bytes lie in a file, in row-major order and
// little-endian.
type FileTensor struct {
	Offset int64
	DType  DType
	Shape  []int
}

// ReadFile returns copies of parts of a file that do not overlap. Nothing that happens to
// the file afterwards changes them. As with [MapFile], they count as [Stats.MappedBytes] and
// cost no budget. Copies that would take over half of the memory left under
// [MemoryLimit] go to temporary files with no name, which are mapped. On a GPU, all the copies
// are in its memory.
func ReadFile(s Scope, f *os.File, parts ...FileTensor) ([]Tensor, error) {
	return s.fromFile("ReadFile", f, parts, copied)
}

// MapFile returns tensors on parts of a file that do not overlap, reading nothing
// until they are used. f may be closed afterwards, and the file stays mapped until the
// last tensor goes. A tensor moves to ordinary memory before it is first written.
//
// The file may be removed or renamed over meanwhile, but it must not change: writing to it
// changes the tensors that are still in it, and truncating it makes reading them crash the
// process. [ReadFile] has no such condition.
//
// Bools are copied, and so are parts that are not aligned as the scope's native engine needs.
// On a GPU, MapFile is ReadFile.
func MapFile(s Scope, f *os.File, parts ...FileTensor) ([]Tensor, error) {
	return s.fromFile("MapFile", f, parts, inPlace)
}

// A placement says where the bytes of a file's tensors are kept.
type placement int

const (
	copied       placement = iota // in memory while there is room, and then as below
	copiedToDisk                  // in temporary files, which are mapped
	inPlace
)

func (s Scope) fromFile(name string, f *os.File, parts []FileTensor, where placement) (ts []Tensor, err error) {
	defer func() {
		if err != nil {
			for _, t := range ts {
				t.Release()
			}
			ts, err = nil, explain(name, err)
		}
	}()
	p, err := s.enter()
	if err != nil {
		return nil, err
	}
	defer p.leave()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	total, err := checkParts(parts, info.Size())
	if err != nil {
		return nil, err
	}
	p.expect(total)
	if p.space != nil {
		where = copied
	}
	var file *mem.Mapping
	if where == inPlace {
		if file, err = mem.Map(f, info.Size()); err != nil {
			return nil, err
		}
		defer file.Release()
		// These are the weights of a large model. A single array may be read only in places.
		if len(parts) > 1 && info.Size() >= 128<<20 {
			file.WillReadWhole()
		}
	}
	inMemory := where != copiedToDisk && mem.HasRoomForCopies(total)
	for _, part := range parts {
		a, _ := denseArray(part.DType, part.Shape)
		var st *queue.Storage
		if where == inPlace && part.DType != Bool && part.Offset%int64(op.AlignmentOf(p.engine, a.DType)) == 0 {
			st = queue.OnMapping(file, file.Bytes[part.Offset:][:a.Len()*a.DType.Size()], p.account)
		} else {
			if err := p.Cancelled(); err != nil {
				return ts, err
			}
			var own *mem.Mapping
			err := p.home.Retry(func() (err error) {
				if size := a.Len() * a.DType.Size(); p.space == nil {
					own, err = copyPart(f, part, size, inMemory)
				} else {
					own, err = uploadPart(p.space, f, part, size)
				}
				return err
			})
			if err != nil {
				return ts, err
			}
			st = queue.OnMapping(own, own.Bytes, p.home)
			own.Release()
		}
		t := p.newHandle(st, &a, 0, p.track(name, &a))
		if err := p.list(t); err != nil {
			return ts, err
		}
		ts = append(ts, t)
	}
	return ts, nil
}

// copyPart reads size bytes. A part that is large enough to be worth a file of its own goes to
// one, unless there is room in memory or none on disk.
func copyPart(f *os.File, part FileTensor, size int, inMemory bool) (*mem.Mapping, error) {
	if !inMemory && size >= 1<<20 && part.DType != Bool {
		if m, err := mem.MapCopy(io.NewSectionReader(f, part.Offset, int64(size)), int64(size)); err == nil {
			return m, nil
		}
	}
	m, err := mem.NewCopy(nil, size)
	if err != nil {
		return nil, err
	}
	if n, err := io.ReadFull(io.NewSectionReader(f, part.Offset, int64(size)), m.Bytes); err != nil {
		m.Release()
		return nil, fmt.Errorf("after %d of %d bytes: %w", n, size, err)
	}
	if part.DType == Bool {
		copyBools(m.Bytes, m.Bytes)
	}
	return m, nil
}

// uploadPart is copyPart for a device. Only one chunk at a time is in the host's memory.
func uploadPart(space *mem.Space, f *os.File, part FileTensor, size int) (*mem.Mapping, error) {
	m, err := mem.NewCopy(space, size)
	for done := 0; err == nil && done < size; done += deviceChunk {
		var chunk *mem.Mapping
		if chunk, err = copyPart(f, FileTensor{Offset: part.Offset + int64(done), DType: part.DType}, min(deviceChunk, size-done), true); err == nil {
			err = space.Upload(unsafe.Pointer(&m.Bytes[done]), chunk.Bytes)
			chunk.Release()
		}
		if err != nil {
			m.Release()
		}
	}
	return m, err
}

// checkParts returns the bytes of all the parts.
func checkParts(parts []FileTensor, fileSize int64) (total int64, err error) {
	end := int64(0)
	for _, part := range slices.SortedFunc(slices.Values(parts), func(a, b FileTensor) int { return cmp.Compare(a.Offset, b.Offset) }) {
		a, err := denseArray(part.DType, part.Shape)
		if err != nil {
			return 0, err
		}
		size := int64(a.Len() * a.DType.Size())
		if part.Offset < 0 || size > fileSize-part.Offset {
			return 0, op.Errorf(ErrIndex, "%s at offset %d lies outside the file's %d bytes", op.Describe(a.DType, &a.Layout), part.Offset, fileSize)
		}
		if size == 0 {
			continue
		}
		if part.Offset < end {
			return 0, op.Errorf(ErrIndex, "%s at offset %d overlaps another tensor", op.Describe(a.DType, &a.Layout), part.Offset)
		}
		end, total = part.Offset+size, total+size
	}
	return total, nil
}
