//go:build ebbgpu

package core_test

import (
	"testing"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/internal/test/gputest"
)

func init() {
	newScope = func(t testing.TB, opts ...ebb.Option) ebb.Scope {
		return gputest.Scope(t, opts...)
	}
}
