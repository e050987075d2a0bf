// Package infer runs models on requests. A [Model] owns a network's weights and is
// shared by any number of goroutines. A [Predictor] joins it to a [Translator],
// which converts Go values to tensors and back.
//
// Each prediction has a scope of its own, so nothing that a translator or a block
// makes outlives it. Inputs can be refilled and outputs given, and a warm prediction
// then allocates neither: the network's last operation writes straight into the
// output, whatever the block.
package infer

import (
	"context"
	"errors"
	"fmt"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/nn"
)

// A Network is a block with several inputs or outputs.
type Network interface {
	// ForwardAll appends the results to outputs, and returns that slice. It reports
	// a failure as operations do.
	ForwardAll(s ebb.Scope, inputs, outputs []ebb.Tensor) []ebb.Tensor
}

// Healthy reports whether a network can run at present. One that can break down, as one in
// another process can, says so with a method Healthy() bool that returns at once. A network
// that wraps another should pass the question on. Any other value is healthy.
func Healthy(network any) bool {
	n, ok := network.(interface{ Healthy() bool })
	return !ok || n.Healthy()
}

type blockNetwork struct{ nn.Block }

func (b blockNetwork) Healthy() bool { return Healthy(b.Block) }

func (b blockNetwork) ForwardAll(s ebb.Scope, inputs, outputs []ebb.Tensor) []ebb.Tensor {
	if len(inputs) != 1 {
		return append(outputs, s.Fail("Forward", fmt.Errorf("%w: a block takes 1 input, not %d", ebb.ErrShape, len(inputs))))
	}
	return append(outputs, b.Forward(s, inputs[0]))
}

// A Model is a network and its weights. It is safe for concurrent use.
type Model struct {
	scope   ebb.Scope
	network Network
	options options
	cache   cache
	gate    gate
}

var (
	errModelClosed = fmt.Errorf("infer: the model is closed: %w", ebb.ErrClosed)
	errNoModel     = errors.New("infer: the model was never made; use NewModel")
	errNoNetwork   = errors.New("infer: there is no block or network to run")
)

// NewModel calls build with a new child of s, and puts the block that it returns in
// evaluation mode. The model owns that scope. Predictions run within it, so the
// budgets and the engine of s apply to them too. The weights stay until the model or s
// closes, so close a model that you are done with before s.
func NewModel(s ebb.Scope, build func(ebb.Scope) (nn.Block, error), opts ...Option) (*Model, error) {
	if build == nil {
		return nil, errNoNetwork
	}
	return NewNetworkModel(s, func(s ebb.Scope) (Network, error) {
		block, err := build(s)
		if block == nil {
			return nil, err
		}
		return blockNetwork{block}, err
	}, opts...)
}

// NewNetworkModel is [NewModel] for a network with several inputs or outputs.
func NewNetworkModel(s ebb.Scope, build func(ebb.Scope) (Network, error), opts ...Option) (m *Model, err error) {
	o, err := defaults.with(opts)
	if err != nil {
		return nil, err
	}
	if build == nil {
		return nil, errNoNetwork
	}
	scope := s.Child(ebb.WithName("model"))
	defer func() {
		if m == nil {
			_ = scope.Close()
		}
	}()
	if err := scope.Err(); err != nil {
		return nil, err
	}
	network, err := build(scope)
	if err == nil {
		err = scope.Err()
	}
	if err == nil && network == nil {
		err = errNoNetwork
	}
	if err != nil {
		return nil, err
	}
	nn.Eval(network)
	return &Model{scope: scope, network: network, options: o, cache: cache{parent: scope, limit: o.cacheBytes}}, nil
}

func (m *Model) made() bool { return m != nil && m.network != nil }

func (m *Model) enter() error {
	if !m.made() {
		return errNoModel
	} else if !m.gate.enter() {
		return errModelClosed
	}
	return nil
}

// Healthy reports whether the model's network is [Healthy].
func (m *Model) Healthy() bool { return m.made() && Healthy(m.network) }

// Close refuses new predictions, waits for the running ones to finish, and frees the
// weights and all caches. So it must not be called from within a prediction.
func (m *Model) Close() error {
	if !m.made() {
		return errNoModel
	}
	m.gate.close()
	m.cache.close()
	return m.scope.Close()
}

// Run stores the network's results for the inputs in the outputs, which may be
// borrowed Go slices, and returns the number of rows in the first. An output may have
// more rows than its result: the front is used, and the rest is zeroed. If any other
// size or a type differs, nothing is written. A warm Run makes no Go allocation.
func (m *Model) Run(ctx context.Context, inputs, outputs []ebb.Tensor) (rows int, err error) {
	if err := m.enter(); err != nil {
		return 0, err
	}
	defer m.gate.leave()
	p := startPrediction(ctx, m, nil)
	defer p.end()
	err = m.scope.DoContext(ctx, func(s ebb.Scope) error {
		p.inputs = share(s, p.inputs, inputs)
		if err := p.forward(s); err != nil {
			return err
		}
		if err := p.store(s, outputs); err != nil {
			return err
		}
		rows = p.outputs[0].Dim(0)
		return nil
	})
	if err != nil {
		return 0, err
	}
	return rows, nil
}

// Forward is [Model.Run] for results whose sizes the caller does not know. It returns
// them as new tensors, which s owns.
func (m *Model) Forward(ctx context.Context, s ebb.Scope, inputs ...ebb.Tensor) ([]ebb.Tensor, error) {
	if err := m.enter(); err != nil {
		return nil, err
	}
	defer m.gate.leave()
	p := startPrediction(ctx, m, nil)
	defer p.end()
	var results []ebb.Tensor
	// The caller's region hands the results over, or frees them after an error.
	err := s.Do(func(caller ebb.Scope) error {
		err := m.scope.DoContext(ctx, func(s ebb.Scope) error {
			p.inputs = share(s, p.inputs, inputs)
			err := p.forward(s)
			results = share(caller, nil, p.outputs)
			return err
		})
		for i := 0; err == nil && i < len(results); i++ {
			caller.Keep(results[i])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

// zero is what an empty batch does to its outputs, all of whose rows are left over.
func (m *Model) zero(ctx context.Context, outputs []ebb.Tensor) error {
	return m.scope.DoContext(ctx, func(s ebb.Scope) error {
		for _, t := range outputs {
			s.Fill(t, 0)
		}
		return nil
	})
}

// Stats describes a model's memory.
type Stats struct {
	// Stats covers the weights, all caches and the predictions that are running.
	ebb.Stats
	// Cache describes the model's own cache.
	Cache CacheStats
}

// Stats returns the current figures.
func (m *Model) Stats() Stats {
	if !m.made() {
		return Stats{}
	}
	return Stats{m.scope.Stats(), m.cache.stats()}
}
