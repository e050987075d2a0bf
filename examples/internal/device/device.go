// Package device gives the examples their flag --device.
package device

import (
	"cmp"
	"fmt"

	"github.com/ebbml/ebb"
)

// Usage describes the flag.
const Usage = "the `name` of the device to train on: cpu, gpu, or one that \"ebb devices\" lists"

// NewScope returns a scope on the named device, and a function that closes both.
func NewScope(name string, opts ...ebb.Option) (s ebb.Scope, closeBoth func(), err error) {
	var d ebb.Device = ebb.CPU()
	closeDevice := func() error { return nil }
	if cmp.Or(name, "cpu") != "cpu" {
		if d, closeDevice, err = openGPU(name); err != nil {
			return s, nil, fmt.Errorf("--device %s: %w", name, err)
		}
	}
	s = ebb.NewScope(append(opts, ebb.WithDevice(d))...)
	return s, func() { _, _ = s.Close(), closeDevice() }, nil
}
