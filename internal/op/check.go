package op

import "encoding/binary"

// IndexLimit returns the size of the axis that the indices of c refer to, or 0 if it takes none.
func IndexLimit(c *Call) int {
	if specs[c.Op].Check != InRange {
		return 0
	}
	return c.In[0].Shape[c.Args.Axis()]
}

// CheckValues tests the Check of c's operation on In[1], an integer array whose
// first element starts memory.
func CheckValues(c *Call, memory []byte) error {
	values := c.In[1]
	values.DropRepeats()
	size, inRange, limit := values.DType.Size(), specs[c.Op].Check == InRange, IndexLimit(c)
	var buf [512]byte
	for from, total := 0, values.Len(); from < total; from += len(buf) / size {
		chunk := buf[:min(len(buf), (total-from)*size)]
		values.Gather(chunk, memory, from)
		for ; len(chunk) > 0; chunk = chunk[size:] {
			v := int64(chunk[0])
			switch size {
			case 4:
				v = int64(int32(binary.NativeEndian.Uint32(chunk)))
			case 8:
				v = int64(binary.NativeEndian.Uint64(chunk))
			}
			if !inRange && v == 0 {
				return Errorf(ErrIndex, "integer division by zero")
			}
			if inRange && (v < 0 || v >= int64(limit)) {
				return Errorf(ErrIndex, "index %d on axis %d, whose size is %d", v, c.Args.Axis(), limit)
			}
		}
	}
	return nil
}
