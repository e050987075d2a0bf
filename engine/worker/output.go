package worker

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"regexp"
	"strings"

	"github.com/ebbml/ebb/internal/op"
)

const maxLineBytes = 4 << 10

// An output turns what a worker prints into records of the server's log, which may be JSON.
type output struct {
	log     *slog.Logger
	level   slog.Level
	partial []byte
	// lastWords is the first line that said why the process was ending.
	lastWords string
}

func (o *output) Write(text []byte) (int, error) {
	for part := range bytes.Lines(text) {
		o.partial = append(o.partial, part[:min(len(part), maxLineBytes-len(o.partial))]...)
		if bytes.HasSuffix(part, []byte("\n")) {
			o.endLine()
		}
	}
	return len(text), nil
}

// fatal matches what C++ prints for an exception that nothing catches, and Go for a signal or a fault.
var fatal = regexp.MustCompile(`^(?:what\(\):\s+(.+)|((?:SIG[A-Z]+|fatal error|panic): .+))`)

func (o *output) endLine() {
	line := strings.TrimSpace(string(o.partial))
	if o.partial = o.partial[:0]; line == "" {
		return
	}
	level := o.level
	if strings.HasPrefix(line, "frame #") { // libtorch prints its stack with every error
		level = slog.LevelDebug
	}
	o.log.Log(context.Background(), level, "worker output", "text", line)
	if m := fatal.FindStringSubmatch(line); m != nil && o.lastWords == "" {
		o.lastWords, o.level = m[1]+m[2], slog.LevelDebug // hundreds of lines of stacks follow
	}
}

// explainCrash is for a process that has ended. The error blames the inputs where only
// values in a tensor can be the cause.
func (o *output) explainCrash(state *os.ProcessState) error {
	if o.endLine(); o.lastWords == "" {
		o.lastWords = state.String()
	}
	message := "the engine crashed: " + o.lastWords
	switch {
	case strings.Contains(message, "SIGFPE"), strings.Contains(message, "floating point exception"):
		return op.BlameInputs(errors.New("the engine crashed on an integer division that overflows, or is by zero (SIGFPE)"))
	case strings.Contains(message, "index out of bounds"):
		return op.BlameInputs(errors.New(message))
	}
	return errors.New(message)
}
