//go:build noengines

package main

import (
	"errors"

	"github.com/ebbml/ebb"
)

var errStatic = errors.New("this build has the tag noengines, so it is static and cannot load a GPU's driver; build ebb without that tag")

func openGPU(string) (ebb.Device, func() error, error) { return nil, nil, errStatic }

func listGPUs() ([]deviceReport, error) { return nil, errStatic }
