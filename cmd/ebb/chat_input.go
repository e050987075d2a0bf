package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/ebbml/ebb/internal/files/records"
)

// readPrompt returns "" if there is no PROMPT.
func readPrompt(cmd *cobra.Command, args []string) (prompt string, err error) {
	if len(args) == 0 {
		return "", nil
	}
	if prompt = args[0]; prompt == "-" {
		if prompt, err = readWhole(cmd.Context(), cmd.InOrStdin()); err != nil {
			return "", fmt.Errorf("standard input: %w", err)
		}
	}
	switch {
	case strings.TrimSpace(prompt) == "":
		return "", usagef("the prompt is empty")
	case !utf8.ValidString(prompt):
		return "", usagef("the prompt is not valid UTF-8")
	}
	return asTyped(prompt), nil
}

// asTyped is readWhole for an argument, which may be "$(cat FILE)".
func asTyped(text string) string {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
	return strings.TrimRight(text, "\n")
}

// readWhole gives the same text however a file's lines end.
func readWhole(ctx context.Context, source io.Reader) (string, error) {
	r, err := interruptibly(ctx, func() (record, error) {
		return (&wholeReader{text: records.WithLineFeeds(records.Decode(bufio.NewReader(source)))}).read()
	}, nil)
	return strings.TrimRight(r.text, "\n"), cmp.Or(err, r.err)
}

// fromLines takes each line that is not blank as a turn. A turn that fails ends the
// conversation, since the later ones depend on it.
func (t *talk) fromLines(ctx context.Context, source io.Reader) error {
	feed, err := interruptibly(ctx, func() (*records.Feed, error) { return records.NewFeed(records.Decode(bufio.NewReader(source))), nil }, nil)
	for number := 1; err == nil; number++ {
		var line string
		if line, err = interruptibly(ctx, feed.Line, nil); errors.Is(err, io.EOF) {
			return nil
		}
		if err = cmp.Or(err, records.CheckUTF8(line)); err == nil && strings.TrimSpace(line) != "" {
			err = t.turn(ctx, strings.TrimSuffix(line, "\n"))
		}
		if err != nil {
			return fmt.Errorf("standard input, line %d: %w", number, err)
		}
	}
	return err
}

// onTerminal goes on after a turn that fails, or that Ctrl-C stops.
func (t *talk) onTerminal(ctx context.Context) error {
	fmt.Fprintln(t.stderr, "Ctrl-C stops a reply, and Ctrl-D ends the conversation.")
	signal.Reset(os.Interrupt) // so that it no longer cancels ctx
	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{joinPastedLines(bufio.NewReader(os.Stdin)), t.stderr}, "> ")
	for ctx.Err() == nil {
		turn, stop := signal.NotifyContext(ctx, os.Interrupt)
		line, err := editLine(turn, editor)
		if err != nil {
			stop()
			if fmt.Fprintln(t.stderr); errors.Is(err, io.EOF) {
				return nil
			}
			return err
		}
		if strings.TrimSpace(line) != "" {
			if err := t.turn(turn, line); err != nil && turn.Err() == nil {
				fmt.Fprintln(t.stderr, "ebb:", err)
			}
			fmt.Fprintln(t.stderr)
		}
		stop()
	}
	return ctx.Err()
}

func editLine(ctx context.Context, editor *term.Terminal) (string, error) {
	fd := int(os.Stdin.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, before) }()
	if width, height, _ := term.GetSize(int(os.Stderr.Fd())); width > 0 {
		_ = editor.SetSize(width, height)
	}
	editor.SetBracketedPasteMode(true)
	defer editor.SetBracketedPasteMode(false)
	line, err := interruptibly(ctx, editor.ReadLine, nil)
	return strings.ReplaceAll(line, pastedLineEnd, "\n"), err
}

// pastedLineEnd is Unicode's symbol for a newline.
const pastedLineEnd = "␤"

// joinPastedLines keeps a pasted text on one line, so that it is one message.
func joinPastedLines(keys io.ByteReader) io.Reader {
	const startPaste, endPaste = "\x1b[200~", "\x1b[201~"
	recent, pasting := "", false
	return records.ReaderFunc(func(p []byte) (int, error) {
		b, err := keys.ReadByte()
		if err != nil {
			return 0, err
		}
		key := string([]byte{b})
		recent = recent[max(len(recent)+1-len(startPaste), 0):] + key
		if pasting = recent == startPaste || pasting && recent != endPaste; pasting && (b == '\r' || b == '\n') {
			key = pastedLineEnd
		}
		return copy(p, key), nil
	})
}
