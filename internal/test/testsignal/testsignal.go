// Package testsignal tests how a command ends when it is sent SIGTERM.
package testsignal

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

const argsKey = "EBB_TEST_MAIN_ARGS"

// Terminate runs main in another process, and sends it SIGTERM once a line of its
// output has the cue. The command must then say that it was interrupted, and exit with
// 130. Its standard input has one line and stays open. The process runs the calling
// test again as far as this call.
func Terminate(t *testing.T, main func(), cue string, args ...string) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send SIGTERM")
	}
	if given, child := os.LookupEnv(argsKey); child {
		os.Args = strings.Split("main\n"+given, "\n")
		main()
		return
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	// The process exits before its test can remove its folders.
	cmd.Env = append(os.Environ(), argsKey+"="+strings.Join(args, "\n"), "TMPDIR="+t.TempDir())
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	stdin, err := cmd.StdinPipe()
	check(err)
	output, err := cmd.StdoutPipe()
	check(err)
	cmd.Stderr = cmd.Stdout
	check(cmd.Start())
	_, err = io.WriteString(stdin, "tide\n")
	check(err)

	var said strings.Builder
	sent := false
	for lines := bufio.NewScanner(output); lines.Scan(); {
		said.WriteString(lines.Text() + "\n")
		if !sent && strings.Contains(lines.Text(), cue) {
			check(cmd.Process.Signal(syscall.SIGTERM))
			sent = true
		}
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 || !strings.Contains(said.String(), "interrupted") {
		t.Fatalf("the command ended with %v, after:\n%s", err, &said)
	}
}
