package worker

import (
	"bufio"
	"encoding/gob"
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/internal/mem"
	"github.com/ebbml/ebb/internal/op"
)

// Both ends are the same program, so these messages need no version.

// A greeting is the first message on the control socket.
type greeting struct {
	Failure         *failure
	Inputs, Outputs []native.Port
	// Scalars marks the ports of rank 0, inputs first, since gob takes an empty shape for nil.
	Scalars []bool
	// Bytes is what the worker may hold beside its runs' room, and PeakBytes what loading took.
	Bytes, PeakBytes int64
}

// A notice is any later one.
type notice struct {
	// Bloated says that the idle worker keeps too much.
	Bloated bool
	// The other fields say that the worker has grown past the room of its runs, and ask for Run to
	// have the given Room. The worker carries on, and is killed if the request is refused. Sole says
	// that only Run can be the cause.
	Growth, Room int64
	Run          uint64
	Sole         bool
}

// A request is followed on its lane by the inputs' bytes.
type request struct {
	ID     uint64
	Room   int64
	Alone  bool // no other run is under way, or will be
	Inputs []layout
}

// A reply is followed by the outputs' bytes.
type reply struct {
	Failure *failure
	Growth  int64
	Outputs []layout
}

type layout struct {
	DType op.DType
	Shape []int
}

func layoutsOf(arrays []op.Array) (layouts []layout) {
	for i := range arrays {
		layouts = append(layouts, layout{arrays[i].DType, arrays[i].Dims()})
	}
	return layouts
}

// blockBytes is what a budget is charged for dense copies of the arrays.
func blockBytes(arrays []op.Array) (bytes int64) {
	for i := range arrays {
		bytes += int64(mem.RoundUp(arrays[i].Len() * arrays[i].DType.Size()))
	}
	return bytes
}

// A failure is an error on its way between the processes.
type failure struct {
	Text  string
	Kinds []int // places in kinds
	// Needed is the least room that the run needs, if a refusal says that.
	Needed int64
}

var kinds = []error{
	ebb.ErrShape, ebb.ErrDType, ebb.ErrIndex, ebb.ErrOutOfMemory, op.ErrInputs,
	errors.ErrUnsupported, engine.ErrNotFound, engine.ErrVersion,
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Text: err.Error()}
	// The supervisor's call will be named in place of the worker's.
	if cause := errors.Unwrap(err); cause != nil && strings.HasPrefix(f.Text, "ebb: ") {
		f.Text = cause.Error()
	}
	for i, kind := range kinds {
		if errors.Is(err, kind) {
			f.Kinds = append(f.Kinds, i)
		}
	}
	if refusal, ok := errors.AsType[*mem.Refusal](err); ok && refusal.By != mem.Process {
		f.Needed = refusal.Used + refusal.Bytes
	}
	return f
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Is(kind error) bool { return slices.Contains(f.Kinds, slices.Index(kinds, kind)) }

// A lane is a socket that carries one run at a time. The supervisor cancels the run by closing its
// sending half.
type lane struct {
	*net.UnixConn
	in      *bufio.Reader
	out     *bufio.Writer
	decoder *gob.Decoder
	encoder *gob.Encoder
}

func newLane(conn *net.UnixConn) *lane {
	l := &lane{UnixConn: conn, in: bufio.NewReader(conn), out: bufio.NewWriter(conn)}
	// From a buffered reader, gob takes no byte past its message.
	l.decoder, l.encoder = gob.NewDecoder(l.in), gob.NewEncoder(l.out)
	return l
}

// send writes a message, and then the bytes of dense arrays.
func (l *lane) send(message any, arrays []op.Array) error {
	if err := l.encoder.Encode(message); err != nil {
		return err
	}
	for i := range arrays {
		_, _ = l.out.Write(arrays[i].Bytes()) // Flush reports it
	}
	return l.out.Flush()
}
