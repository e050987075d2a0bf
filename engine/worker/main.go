package worker

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/exported"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/engine/tensorflow"
	"github.com/ebbml/ebb/internal/op"
)

const (
	command   = "__worker"
	controlFD = 3
)

// args is what Main reads.
func (s Spec) args() []string { return []string{command, s.Path, s.Signature, strconv.Itoa(s.Threads)} }

// Main returns at once, unless [Load] started this process. Then it never does.
func Main() {
	if len(os.Args) != 1+len(Spec{}.args()) || os.Args[1] != command {
		return
	}
	// A service manager signals every process, and the server needs this one while it drains.
	signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	spec := Spec{Path: os.Args[2], Signature: os.Args[3]}
	spec.Threads, _ = strconv.Atoi(os.Args[4])
	control, err := connOf(os.NewFile(controlFD, "control"))
	if err != nil {
		fmt.Fprintln(os.Stderr, "ebb: only ebb serve starts a worker:", err)
		os.Exit(2)
	}
	introduceSelf()
	h := &host{notices: gob.NewEncoder(control), ready: make(chan struct{})}
	go h.load(spec)
	h.accept(control)
	// The supervisor has gone, however it ended. Exit waits for no engine.
	os.Exit(0)
}

// A host is the worker's own side.
type host struct {
	notices *gob.Encoder
	ready   chan struct{} // closed once the rest is set
	scope   ebb.Scope
	model   *engine.Model
	meter   *meter
}

func (h *host) load(spec Spec) {
	h.scope = ebb.NewScope(ebb.WithName("worker"))
	var err error
	h.model, err = exported.Load(h.scope, spec.Path, engine.WithThreads(spec.Threads), tensorflow.WithSignature(spec.Signature))
	debug.FreeOSMemory()
	weights := h.scope.Stats().LiveBytes
	h.meter = newMeter(weights, func(n notice) { _ = h.notices.Encode(n) })
	g := greeting{Failure: failureOf(err), Bytes: max(weights, h.meter.rest) + slack, PeakBytes: peakPrivateSize()}
	g.Inputs, g.Outputs = g.describe(h.model.Inputs()), g.describe(h.model.Outputs())
	_ = h.notices.Encode(g) // accept notices if the supervisor has gone
	close(h.ready)
}

func (g *greeting) describe(ports []ebb.Port) (described []native.Port) {
	for _, p := range ports {
		described = append(described, native.Port{Name: p.Name, DType: op.DType(p.DType), Shape: p.Shape})
		g.Scalars = append(g.Scalars, p.Shape != nil && len(p.Shape) == 0)
	}
	return described
}

func (h *host) accept(control *net.UnixConn) {
	for {
		conn, err := receiveSocket(control)
		if err != nil {
			return
		}
		go h.serve(newLane(conn))
	}
}

func (h *host) serve(l *lane) {
	defer l.Close()
	<-h.ready
	for {
		var r request
		if l.decoder.Decode(&r) != nil || h.answer(l, &r) != nil {
			return
		}
	}
}

// answer returns once nothing else reads the lane, or with the error that ended that.
func (h *host) answer(l *lane, r *request) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	measured := h.meter.begin(r)
	s := h.scope.Child(ebb.WithBudget(r.Room), ebb.WithContext(ctx), ebb.WithName("run"))
	inputs, err := readInputs(s, l.in, r.Inputs)
	// The lane ends if the run is cancelled. A short run is over before anything watches for that.
	next := make(chan error, 1)
	watcher := time.AfterFunc(pollInterval, func() {
		_, err := l.in.Peek(1)
		cancel()
		next <- err
	})
	var outputs []ebb.Tensor
	if err == nil {
		outputs, err = h.run(s, inputs)
	}
	if errors.Is(err, op.ErrMisdeclared) {
		outputs, err = h.run(s, inputs) // the model no longer trusts its shapes
	}
	err = sendReply(l, reply{Failure: failureOf(err), Growth: max(h.meter.growth(measured), s.Stats().PeakBytes)}, outputs)
	_ = s.Close() // the reply has its error
	h.meter.end(measured)
	if unwatched := watcher.Stop(); unwatched || err != nil {
		return err
	}
	return <-next
}

// readInputs consumes all the inputs' bytes even if it fails, so that the next message can be read.
func readInputs(s ebb.Scope, r io.Reader, layouts []layout) (inputs []ebb.Tensor, err error) {
	for _, in := range layouts {
		bytes := int64(in.DType.Size())
		for _, size := range in.Shape {
			bytes *= int64(size)
		}
		data := io.LimitReader(r, bytes)
		if err == nil {
			inputs = append(inputs, ebb.Tensor{})
			inputs[len(inputs)-1], err = ebb.FromReader(s, data, ebb.DType(in.DType), in.Shape...)
		}
		_, _ = io.Copy(io.Discard, data) // a lane that has ended shows in the next read
	}
	return inputs, err
}

func (h *host) run(s ebb.Scope, inputs []ebb.Tensor) (outputs []ebb.Tensor, err error) {
	err = s.Do(func(s ebb.Scope) error {
		all := h.model.ForwardAll(s, inputs, nil)
		if i := slices.IndexFunc(all, func(t ebb.Tensor) bool { return t.DType() == 0 }); i >= 0 {
			return all[i].Err()
		}
		for _, t := range all {
			outputs = append(outputs, s.Keep(s.Contiguous(t)))
		}
		return nil
	})
	return outputs, err
}

func sendReply(l *lane, r reply, outputs []ebb.Tensor) error {
	if r.Failure != nil {
		return l.send(r, nil)
	}
	arrays := make([]op.Array, len(outputs))
	for i, t := range outputs {
		a, unpin, err := native.Core.Pin(t)
		if err != nil {
			return l.send(reply{Failure: failureOf(err)}, nil)
		}
		defer unpin()
		arrays[i] = a
	}
	r.Outputs = layoutsOf(arrays)
	return l.send(r, arrays)
}
