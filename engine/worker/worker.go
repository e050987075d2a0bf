// Package worker runs an exported model in a process of its own, so that an engine that
// crashes, outgrows its budget or ignores a cancellation harms only the run that made it.
//
// The worker is this program, started again. Its supervisor holds a control socket to it,
// and closing that ends it. Each run under way has a socket of its own, called a lane.
package worker

import (
	"context"
	"log/slog"
	"path/filepath"

	"golang.org/x/sync/semaphore"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/engine"
	"github.com/ebbml/ebb/engine/internal/native"
	"github.com/ebbml/ebb/infer"
	"github.com/ebbml/ebb/internal/op"
)

// A Spec says what a worker loads.
type Spec struct {
	Path      string
	Signature string // of a SavedModel, or empty for its default
	Threads   int    // 0 leaves it to the engine
}

// A Model runs in a worker. That may grow during a run by what the calling scope's budget
// has left, and past that the run fails with [ebb.ErrOutOfMemory].
type Model struct {
	*engine.Model
	supervisor *supervisor
}

// Within returns the model for one call, which has room bytes in place of what its budget has
// left. Rather than restart the worker for more, it first asks widen, which returns the new room.
func (m *Model) Within(room int64, widen func(bytes int64) int64) infer.Network {
	run := func(c native.Call) error { return m.supervisor.run(c, room, widen) }
	return (*engine.Model)((*native.Loaded)(m.Model).RunBy(run))
}

// Healthy reports whether runs can expect a worker. It also tries to replace one that has
// ended, since a server that is not ready gets no runs to do that.
func (m *Model) Healthy() bool { return m.supervisor.works() }

// Load starts a worker, and returns a model that runs in it. The worker's loaded size is
// charged to s, and it ends when s closes.
//
// The program must call [Main] first. The context bounds only the loading.
func Load(ctx context.Context, s ebb.Scope, spec Spec, log *slog.Logger) (*Model, error) {
	if err := native.CheckDevice(s); err != nil {
		return nil, err
	}
	files, err := holdFiles(spec.Path)
	if err != nil {
		return nil, err
	}
	v := &supervisor{spec: spec, files: files, log: log, permits: semaphore.NewWeighted(allPermits)}
	p, err := v.start(ctx, true)
	if err != nil {
		files.close()
		return nil, err
	}
	v.life, v.end = context.WithCancel(context.WithoutCancel(ctx))
	v.adopt(p)
	_ = native.Afford(s, int(p.model.PeakBytes)) // so that the peak of s shows what a reload takes
	loaded, err := native.Load(s, &native.Program{
		Name: filepath.Base(spec.Path), Inputs: p.model.Inputs, Outputs: p.model.Outputs, Bytes: int(p.model.Bytes),
		Shapes: func([]op.Array) ([]op.Array, error) { return nil, nil }, // each reply gives them
		Run:    func(c native.Call) error { return v.run(c, c.Account().Room(), nil) },
		Free:   v.close,
	})
	if err != nil {
		return nil, err
	}
	return &Model{(*engine.Model)(loaded), v}, nil
}
