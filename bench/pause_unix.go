//go:build unix

package main

import (
	"os"
	"os/exec"
	"syscall"
)

// isolate gives a worker its own process group. When the shell that started a group
// exits while a member is suspended, the kernel hangs up on all of them.
func isolate(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

// These reach the worker's whole group, and so any server that it has started. A worker that
// has died shows as a missing answer, so the errors are dropped.

func pause(p *os.Process)  { _ = syscall.Kill(-p.Pid, syscall.SIGSTOP) }
func resume(p *os.Process) { _ = syscall.Kill(-p.Pid, syscall.SIGCONT) }
func kill(p *os.Process)   { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) }
