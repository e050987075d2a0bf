package graph

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/files/onnxfile"
	"github.com/ebbml/ebb/internal/files/tensorfile"
	"github.com/ebbml/ebb/internal/op"
)

// A Source gives the files of a model while it loads.
type Source interface {
	// Open returns the file at a location of external data, or the model's own for "".
	Open(location string) (*tensorfile.Shard, error)
	// Size returns the bytes in all the files that have been opened.
	Size() int64
}

func littleEndian(numbers any) []byte {
	data, _ := binary.Append([]byte{}, binary.LittleEndian, numbers) // they have a fixed size
	return data
}

// checkStored makes sure that a tensor has as many bytes as its shape needs.
func (m *Model) checkStored(t *onnxfile.Tensor) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("the tensor %.200q: %w", t.Name, err)
		}
	}()
	n, err := tensorfile.Len(t.Shape)
	switch {
	case len(t.Shape) > op.MaxRank:
		return fmt.Errorf("%w: it has %d axes, and the limit is %d", ebb.ErrShape, len(t.Shape), op.MaxRank)
	case err != nil:
		return err
	case Carrier(t.Type) == 0:
		return fmt.Errorf("ebb cannot hold %v: %w", t.Type, errors.ErrUnsupported)
	case t.Values != nil:
		return errors.Join(m.checkStored(t.Values), m.checkStored(t.Indices))
	case t.Type == onnxfile.String && int64(len(t.Strings)) != n:
		return fmt.Errorf("%w: its shape is %v, and it has %d strings", ebb.ErrShape, t.Shape, len(t.Strings))
	}
	need, has := (n*int64(t.Type.Bits())+7)/8, t.Size
	if t.Data != nil {
		has = int64(len(t.Data))
	}
	if has != need && has >= 0 {
		return fmt.Errorf("%w: %v%v takes %d bytes, and it has %d", ebb.ErrShape, t.Type, t.Shape, need, has)
	}
	if t.Size = need; t.File == "" {
		return nil
	}
	file, err := m.source.Open(t.File)
	if err == nil && need > file.Size-t.Offset {
		err = fmt.Errorf("%s is cut short: it has %d bytes, and the tensor needs %d from byte %d", file.Name, file.Size, need, t.Offset)
	}
	return err
}

// minTableBytes is the size from which a table of embeddings is worth a file of its own.
const minTableBytes = 16 << 20

// load reads a constant or a weight, unless that is done. Runs read only a few rows of a large
// table, so that is mapped from a file.
func (e *Edge) load(isTable bool) {
	if e.stored == nil {
		return
	}
	m := e.model
	v := &Value{Type: e.stored.Type}
	err := m.scope.Do(func(s ebb.Scope) (err error) {
		v.tensor, err = m.read(s, e.stored, isTable)
		s.Keep(v.tensor)
		return err
	})
	if err == nil && e.isWeight {
		v.isConstant = true
	} else if err == nil {
		err = m.fix(m.scope, v)
	}
	if err != nil {
		fail("the tensor %.200q: %w", e.stored.Name, err)
	}
	v.retain(true)
	e.value, e.stored = v, nil
}

func (m *Model) read(s ebb.Scope, t *onnxfile.Tensor, isTable bool) (ebb.Tensor, error) {
	dt := Carrier(t.Type)
	switch {
	case t.Values != nil:
		return m.readSparse(s, t)
	case t.Type == onnxfile.String:
		return m.strings.tensor(s, t.Strings, t.Shape), nil
	}
	var r io.Reader = bytes.NewReader(t.Data)
	if t.Data == nil {
		file, err := m.source.Open(t.File)
		if err != nil {
			return ebb.Tensor{}, err
		}
		if isTable && t.Size >= minTableBytes && TypeOf(dt) == t.Type {
			part := tensorfile.Part{Shard: file, Offset: t.Offset, Bytes: t.Size, Element: tensorfile.Native(dt), Shape: t.Shape}
			loaded, err := tensorfile.LoadParts(s, []*tensorfile.Shard{file}, []tensorfile.Part{part}, tensorfile.AsTables)
			return loaded[""], err
		}
		r = io.NewSectionReader(file, t.Offset, t.Size)
	}
	switch {
	case t.Type == onnxfile.Int16:
		return tensorfile.Int16.Read(s, r, t.Shape)
	case t.Type == onnxfile.Uint16:
		return tensorfile.Uint16.Read(s, r, t.Shape)
	case t.Type == onnxfile.Uint32:
		return tensorfile.Uint32.Read(s, r, t.Shape)
	case t.Type.Bits() < 8*dt.Size():
		return readNarrow(s, r, t)
	}
	return ebb.FromReader(s, r, dt, t.Shape...)
}

// readNarrow reads integers of under 8 bits and minifloats, whose codes are packed from the low bit up.
func readNarrow(s ebb.Scope, r io.Reader, t *onnxfile.Tensor) (ebb.Tensor, error) {
	packed := make([]byte, t.Size+1)
	if _, err := io.ReadFull(r, packed[:t.Size]); err != nil {
		return ebb.Tensor{}, err
	}
	bits, codes := t.Type.Bits(), make([]byte, op.Count(t.Shape))
	for i := range codes {
		codes[i] = byte(binary.LittleEndian.Uint16(packed[i*bits/8:])>>(i*bits%8)) << (8 - bits)
		if IsSigned(t.Type) {
			codes[i] = byte(int8(codes[i]) >> (8 - bits))
		} else {
			codes[i] >>= 8 - bits
		}
	}
	if !IsMinifloat(t.Type) {
		return ebb.FromReader(s, bytes.NewReader(codes), Carrier(t.Type), t.Shape...)
	}
	values := make([]float32, 1<<bits)
	for code := range values {
		values[code] = Minifloat(t.Type, uint8(code))
	}
	return s.Take(ebb.FromSlice(s, values, -1), 0, s.Cast(ebb.FromSlice(s, codes, t.Shape...), ebb.Int32)), nil
}

func (m *Model) readSparse(s ebb.Scope, t *onnxfile.Tensor) (ebb.Tensor, error) {
	values, err := m.read(s, t.Values, false)
	if err != nil {
		return values, err
	}
	at, err := m.read(s, t.Indices, false)
	if err != nil {
		return at, err
	}
	if at.Rank() == 2 { // coordinates, and not positions
		strides := make([]int64, len(t.Shape))
		for i := range strides {
			strides[i] = int64(op.Count(t.Shape[i+1:]))
		}
		at = s.MatMul(at, ebb.FromSlice(s, strides, len(strides)))
	}
	return s.Reshape(s.Scatter(s.Zeros(values.DType(), op.Count(t.Shape)), 0, at, values), t.Shape...), nil
}

// fix makes a constant of a value whose operations have run. It moves its tensor to the model's
// scope, and notes the elements of a small one in Go.
func (m *Model) fix(s ebb.Scope, v *Value) (err error) {
	if v == nil || v.isConstant {
		return nil
	}
	for _, item := range v.Items {
		err = errors.Join(err, m.fix(s, item))
	}
	if v.isConstant = true; v.Kind != Tensor {
		return err
	}
	if err := v.materialize(s).Err(); err != nil {
		return err
	}
	switch m.scope.Adopt(v.tensor); {
	case v.isHost || v.Len() > MaxHost || v.Type == onnxfile.String:
	case v.tensor.DType().IsFloat():
		v.floats, err = read[float64](s, v.tensor, ebb.Float64)
	default:
		v.ints, err = read[int64](s, v.tensor, ebb.Int64)
		v.shape, v.isHost = v.tensor.Shape(), true
	}
	return err
}
