package queue

import (
	"sync"
	"sync/atomic"

	"github.com/ebbml/ebb/internal/op"
)

// On the host, indices are tested at the call. A device tests them later, so everything that is
// computed from them carries the check until it has passed. Whatever could show a wrong value waits
// for its checks first: a read, a write into a tensor that exists already, and a scope's Err.

// A check is one test that a device was asked to make.
type check struct {
	serial  uint64
	outcome op.Outcome
	once    sync.Once
	err     error // explains cause, and is made while the call's operands and line are known
	cause   lateError
}

type lateError struct{ error }

func (e *lateError) Unwrap() error { return e.error }

var checkSerials atomic.Uint64

func (c *check) wait() error {
	c.once.Do(func() {
		if c.cause.error = c.outcome.Wait(); c.cause.error == nil {
			c.err = nil
		}
	})
	return c.err
}

// Checks lists checks that were not known to have passed, oldest first. A list is never changed, so
// it can be shared.
type Checks []*check

// Poll returns the checks without the oldest ones that have passed, and the failure of the next if
// that is known. It does not wait.
func (cs Checks) Poll() (left Checks, err error) {
	for i, c := range cs {
		if !c.outcome.Done() {
			return cs[i:], nil
		}
		if err := c.wait(); err != nil {
			return cs[i : i+1], err
		}
	}
	return nil, nil
}

// Wait returns the failure of the oldest check that fails.
func (cs Checks) Wait() error {
	for _, c := range cs {
		if err := c.wait(); err != nil {
			return err
		}
	}
	return nil
}

// With returns the checks of both lists.
func (cs Checks) With(others Checks) Checks {
	cs, _ = cs.Poll()
	others, _ = others.Poll()
	if len(cs) < len(others) {
		cs, others = others, cs
	}
	if len(others) == 0 || &cs[0] == &others[0] || cs.includes(others) {
		return cs
	}
	all := make(Checks, 0, len(cs)+len(others))
	for _, c := range cs {
		for ; len(others) > 0 && others[0].serial <= c.serial; others = others[1:] {
			if others[0] != c {
				all = append(all, others[0])
			}
		}
		all = append(all, c)
	}
	return append(all, others...)
}

func (cs Checks) includes(others Checks) bool {
	for i := 0; i < len(cs) && len(others) > 0; i++ {
		if cs[i] == others[0] {
			others = others[1:]
		}
	}
	return len(others) == 0
}

// CheckOnDevice has the device test the values of In[1] when n runs, unless they are known to be
// indices below a limit that is not 0.
func (n *Node) CheckOnDevice(limit int) {
	n.unchecked = n.Call.In[1].Len() > 0 && !n.uses[1].isBelow(limit)
}

func (n *Node) addCheck(d op.Device) error {
	outcome, err := d.Check(&n.Call)
	if err != nil {
		return err
	}
	c := &check{serial: checkSerials.Add(1), outcome: outcome}
	c.err = n.owner.Explain(n, &c.cause)
	n.checks = n.checks.With(Checks{c})
	return nil
}

// inheritChecks adds the checks that the operands of m carry to those of n.
func (n *Node) inheritChecks(m *Node) {
	for i := range m.uses {
		if r := m.uses[i].storage.remote; r != nil {
			n.checks = n.checks.With(r.checks)
		}
	}
}

// isCertain reports whether the results of n, and of the nodes fused with it, depend on no check.
func (n *Node) isCertain() bool {
	if n.owner.Account().Space() == nil {
		return true
	}
	n.inheritChecks(n)
	for _, m := range n.fused {
		n.inheritChecks(m)
	}
	return len(n.checks) == 0 && !n.unchecked && n.Call.Op != op.PeakLogit
}

// passChecks gives the checks of a node that has run to its new results and to its owner.
func (n *Node) passChecks() {
	n.owner.Watch(n.checks)
	for i := range n.uses {
		if st := n.uses[i].storage; n.uses[i].role == producing {
			st.mu.Lock()
			st.remote = &remote{checks: n.checks}
			st.mu.Unlock()
		}
	}
}
