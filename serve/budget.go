package serve

import (
	"context"
	"fmt"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/device"
	"github.com/ebbml/ebb/internal/mem"
)

const (
	// The default budget gives up the room for a reload rather than fall below leastWithReload.
	leastWithReload = 64 << 20
	// It is leastBudget even if the weights leave less, since they may not all be resident.
	leastBudget = 16 << 20
)

func describeLimit(s ebb.Scope, limit int64) string {
	if device.IsGPU(s) {
		return "tensors may take only " + mem.FormatBytes(limit) + " of " + s.Device().Name()
	}
	return "this process may use only " + mem.FormatBytes(limit)
}

// beside returns what is left of the memory limit beside some weights, and the bodies that
// requests may hold if those are in the same memory.
func (s *Server) beside(weights int64) int64 {
	if device.IsGPU(s.scope) {
		return s.limit - weights
	}
	return s.limit - weights - s.held.limit - s.spools.memory.limit
}

// fitBudget sets a default budget to what the current models leave.
func (s *Server) fitBudget() {
	if s.config.Budget > 0 {
		return
	}
	var weights, reload int64
	versions := s.versions()
	for _, v := range versions {
		weights += v.bytes
	}
	free := s.beside(weights)
	for _, v := range versions {
		if free-v.loadBytes >= leastWithReload {
			reload = max(reload, v.loadBytes)
		}
	}
	s.budget.Store(min(max(free-reload, leastBudget), s.limit/2))
}

// awaitRoomToReload keeps a reload from taking the process past its limit. If replaced
// models that requests still use are in the way, it waits for them to go.
func (s *Server) awaitRoomToReload(ctx context.Context, old *version) error {
	for {
		retired := s.retired.Load() // first, since a version leaves the weights before it leaves this
		free := s.beside(s.weights.Load()) - old.loadBytes
		if free >= s.budget.Load() {
			return nil
		}
		if retired == 0 {
			// Whoever chose a budget may know that requests never fill it.
			if free >= 0 && s.config.Budget > 0 {
				return nil
			}
			return fmt.Errorf("there is no room to load it again: that takes %s, beside %s of weights and a budget of %s, and %s",
				mem.FormatBytes(old.loadBytes), mem.FormatBytes(s.weights.Load()), mem.FormatBytes(s.budget.Load()), describeLimit(s.scope, s.limit))
		}
		select {
		case <-s.freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
