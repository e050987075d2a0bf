//go:build noengines

package device

import (
	"errors"

	"github.com/ebbml/ebb"
)

func openGPU(string) (ebb.Device, func() error, error) {
	return nil, nil, errors.New("a build with the tag noengines is static, and cannot load a GPU's driver")
}
