package gpu_test

import (
	"bytes"
	"io"
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/gputest"
	"github.com/ebbml/ebb/internal/test/testkit"
)

func TestUploadedIndicesAreReadWithNoWaitUntilTheyChange(t *testing.T) {
	s := gputest.Scope(t)
	for name, change := range map[string]func(ebb.Tensor){
		"Fill":     func(x ebb.Tensor) { s.Fill(x, 7) },
		"Into":     func(x ebb.Tensor) { s.Into(x, func(s ebb.Scope) ebb.Tensor { return s.Full(ebb.Int64, 7, 2) }) },
		"CopyFrom": func(x ebb.Tensor) { testkit.Must(t, ebb.CopyFrom(x, []int64{7, 7})) },
		"With":     func(x ebb.Tensor) { testkit.Must(t, ebb.With(x, func(v []int64) { v[0], v[1] = 7, 7 })) },
	} {
		x := ebb.FromSlice(s, []int64{1, -100, 3}, 3)
		part := s.Slice(x, 0, 1, 3)
		if _, waits := tripsOf(t, s, func() { testkit.WantValues[int64](t, part, -100, 3) }); waits != 0 {
			t.Errorf("a read before %s made %d waits", name, waits)
		}
		change(part)
		testkit.WantValues[int64](t, x, 1, 7, 7)
	}
}

func TestJoinedAndClampedIndicesAreCheckedOnlyIfTheyMayBeBad(t *testing.T) {
	s := gputest.Scope(t)
	table, good, bad := s.Ones(ebb.Float32, 4), ebb.FromSlice(s, []int64{0, 3}, 2), ebb.FromSlice(s, []int64{4, -9}, 2)
	take := func(indices ebb.Tensor) error {
		return s.Do(func(s ebb.Scope) error { s.Take(table, 0, indices); return nil })
	}
	for _, indices := range []ebb.Tensor{s.Concat(0, good, good), s.Clamp(bad, 0, 3)} {
		if _, waits := tripsOf(t, s, func() { testkit.Must(t, take(indices)) }); waits != 0 {
			t.Errorf("taking %v made %d waits", indices, waits)
		}
	}
	for _, indices := range []ebb.Tensor{s.Concat(0, good, bad), s.Concat(0, good, s.Full(ebb.Int64, 4, 1)), s.Clamp(bad, 0, 4), s.Clamp(bad, -9, 3)} {
		testkit.WantError(t, take(indices), ebb.ErrIndex)
	}
}

// A largestRead notes the most bytes that it is asked for at once.
type largestRead struct {
	io.Reader
	most int
}

func (r *largestRead) Read(p []byte) (int, error) {
	r.most = max(r.most, len(p))
	return r.Reader.Read(p)
}

func TestALargeTensorIsReadInParts(t *testing.T) {
	const part = 8 << 20
	s, want := gputest.Scope(t), bytes.Repeat([]byte{1, 2, 3}, part/2)
	r := &largestRead{Reader: bytes.NewReader(want)}
	x, err := ebb.FromReader(s, r, ebb.Uint8, len(want))
	testkit.Must(t, err)
	if got, err := ebb.ToSlice[uint8](x); err != nil || !bytes.Equal(got, want) || r.most > part {
		t.Errorf("the values differ, or %d bytes were read at once: %v", r.most, err)
	}
	_, err = ebb.FromReader(s, bytes.NewReader(want[:part]), ebb.Uint8, len(want))
	testkit.WantError(t, err, io.ErrUnexpectedEOF, "after 8388608 of 12582912 bytes")
}
