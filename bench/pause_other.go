//go:build !unix

package main

import (
	"os"
	"os/exec"
	"time"
)

func isolate(*exec.Cmd) {}

// pause outwaits OpenMP's threads, which spin for up to 200 ms.
func pause(*os.Process) { time.Sleep(250 * time.Millisecond) }

func resume(*os.Process) {}

func kill(p *os.Process) { _ = p.Kill() }
