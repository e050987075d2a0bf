package op

import (
	"errors"

	"github.com/ebbml/ebb/internal/mem"
)

// A Device is an engine with memory of its own. The Data of its arrays, and the memory that its Host
// lends, lie in its space, where Go cannot touch them. Run only records the work, which the device
// does later and in order.
type Device interface {
	Engine
	Space() *mem.Space
	// Check records the test of the operation's [Check] on In[1] or, for PeakLogit, of its result.
	// Run stays within its operands even if the test fails, and its results are then garbage.
	Check(c *Call) (Outcome, error)
	// Submit starts the work that has been recorded, and does not wait for it.
	Submit()
}

// ErrDevice is the kind of error that the root package exports under that name.
var ErrDevice = errors.New("device error")

// ErrNoKernel is what a Device returns for a call that it cannot run, having changed no operand.
// The core then runs the call on the host, through copies.
var ErrNoKernel = errors.New("the device has no kernel for it")

// An Outcome is the result of a test that a device will run. It is safe for concurrent use.
type Outcome interface {
	// Done reports whether Wait would return at once.
	Done() bool
	Wait() error
}
