// Command ebb runs models and looks into tensor files. Run "ebb help" for its
// subcommands.
//
// Results go to standard output, and progress and errors to standard error. The
// exit code is 2 for a mistake on the command line, 1 for any other error, and
// 130 after Ctrl-C or SIGTERM.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ebbml/ebb/cmd/internal/version"
	"github.com/ebbml/ebb/engine/worker"
)

func subcommands() []*cobra.Command {
	return []*cobra.Command{
		answerCommand(),
		chatCommand(),
		classifyCommand(),
		devicesCommand(),
		embedCommand(),
		enginesCommand(),
		entitiesCommand(),
		generateCommand(),
		inspectCommand(),
		plotCommand(),
		rerankCommand(),
		runCommand(),
		serveCommand(),
	}
}

const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

func main() {
	worker.Main()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second Ctrl-C kills the process.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// run runs one command line, and returns its exit code.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	stderr = &downloadMeter{out: stderr}
	root := &cobra.Command{
		Use:   "ebb",
		Short: "Run models in flat memory",
		Example: `  ebb chat "Why are there two tides a day?"
  ebb generate --search contrastive "The tide goes out and"
  ebb embed --output vectors.npy lines.txt
  ebb classify photo.jpg
  ebb answer "Who signed it?" letter.txt
  ebb run model.onnx --input x=x.npy --output y.npz
  source <(ebb completion bash)`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	// An error from before a subcommand starts is about its flags or arguments,
	// unless it is a failure to print.
	started := false
	for _, sub := range subcommands() {
		work := sub.RunE
		sub.RunE = func(cmd *cobra.Command, args []string) error {
			started = true
			return work(cmd, args)
		}
		completeFilesSparingly(sub)
		root.AddCommand(sub)
	}
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)
	addHelpAndCompletion(root)

	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(stderr, "ebb: interrupted")
		return exitInterrupted
	case !started && !errors.As(err, new(*fs.PathError)) || errors.As(err, new(usageError)):
		fmt.Fprintf(stderr, "ebb: %v\nRun '%s --help' for usage.\n", err, cmd.CommandPath())
		return exitUsage
	}
	// The library's own errors start with its name too, wrapped or not.
	fmt.Fprintln(stderr, strings.Replace("ebb: "+suggestONNXRuntime(err).Error(), ": ebb: ", ": ", 1))
	return exitFailure
}

// addHelpAndCompletion adds cobra's own subcommands, which would take an unknown
// topic or shell as a call for help, and succeed.
func addHelpAndCompletion(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, sub := range root.Commands() {
		switch sub.Name() {
		case "help":
			sub.Args = func(_ *cobra.Command, topic []string) error {
				_, _, err := root.Find(topic)
				return err
			}
		case "completion":
			sub.Short = "Print a script that completes ebb's command lines in a shell"
			sub.Example = "  source <(ebb completion bash)\n  ebb completion fish > ~/.config/fish/completions/ebb.fish"
			sub.RunE = func(*cobra.Command, []string) error { return nil }
			sub.Args = expectArgs(1, 0, "a shell: bash, fish, powershell or zsh") // a known one is a subcommand
		}
	}
}

// A usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
