package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/ebbml/ebb"
)

const hostDevice = "cpu"

var gpuName = regexp.MustCompile(`^gpu(:([0-9]+|software))?$`)

// deviceFlag is --device, and the device that it has opened.
type deviceFlag struct {
	name    string
	closeIt func() error
}

// register needs the subcommand's RunE, after which it closes the device.
func (f *deviceFlag) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.name, "device", hostDevice, "the `name` of the device that runs the model: cpu, gpu, or one that \"ebb devices\" lists")
	completeFlag(cmd, "device", hostDevice, "gpu")
	work := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := work(cmd, args)
		if f.closeIt != nil {
			err = cmp.Or(err, f.closeIt())
		}
		return err
	}
}

func (f *deviceFlag) isGPU() bool { return gpuName.MatchString(strings.ToLower(f.name)) }

func (f *deviceFlag) check() error {
	if !f.isGPU() && !strings.EqualFold(f.name, hostDevice) {
		return usagef("--device is %q, and must be cpu, gpu, gpu:software, or a name such as gpu:1 from \"ebb devices\"", f.name)
	}
	return nil
}

// refuse is for what only a native engine runs.
func (f *deviceFlag) refuse(what string) error {
	return usagef("%s needs a native engine, which cannot run on --device %s", what, f.name)
}

func (f *deviceFlag) open() (d ebb.Device, err error) {
	if d, f.closeIt, err = openGPU(strings.ToLower(f.name)); err != nil {
		return nil, fmt.Errorf("--device %s: %w", f.name, withoutPackage(err))
	}
	return d, nil
}

// withoutPackage drops the "gpu: " with which that package starts its errors.
func withoutPackage(err error) error { return cmp.Or(errors.Unwrap(err), err) }

// A deviceReport describes one value of --device.
type deviceReport struct {
	Name                string `json:"name"`
	Kind                string `json:"kind"`
	Model               string `json:"model"`
	Driver              string `json:"driver,omitempty"`
	Memory              int64  `json:"memory"`
	CooperativeMatrices bool   `json:"cooperative_matrices,omitempty"`
	Chosen              bool   `json:"chosen,omitempty"`
	Error               string `json:"error,omitempty"`
}

func devicesCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:        "devices",
		SuggestFor: []string{"gpu", "gpus"},
		Short:      "List the devices that --device can choose",
		Long: `List the CPU, and each GPU that a Vulkan driver offers. A * marks the one that
--device gpu chooses. If it would find none, standard error says what to install.

A software driver is far slower than the CPU, so it is used only by name, as in
--device gpu:software, or if EBB_GPU names it.`,
		Example:           "  ebb devices\n  ebb chat --device gpu:1",
		Args:              expectArgs(0, 0, "no arguments"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			gpus, whyNot := listGPUs()
			reports := append([]deviceReport{{
				Name: hostDevice, Kind: hostDevice, Memory: ebb.MemoryLimit(), Model: runtime.GOARCH + ", " + english.Plural(ebb.Threads(), "thread", ""),
			}}, gpus...)
			var text bytes.Buffer
			if asJSON {
				for _, r := range reports {
					_ = json.NewEncoder(&text).Encode(r) // plain values into a buffer
				}
			} else {
				tabulateDevices(&text, reports)
			}
			_, err := text.WriteTo(cmd.OutOrStdout())
			if whyNot != nil {
				fmt.Fprintf(cmd.ErrOrStderr(), "ebb: %v\n", withoutPackage(whyNot))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line for each device, with an object: name, kind, model, driver, memory in bytes, cooperative_matrices, chosen and error")
	return cmd
}

func tabulateDevices(text *bytes.Buffer, reports []deviceReport) {
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DEVICE\tKIND\tMEMORY\tMODEL\tDRIVER")
	for _, r := range reports {
		if r.Chosen {
			r.Name += " *"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", r.Name, r.Kind, humanize.IBytes(uint64(r.Memory)), quoteUnprintable(r.Model), quoteUnprintable(cmp.Or(r.Driver, "-")))
	}
	_ = table.Flush() // into a buffer
	for _, r := range reports {
		if r.Error != "" {
			fmt.Fprintf(text, "\nebb cannot use %s: %s\n", r.Name, r.Error)
		}
	}
}
