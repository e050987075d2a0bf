// Package device helps Go code work on tensors wherever they lie. On the CPU it uses their memory in
// place. On a GPU it copies only in the direction that is needed, where [ebb.With] would copy both ways.
package device

import "github.com/ebbml/ebb"

// IsGPU reports whether s runs on a device other than the CPU.
func IsGPU(s ebb.Scope) bool { return isGPU(s.Device()) }

func isGPU(d ebb.Device) bool { return d != nil && d != ebb.CPU() }

// OnHost calls f with s if that is on the CPU, and otherwise with a child that is. The child's
// tensors go when f returns, and no budget of the device is charged for them.
func OnHost(s ebb.Scope, f func(host ebb.Scope) error) error {
	if !IsGPU(s) {
		return f(s)
	}
	host := s.Child(ebb.WithDevice(ebb.CPU()))
	defer host.Close()
	return f(host)
}

// Make returns a tensor of zeros that fill has then written to. dt is the type of T.
func Make[T ebb.Element](s ebb.Scope, dt ebb.DType, shape []int, fill func([]T)) (t ebb.Tensor, err error) {
	err = OnHost(s, func(host ebb.Scope) error {
		t = host.Zeros(dt, shape...)
		if err := ebb.With(t, fill); err != nil || host == s {
			return err
		}
		t = s.Transfer(t)
		return t.Err()
	})
	return t, err
}

// partLength bounds the host's memory that Each takes.
const partLength = 1 << 20

// Each shows f the elements of a dense tensor in order, some at a time, until f returns false.
func Each[T ebb.Element](t ebb.Tensor, f func([]T) bool) error {
	if !isGPU(t.Device()) {
		return ebb.With(t, func(all []T) { f(all) })
	}
	s := ebb.NewScope()
	defer s.Close()
	flat, n := s.Reshape(t, t.Len()), t.Len()
	for from := 0; from < n; from += partLength {
		view := s.Slice(flat, 0, from, min(from+partLength, n))
		part, err := ebb.ToSlice[T](view)
		if view.Release(); err != nil || !f(part) {
			return err
		}
	}
	return s.Err()
}
