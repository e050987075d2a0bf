//go:build !noengines

package device

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/gpu"
)

func openGPU(name string) (ebb.Device, func() error, error) {
	d, err := gpu.OpenNamed(name)
	if err != nil {
		return nil, nil, err
	}
	return d, d.Close, nil
}
