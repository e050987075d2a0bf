package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"regexp"
	"slices"

	"github.com/ebbml/ebb"
	"github.com/ebbml/ebb/bench/internal/worker"
)

const (
	sweepRounds = 5
	// sweepRound is the seconds for which a side repeats a case in a round.
	sweepRound = 0.003
	// sweepSample is the most elements of a result that are compared.
	sweepSample = 1009
)

// A sweepTiming holds each side's seconds for one call, in its best round.
type sweepTiming struct {
	name       string
	ours, peer float64
}

func (t sweepTiming) speed() float64 { return t.peer / t.ours }

// sweep times single operations on one thread: ebb's in this process, and PyTorch's in one other.
func sweep(ctx context.Context, set *settings) error {
	wanted, err := regexp.Compile(set.cases)
	if err != nil {
		return fmt.Errorf("--cases: %w", err)
	}
	cases := slices.DeleteFunc(sweepCases(), func(c sweepCase) bool { return !wanted.MatchString(c.name()) })
	if len(cases) == 0 {
		return fmt.Errorf("no case matches %q; --sweep --list names them", set.cases)
	}
	if set.list {
		for _, c := range cases {
			fmt.Printf("%-40s %s\n", c.name(), c.torch)
		}
		return nil
	}
	ebb.SetThreads(1)
	order := worker.Order{Threads: 1}
	cmd, err := python("peer_sweep.py")(ctx, &set.installs, &order)
	if err != nil {
		return err
	}
	// Otherwise glibc may return each result's pages to the system, and PyTorch would be timed on page faults.
	cmd.Env = append(cmd.Env, "MALLOC_MMAP_THRESHOLD_=33554432", "MALLOC_TRIM_THRESHOLD_=1073741824")
	peer, err := start(cmd, order, &sample{}, false)
	if err != nil {
		return fmt.Errorf("PyTorch: %w", err)
	}
	defer peer.stop()

	var timings []sweepTiming
	var failures []error
	for _, c := range cases {
		s := ebb.NewScope()
		t, err := c.measure(s, peer, set.sweepRounds())
		if err = errors.Join(err, s.Close()); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", c.name(), err))
		} else {
			timings = append(timings, t)
		}
		if peer.cmd.ProcessState != nil {
			return errors.Join(failures...)
		}
	}
	switch {
	case set.quick:
		fmt.Fprintf(os.Stderr, "%d cases agree\n", len(timings))
	case set.print || set.cases != "" || len(failures) > 0:
		fmt.Print(sweepTable(timings), "\n", sweepSummary(timings))
	default:
		fmt.Print(sweepSummary(timings))
		return publishSweep(set.docs, timings, fmt.Sprintf("commit %s, beside PyTorch %s, on %s", describeCommit(ctx), peer.Versions, describeMachine()))
	}
	return errors.Join(failures...)
}

func (set *settings) sweepRounds() int {
	if set.quick {
		return 0
	}
	return choose(set.rounds > 0, set.rounds, sweepRounds)
}

// measure checks that the sides agree, and then times them in turn.
func (c sweepCase) measure(s ebb.Scope, peer *process, rounds int) (sweepTiming, error) {
	t := sweepTiming{c.name(), math.Inf(1), math.Inf(1)}
	call, operands := c.prepare(s)
	got, err := call.sample(s)
	if err != nil {
		return t, err
	}
	var want worker.Report
	if err := peer.ask(map[string]any{"Call": c.torch, "Type": c.dtype.String(), "Operands": operands, "Sample": sweepSample}, &want); err != nil {
		return t, err
	}
	if err := c.compare(got, want.Result); err != nil {
		return t, err
	}
	ours := job{Step: call.step}
	steps := func(seconds float64) int { return int(sweepRound/seconds) + 1 }
	for range rounds {
		n := steps(t.ours)
		took, _ := ours.Time(n) // an error stays on the scope
		t.ours = min(t.ours, took.Seconds()/float64(n))
		seconds, err := peer.time(steps(t.peer))
		if err != nil {
			return t, err
		}
		t.peer = min(t.peer, seconds)
	}
	return t, nil
}

// A sweepCall is an operation with its arguments.
type sweepCall struct {
	function reflect.Value
	args     []reflect.Value
}

func (c sweepCase) prepare(s ebb.Scope) (call sweepCall, operands []operand) {
	args := c.args
	call.function = reflect.ValueOf(s).MethodByName(c.operation)
	if f, ok := sweptFunctions[c.operation]; ok {
		call.function, args = reflect.ValueOf(f), append([]any{s}, args...)
	}
	operands = []operand{}
	tensor := func(o operand) ebb.Tensor {
		dtype := c.dtype
		if o.Type != "" {
			dtype = choose(o.Type == ebb.Bool.String(), ebb.Bool, ebb.Int64)
		}
		o.Type = dtype.String()
		operands = append(operands, o)
		return o.tensor(s, dtype, len(operands))
	}
	signature := call.function.Type()
	for i, arg := range args {
		switch a := arg.(type) {
		case operand:
			arg = tensor(a)
		case transposed:
			arg = s.Transpose(tensor(operand(a)))
		case ownType:
			arg = c.dtype
		}
		last := signature.NumIn() - 1
		param := signature.In(min(i, last))
		if signature.IsVariadic() && i >= last {
			param = param.Elem()
		}
		call.args = append(call.args, reflect.ValueOf(arg).Convert(param))
	}
	return call, operands
}

func (o operand) tensor(s ebb.Scope, dtype ebb.DType, seed int) ebb.Tensor {
	values := filled(s, ebb.Float32, o.Shape, func(i int) float32 {
		v := o.Low + float64((o.High-o.Low)*float64(worker.Noise(seed, i)))/65536
		return float32(choose(dtype.IsFloat(), v, math.Floor(v)))
	})
	defer values.Release()
	return s.Cast(values, dtype)
}

func (c sweepCall) step() error {
	for _, result := range c.function.Call(c.args) {
		result.Interface().(ebb.Tensor).Release()
	}
	return nil
}

// sample returns evenly spaced elements of the first result, or of the operand that the call writes.
func (c sweepCall) sample(s ebb.Scope) (sample []float64, _ error) {
	result := append(c.function.Call(c.args), c.args[0])[0].Interface().(ebb.Tensor)
	values, err := ebb.ToSlice[float64](s.Cast(result, ebb.Float64))
	for i := range min(len(values), sweepSample) {
		sample = append(sample, values[i*len(values)/min(len(values), sweepSample)])
	}
	return sample, err
}

// compare holds random results to the same mean and spread, and others to the same elements.
func (c sweepCase) compare(got, want []float64) error {
	if len(got) != len(want) || len(got) == 0 {
		return fmt.Errorf("ebb gave %d values, and PyTorch %d", len(got), len(want))
	}
	tolerance := map[ebb.DType]float64{ebb.Float64: 1e-10, ebb.Float32: 1e-3, ebb.Float16: 4e-3, ebb.BFloat16: 3e-2}[c.dtype]
	if _, random := c.args[0].(*ebb.Generator); random {
		got, want, tolerance = moments(got), moments(want), 0.3
	}
	scale := 0.0
	for _, v := range want {
		scale += math.Abs(v) / float64(len(want))
	}
	for i := range got {
		if !(math.Abs(got[i]-want[i]) <= tolerance*(scale+math.Abs(want[i]))) {
			return fmt.Errorf("value %d is %v, and %v in PyTorch", i, got[i], want[i])
		}
	}
	return nil
}

// moments returns the mean and the standard deviation.
func moments(values []float64) []float64 {
	var mean, square float64
	for _, v := range values {
		mean, square = mean+v/float64(len(values)), square+v*v/float64(len(values))
	}
	return []float64{mean, math.Sqrt(square - mean*mean)}
}
