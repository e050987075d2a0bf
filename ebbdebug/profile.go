package ebbdebug

import (
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/google/pprof/profile"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/track"
)

// WriteProfile writes a pprof profile of the live tensors, which go tool pprof opens
// without the program's binary. Its sample type inuse_space counts bytes by the
// stack that allocated them, and inuse_objects counts handles, views included. The
// tags "op", "tensor" and "device" hold the operation, the type and shape, and the device.
// Whatever was made without tracking is one entry for each device, named "untracked".
func WriteProfile(w io.Writer) error {
	if w == nil {
		return errNilWriter
	}
	tensors, bytes := ebb.ReadStats().LiveTensors, liveBytes()
	handles, holdings := track.Handles(), track.Holdings()
	// The lesser total keeps what others make or free meanwhile from looking untracked.
	tensors = min(tensors, ebb.ReadStats().LiveTensors)
	for device, after := range liveBytes() {
		bytes[device] = min(bytes[device], after)
	}

	b := newProfileBuilder()
	for _, o := range handles {
		if b.sampleOf(o).Value[0] += o.Count(); !o.Collected() {
			tensors--
		}
	}
	for o, held := range holdings {
		b.sampleOf(o).Value[1] += held
		bytes[o.Device] -= held
	}
	// Handles are not counted by device, so the untracked ones all go to the first, which is the CPU.
	for _, device := range slices.Sorted(maps.Keys(bytes)) {
		if tensors > 0 || bytes[device] > 0 {
			b.Sample = append(b.Sample, &profile.Sample{
				Location: []*profile.Location{b.location(runtime.Frame{Function: "untracked"})},
				Value:    []int64{max(tensors, 0), max(bytes[device], 0)},
				Label:    map[string][]string{"device": {device}},
			})
		}
		tensors = 0
	}
	if err := b.Write(w); err != nil {
		return fmt.Errorf("writing the tensor profile: %w", err)
	}
	return nil
}

type profileBuilder struct {
	*profile.Profile
	samples   map[sampleKey]*profile.Sample
	stacks    map[string][]*profile.Location
	locations map[codeLine]*profile.Location
	functions map[codeLine]*profile.Function
}

type sampleKey struct{ stack, op, tensor, device string }

type codeLine struct {
	function, file string
	line           int
}

func newProfileBuilder() *profileBuilder {
	return &profileBuilder{
		Profile: &profile.Profile{
			SampleType:        []*profile.ValueType{{Type: "inuse_objects", Unit: "count"}, {Type: "inuse_space", Unit: "bytes"}},
			DefaultSampleType: "inuse_space",
			TimeNanos:         time.Now().UnixNano(),
			// A mapping that has its symbols keeps pprof from looking for a binary.
			Mapping: []*profile.Mapping{{ID: 1, HasFunctions: true, HasFilenames: true, HasLineNumbers: true}},
		},
		samples:   map[sampleKey]*profile.Sample{},
		stacks:    map[string][]*profile.Location{},
		locations: map[codeLine]*profile.Location{},
		functions: map[codeLine]*profile.Function{},
	}
}

func (b *profileBuilder) sampleOf(o *track.Origin) *profile.Sample {
	key := sampleKey{string(o.Stack.AppendKey(nil)), o.Op, o.Tensor, o.Device}
	if s := b.samples[key]; s != nil {
		return s
	}
	stack, ok := b.stacks[key.stack]
	if !ok {
		// Without the core's frames, the flat figures fall on the program's own lines.
		for frame := range o.Stack.Frames {
			if !track.InCore(frame) && frame.Function != "runtime.goexit" {
				stack = append(stack, b.location(frame))
			}
		}
		b.stacks[key.stack] = stack
	}
	s := &profile.Sample{Location: stack, Value: make([]int64, 2), Label: map[string][]string{"op": {o.Op}, "tensor": {o.Tensor}, "device": {o.Device}}}
	b.samples[key], b.Sample = s, append(b.Sample, s)
	return s
}

func (b *profileBuilder) location(frame runtime.Frame) *profile.Location {
	line := codeLine{frame.Function, frame.File, frame.Line}
	if l := b.locations[line]; l != nil {
		return l
	}
	whole := codeLine{function: frame.Function, file: frame.File}
	fn := b.functions[whole]
	if fn == nil {
		fn = &profile.Function{ID: uint64(len(b.Function) + 1), Name: frame.Function, SystemName: frame.Function, Filename: frame.File}
		b.functions[whole], b.Function = fn, append(b.Function, fn)
	}
	l := &profile.Location{ID: uint64(len(b.Location) + 1), Mapping: b.Mapping[0], Line: []profile.Line{{Function: fn, Line: int64(frame.Line)}}}
	b.locations[line], b.Location = l, append(b.Location, l)
	return l
}
