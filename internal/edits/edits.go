// Package edits counts the times that this process has changed a model's weights, so that a cache
// of what a model computed can tell when it may be out of date.
package edits

import "sync/atomic"

var count atomic.Uint64

// Note records a change to some model.
func Note() { count.Add(1) }

// Count returns how many there have been.
func Count() uint64 { return count.Load() }
