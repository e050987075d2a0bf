package serve

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/models/weights"
)

// A Model is what [Tasks], [Tensors], [Embeddings] or [Completions] returns.
type Model interface {
	// open tries the model in the scope of its weights.
	open(ctx context.Context, own ebb.Scope) (backend, error)
}

// isNil also knows the nil pointer that a failed load returns.
func isNil(model any) bool {
	v := reflect.ValueOf(model)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

// A backend is an open model.
type backend interface {
	// describe and infer are its part of the Open Inference Protocol.
	describe() signature
	infer(*exchange, *inferRequest) error
	// purpose says what it does, and at which routes, for a request that came to another.
	purpose(name string) string
	// healthy reports whether requests can be served at present.
	healthy() bool
	close()
}

// A slot is what a model's name keeps through reloads.
type slot struct {
	name              string
	weights, requests ebb.Scope
	share             share
	current           *version // guarded by the server's mu
}

// A version is one loading of a model. Its slot holds it until it is replaced, and each
// request that began with it until that ends.
type version struct {
	backend
	slot    *slot
	scope   ebb.Scope
	loaded  time.Time
	holders atomic.Int64
	// bytes is what it holds, and loadBytes the most that it held while it loaded.
	bytes, loadBytes int64
}

// retire drops the hold that a slot had on a version.
func (s *Server) retire(v *version) {
	s.retired.Add(1)
	s.release(v)
}

func (s *Server) release(v *version) {
	if v.holders.Add(-1) > 0 {
		return
	}
	v.close()
	_ = v.scope.Close() // Load has seen its error
	s.weights.Add(-v.bytes)
	s.retired.Add(-1)
	select {
	case s.freed <- struct{}{}:
	default:
	}
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)

// Load calls load with a scope for the weights, tries the model, and serves it under a
// name: up to 128 letters, digits, dots, dashes and underscores.
//
// If the name is in use, the new model takes over with no failed request, and the old
// one is freed when the requests that began with it end. After an error the old one stays.
// A reload for which [ebb.Scope.MemoryLimit] has no room fails before it begins.
//
// Pass the context that load gets on to package models. It then reads even the
// hub's weights into memory, so that no request waits for the disk.
func (s *Server) Load(ctx context.Context, name string, load func(context.Context, ebb.Scope) (Model, error)) (err error) {
	switch {
	case !s.made():
		return errNotMade
	case ctx == nil:
		return errNilContext
	case !validName.MatchString(name):
		return fmt.Errorf("serve: the model name %.200q must be 1 to 128 letters, digits, dots, dashes and underscores, and start with a letter or digit", name)
	case load == nil:
		return errors.New("serve: the function that loads the model is nil")
	}
	ctx, end, err := s.begin(ctx)
	if err != nil {
		return fmt.Errorf("serve: %w", err)
	}
	defer end()
	select {
	case s.loading <- struct{}{}:
		defer func() { <-s.loading }()
	case <-ctx.Done():
		return ctx.Err()
	}

	s.mu.Lock()
	place, replacing := s.slots[name]
	s.mu.Unlock()
	if !replacing {
		place = &slot{name: name, weights: s.scope.Child(ebb.WithName(name)), requests: s.budgeted.Child(ebb.WithName(name))}
	}
	v := &version{slot: place, scope: place.weights.Child(), loaded: time.Now()}
	defer func() {
		s.metrics.countLoad(name, v.backend != nil)
		if v.backend == nil {
			if _ = v.scope.Close(); !replacing {
				_, _ = place.weights.Close(), place.requests.Close()
			}
		}
	}()
	if replacing {
		err = s.awaitRoomToReload(ctx, place.current)
	}
	if err == nil {
		v.backend, err = v.open(ctx, s, load)
	}
	if err != nil {
		return fmt.Errorf("model %s: %w", name, err)
	}
	stats := v.scope.Stats()
	v.bytes, v.loadBytes = stats.LiveBytes+stats.MappedBytes, stats.PeakBytes+stats.MappedBytes
	s.weights.Add(v.bytes)
	v.holders.Add(1)
	s.mu.Lock()
	old := place.current
	place.current, s.slots[name] = v, place
	s.mu.Unlock()
	if s.fitBudget(); replacing {
		s.retire(old)
	}
	return nil
}

func (v *version) open(ctx context.Context, s *Server, load func(context.Context, ebb.Scope) (Model, error)) (backend, error) {
	model, err := load(weights.Copying(ctx), v.scope)
	if err == nil {
		err = v.scope.Err()
	}
	if err != nil {
		return nil, err
	}
	if model == nil {
		return nil, errors.New("the function that loads it returned nil")
	}
	opened, err := model.open(ctx, v.scope)
	if m, ok := opened.(*taskModel); ok && m.completer != nil {
		if err := m.completer.attach(s, v.slot); err != nil {
			m.close()
			return nil, err
		}
	}
	return opened, err
}

// find finds a model's slot.
func (x *exchange) find(name string) error {
	s := x.server
	s.mu.Lock()
	defer s.mu.Unlock()
	place, known := s.slots[name]
	if !known {
		names := strings.Join(slices.Sorted(maps.Keys(s.slots)), ", ")
		return &failure{status: http.StatusNotFound, param: "model", code: "model_not_found",
			message: fmt.Sprintf("there is no model %.80q; the models are [%s]", name, names)}
	}
	x.slot = place
	return nil
}

// use keeps the slot's current model until the request's work ends. It comes after the body,
// so that a slow client keeps no replaced model in memory.
func (x *exchange) use() {
	x.server.mu.Lock()
	defer x.server.mu.Unlock()
	x.model = x.slot.current
	x.model.holders.Add(1)
}

// versions returns the current models by name, for their slots and dates.
func (s *Server) versions() (all []*version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.slots)) {
		all = append(all, s.slots[name].current)
	}
	return all
}
