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
	// truncationsNamed is how many truncated texts are reported one by one.
	truncationsNamed = 10
)

// An embedProgress reports how far ebb embed is, and which texts it truncated.
type embedProgress struct {
	out              io.Writer
	size             int64 // of the input, or -1
	maxTokens        int
	quiet            bool
	bar              *progressbar.ProgressBar
	due              time.Time
	line             int // where the last text started
	texts, truncated int
}

// newEmbedProgress, if quiet, reports only truncation.
func newEmbedProgress(out io.Writer, size int64, maxTokens int, quiet bool) *embedProgress {
	p := &embedProgress{out: out, size: size, maxTokens: maxTokens, quiet: quiet, due: time.Now().Add(firstProgressWait)}
	if !quiet && size != 0 && onTerminal(out) {
		p.bar = progressbar.NewOptions64(size,
			progressbar.OptionSetWriter(out),
			progressbar.OptionSetWidth(20),
			progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionClearOnFinish(),
		)
	}
	return p
}

func (p *embedProgress) count(line int, truncated bool) {
	if p.line, p.texts = line, p.texts+1; !truncated {
		return
	}
	if p.truncated++; p.truncated <= truncationsNamed {
		p.say("line %d was truncated: the model reads %d tokens at most", line, p.maxTokens)
	}
}

func (p *embedProgress) say(format string, args ...any) {
	p.clear()
	fmt.Fprintf(p.out, "ebb: %s\n", fmt.Sprintf(format, args...))
}

func (p *embedProgress) show(offset int64) {
	switch {
	case p.bar != nil:
		p.bar.Describe(fmt.Sprintf("%d texts", p.texts))
		_ = p.bar.Set64(offset) // a bar that cannot be drawn should not stop the work
	case !p.quiet && !time.Now().Before(p.due):
		p.due = time.Now().Add(laterProgressWait)
		share := ""
		if p.size > 0 {
			share = fmt.Sprintf(" (%d%%)", min(100*offset/p.size, 100))
		}
		fmt.Fprintf(p.out, "ebb: embedded up to line %d%s\n", p.line, share)
	}
}

func (p *embedProgress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

func (p *embedProgress) finish() {
	if p.clear(); p.truncated > truncationsNamed {
		fmt.Fprintf(p.out, "ebb: in all, %d of %d texts were truncated\n", p.truncated, p.texts)
	}
}
