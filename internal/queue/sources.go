package queue

import (
	"github.com/ebbml/ebb/internal/idset"
	"github.com/ebbml/ebb/internal/op"
)

// Sources holds the gradient ids of the parameters that a value was computed from. The root package
// uses it to find gradients that are missing.
type Sources struct {
	idset.Set
	stamp uint64 // twice Since, and 1 more if it is recorded
}

// RecordedBy returns empty sources for a value on the tape with a serial.
func RecordedBy(serial uint64) Sources { return Sources{stamp: 2*serial + 1} }

// IsRecorded reports whether a tape saw the value being computed.
func (s *Sources) IsRecorded() bool { return s.stamp&1 != 0 }

// Since returns the serial of the tape that recorded the value. For an unrecorded value, it returns
// that of the newest tape when one of the parameters was last read.
func (s *Sources) Since() uint64 { return s.stamp / 2 }

// ReadAt notes the serial of the newest tape.
func (s *Sources) ReadAt(serial uint64) { s.stamp = max(s.stamp, 2*serial) }

// Include adds other to s.
func (s *Sources) Include(other *Sources) {
	if !other.IsEmpty() {
		s.Merge(&other.Set)
		s.stamp = max(s.stamp, other.stamp)
	}
}

// takeSources updates the storage's Sources for a write.
func (st *Storage) takeSources(u *use) {
	n := u.node
	if !st.Sources.IsEmpty() && u.overwritesAll() {
		st.Sources = Sources{}
	}
	if n.Call.Op == op.Copy {
		st.Sources.Include(&n.Sources)
	}
}

// overwritesAll reports whether a write leaves nothing of the storage's earlier values.
func (u *use) overwritesAll() bool {
	c := &u.node.Call
	return (c.Op == op.Fill || c.Op == op.Copy) && len(c.Out) == 1 && c.Out[0].Len()*c.Out[0].DType.Size() == u.storage.size
}
