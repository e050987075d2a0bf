// Package worker is one side of a benchmark row, as a process.
//
// A worker speaks JSON, a value to a line. It sends a [Greeting] once its library is
// loaded, and answers an [Order] with a [Report]. Then it answers each count of steps
// with the seconds that they took. The Python and Java workers do the same.
package worker

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"
)

// A Greeting says what the worker has loaded.
type Greeting struct{ Versions string }

// An Order names the work to prepare.
type Order struct {
	Work    string
	Threads int
	Sizes   []int
	// Model is the model's folder, or its file in the peer's own format.
	Model string
	// Weights is the type of a model's weights, if it is not float32.
	Weights string
	// OnGPU has ebb run on a GPU.
	OnGPU bool
	// Library is where a native engine is found, for work that needs one.
	Library string
	// Command is the program to time, for work that starts one.
	Command []string
}

// A Report describes the first steps.
type Report struct {
	// Result must agree with that of the other sides.
	Result []float64 `json:",omitempty"`
	// Figures holds whatever else a side measures, by name.
	Figures map[string]float64 `json:",omitempty"`
}

// A Job is work that is ready to be timed.
type Job struct {
	Report
	Step func() error
	// Latency stands in for Step where only a part of the work counts.
	Latency func() (time.Duration, error)
	// Check, if set, reports after each round what went wrong in it.
	Check func() error
}

// Time runs so many steps.
func (j Job) Time(steps int) (total time.Duration, err error) {
	if j.Latency != nil {
		for i := 0; i < steps && err == nil; i++ {
			var took time.Duration
			took, err = j.Latency()
			total += took
		}
		return total, err
	}
	start := time.Now()
	for i := 0; i < steps && err == nil; i++ {
		err = j.Step()
	}
	return time.Since(start), err
}

// Serve speaks the protocol until its input ends.
func Serve(versions string, prepare func(Order) (Job, error)) error {
	receive, send := json.NewDecoder(os.Stdin).Decode, json.NewEncoder(os.Stdout).Encode
	var o Order
	if err := errors.Join(send(Greeting{versions}), receive(&o)); err != nil {
		return err
	}
	j, err := prepare(o)
	for reply := any(j.Report); err == nil; {
		var steps int
		if err := errors.Join(send(reply), receive(&steps)); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var took time.Duration
		if took, err = j.Time(steps); err == nil && j.Check != nil {
			err = j.Check()
		}
		reply = took.Seconds()
	}
	return err
}

// Works maps names to functions that take an order's sizes.
type Works map[string]func(sizes []int) (Job, error)

// Main is the main function of a Go peer that measures the given module.
func Main(module string, works Works) {
	var version string
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range info.Deps {
			if m.Path == module {
				version = m.Path + " " + m.Version
			}
		}
	}
	if err := Serve(version, func(o Order) (Job, error) {
		if works[o.Work] == nil {
			return Job{}, fmt.Errorf("there is no work %q", o.Work)
		}
		return works[o.Work](o.Sizes)
	}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
