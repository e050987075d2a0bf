package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/ebbml/ebb/bench/internal/worker"
)

// A process is a running worker. It is paused between its rounds, so that its spinning
// threads, compiler and collector take nothing from the next side.
type process struct {
	*sample
	result []float64
	steps  int // in a round
	rounds int

	cmd    *exec.Cmd
	in     io.Writer
	out    *json.Decoder
	stderr bytes.Buffer
}

// start returns once the worker has done its first step.
func start(cmd *exec.Cmd, o worker.Order, into *sample, trace bool) (*process, error) {
	p := &process{sample: into, cmd: cmd}
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.in, p.out, cmd.Stderr, cmd.WaitDelay = in, json.NewDecoder(out), &p.stderr, time.Second
	isolate(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	var greeting worker.Greeting
	if err := p.out.Decode(&greeting); err != nil {
		return nil, p.fail(err)
	}
	// This makes Linux forget any peak from loading the library.
	_ = os.WriteFile(p.procFile("clear_refs"), []byte("5"), 0)
	p.Versions, p.LoadedBytes = greeting.Versions, p.memory(residentNow)
	if trace {
		defer p.trace()()
	}
	var report worker.Report
	if err := p.ask(o, &report); err != nil {
		return nil, err
	}
	p.result, p.Figures = report.Result, report.Figures
	return p, nil
}

func (p *process) ask(question, answer any) error {
	resume(p.cmd.Process)
	err := json.NewEncoder(p.in).Encode(question)
	if err == nil {
		err = p.out.Decode(answer)
	}
	if err != nil {
		return p.fail(err)
	}
	pause(p.cmd.Process)
	p.PeakBytes = p.memory(residentPeak)
	return nil
}

// fail stops the worker, shows all that it said, and returns its last words.
func (p *process) fail(cause error) error {
	p.stop()
	said := strings.TrimSpace(p.stderr.String())
	if said == "" {
		return fmt.Errorf("it gave no answer (%v): %w", p.cmd.ProcessState, cause)
	}
	fmt.Fprintln(os.Stderr, said)
	lines := strings.Split(said, "\n")
	for strings.HasPrefix(lines[len(lines)-1], "\t") { // a stack trace
		lines = lines[:len(lines)-1]
	}
	return fmt.Errorf("it stopped with %q", lines[len(lines)-1])
}

// time returns the seconds that one of so many steps takes.
func (p *process) time(steps int) (seconds float64, err error) {
	err = p.ask(steps, &seconds)
	return seconds / float64(steps), err
}

// stop waits, so that the next row has the machine to itself.
func (p *process) stop() {
	if p.cmd.ProcessState == nil { // or another process may have its id by now
		kill(p.cmd.Process)
	}
	_ = p.cmd.Wait() // a failure has shown as a missing answer
}

// trace records resident size over time, until the function that it returns is called.
func (p *process) trace() (stop func()) {
	began, stopped, done := time.Now(), make(chan struct{}), make(chan struct{})
	record := func() {
		p.Trace = append(p.Trace, point{time.Since(began).Round(10 * time.Microsecond).Seconds(), (p.memory(residentNow) - p.LoadedBytes) >> 10})
	}
	go func() {
		defer close(done)
		for {
			record()
			select {
			case <-stopped:
				record()
				return
			case <-time.After(time.Millisecond + time.Since(began)/25): // even on a logarithmic axis
			}
		}
	}()
	return func() { close(stopped); <-done }
}

var (
	residentNow  = regexp.MustCompile(`VmRSS:\s*(\d+)`)
	residentPeak = regexp.MustCompile(`VmHWM:\s*(\d+)`)
)

// memory is in bytes, and is 0 on systems other than Linux.
func (p *process) memory(field *regexp.Regexp) int64 {
	kib, _ := strconv.ParseInt(fileField(p.procFile("status"), field), 10, 64)
	return kib << 10
}

func (p *process) procFile(name string) string {
	return fmt.Sprintf("/proc/%d/%s", p.cmd.Process.Pid, name)
}

// fileField returns what a pattern's group matches in a file, or "".
func fileField(path string, pattern *regexp.Regexp) string {
	text, _ := os.ReadFile(path)
	if match := pattern.FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}
