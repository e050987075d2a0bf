//go:build !noengines

package main

import (
	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/gpu"
)

func openGPU(name string) (_ ebb.Device, closeIt func() error, _ error) {
	d, err := gpu.OpenNamed(name)
	if err != nil {
		return nil, nil, err
	}
	return d, d.Close, nil
}

// listGPUs also returns why --device gpu would fail, if it would.
func listGPUs() (reports []deviceReport, whyNot error) {
	infos, err := gpu.List()
	if err != nil {
		return nil, err
	}
	var chosen string
	d, whyNot := gpu.Open()
	if whyNot == nil {
		chosen, whyNot = d.Name(), d.Close()
	}
	for _, info := range infos {
		reports = append(reports, deviceReport{
			Name: info.Name, Kind: string(info.Kind), Model: info.Model, Driver: info.Driver, Memory: info.Memory,
			CooperativeMatrices: info.CooperativeMatrices, Chosen: info.Name == chosen, Error: errorText(info.Unusable),
		})
	}
	return reports, whyNot
}
