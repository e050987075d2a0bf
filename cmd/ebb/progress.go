package main

import (
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
)

const (
	// Where there is no bar, progress is a line after the first wait, and after each of
	// the second.
	firstProgressWait = time.Second
	laterProgressWait = 10 * time.Second
	// textsNamed is how many truncated texts, and how many bad ones, are reported one by one.
	textsNamed = 10
)

// A progress reports how far a subcommand is in its input, and which texts were truncated
// or failed.
type progress struct {
	out                      io.Writer
	verb                     string // what was done to the texts, such as "embedded"
	maxTokens                int    // 0 if it is not known
	quiet                    bool   // report only on texts that were truncated or failed
	size                     int64  // of the current input, or -1
	bar                      *progressbar.ProgressBar
	due                      time.Time
	last                     string // where the last text started
	texts, truncated, failed int
}

// start begins an input of this size.
func (p *progress) start(size int64) {
	if p.due.IsZero() {
		p.due = time.Now().Add(firstProgressWait)
	}
	p.clear()
	p.size, p.bar = size, nil
	if !p.quiet && size != 0 && onTerminal(p.out) {
		p.bar = progressbar.NewOptions64(size,
			progressbar.OptionSetWriter(p.out),
			progressbar.OptionSetWidth(20),
			progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish(),
		)
	}
}

func (p *progress) count(where string, truncated bool) {
	if p.last, p.texts = where, p.texts+1; !truncated {
		return
	}
	switch p.truncated++; {
	case p.truncated > textsNamed:
	case p.maxTokens == 0:
		p.say("%s was truncated", where)
	default:
		p.say("%s was truncated: the model reads %d tokens at most", where, p.maxTokens)
	}
}

func (p *progress) fail(err error) {
	if p.texts, p.failed = p.texts+1, p.failed+1; p.failed <= textsNamed {
		p.say("%v", err)
	}
}

func (p *progress) say(format string, args ...any) {
	p.clear()
	fmt.Fprintf(p.out, "ebb: %s\n", fmt.Sprintf(format, args...))
}

func (p *progress) show(offset int64) {
	switch {
	case p.bar != nil:
		p.bar.Describe(fmt.Sprintf("%d texts", p.texts))
		_ = p.bar.Set64(offset) // a bar that cannot be drawn should not stop the work
	case !p.quiet && p.last != "" && !time.Now().Before(p.due):
		p.due = time.Now().Add(laterProgressWait)
		share := ""
		if p.size > 0 {
			share = fmt.Sprintf(" (%d%%)", min(100*offset/p.size, 100))
		}
		fmt.Fprintf(p.out, "ebb: %s up to %s%s\n", p.verb, p.last, share)
	}
}

func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

func (p *progress) finish() {
	if p.clear(); p.truncated > textsNamed {
		fmt.Fprintf(p.out, "ebb: in all, %d of %d texts were truncated\n", p.truncated, p.texts)
	}
}
