package kernel

import (
	"encoding/binary"
	"math"

	"github.com/ebbml/ebb/gpu/internal/driver"
	"github.com/ebbml/ebb/gpu/internal/shader"
	"github.com/ebbml/ebb/internal/op"
)

const (
	maxCheckGroups = 256
	findingBytes   = 16
)

// An outcome is what the workgroups of check.comp have found.
type outcome struct {
	device   *driver.Device
	batch    uint64
	findings []byte
	explain  func(position int, value uint64) error
}

// Check implements op.Device.
func (e *Engine) Check(c *op.Call) (op.Outcome, error) {
	o := &outcome{device: e.device}
	return o, e.with(c, func(j *job) {
		values, limit := j.Out[0], -1
		switch {
		case j.Op == op.PeakLogit:
			o.explain = func(row int, peak uint64) error {
				return op.CheckPeak(row, float64(math.Float32frombits(uint32(peak))))
			}
		case j.Op.Spec().Check == op.InRange:
			axis := j.Args.Axis()
			values, limit = j.In[1], op.IndexLimit(c)
			o.explain = func(_ int, index uint64) error { return op.BadIndex(int64(index), axis, limit) }
		default:
			values = j.In[1]
			o.explain = func(int, uint64) error { return op.ErrZeroDivisor }
		}
		values.DropRepeats()
		groups := min(groupsOf(values.Len(), 4*threads), maxCheckGroups)
		findings := j.workspace(op.Uint8, groups*findingBytes)
		j.dispatch(&shader.Check{
			Threads: threads, Type: values.DType,
			Values: shader.Read(&values), Findings: shader.Write(&findings), ValueLayout: shader.LayoutOf(&values), Limit: int64(limit), Count: values.Len(),
		}, groups)
		if j.err == nil {
			o.findings = make([]byte, findings.Len())
			o.batch, j.err = j.device.DownloadLater(o.findings, findings.Data)
		}
	})
}

// Done implements op.Outcome.
func (o *outcome) Done() bool { return o.device.IsFinished(o.batch) }

// Wait implements op.Outcome.
func (o *outcome) Wait() error {
	if err := o.device.Await(o.batch); err != nil {
		return err
	}
	first, value := uint64(math.MaxUint32), uint64(0)
	for rest := o.findings; len(rest) > 0; rest = rest[findingBytes:] {
		if position := binary.LittleEndian.Uint64(rest); position < first {
			first, value = position, binary.LittleEndian.Uint64(rest[8:])
		}
	}
	if first == math.MaxUint32 {
		return nil
	}
	return o.explain(int(first), value)
}
