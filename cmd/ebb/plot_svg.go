package main

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/ebbml/ebb/internal/mem"
)

// The layout, in pixels.
const (
	pictureWidth                        = 960
	pictureMargin                       = 24
	chartLeft, chartRight               = 84, pictureWidth - 36
	chartTop, chartBottom               = 92, 352
	tableTop, tableRowHeight, tableRows = 416, 22, 8
)

// headroom leaves room for the peak's label.
const headroom = 1.12

const pictureStyle = `text{font:13px "Helvetica Neue",Arial,sans-serif;fill:#1f2933}
.title{font-size:18px}.title,.head,.peak{font-weight:bold}.note{fill:#616e7c}.peak{fill:#c2410c}
.code{font:12px Menlo,Consolas,monospace}.end{text-anchor:end}.middle{text-anchor:middle}
.grid{stroke:#e4e7eb}.axis{stroke:#7b8794}.high{fill:#a9cbec}.low{fill:#3274b5}.mark{fill:#c2410c}`

type picture struct {
	bytes.Buffer
	*timeline
	// top and right are the bytes and the time at the ends of the axes.
	top, right float64
}

// drawTimeline draws a panel for each device that held anything.
func drawTimeline(w io.Writer, ts timelines) error {
	if len(ts) > 1 && ts[0].peak == 0 {
		ts = ts[1:]
	}
	var panels bytes.Buffer
	var height float64
	var peak int64
	for _, t := range ts {
		p := &picture{timeline: t, right: max(t.end, 1)}
		bottom := p.draw()
		fmt.Fprintf(&panels, "<g transform=\"translate(0 %g)\">\n%s</g>\n", height, p.Bytes())
		height, peak = height+bottom+pictureMargin, max(peak, t.peak)
	}
	_, err := fmt.Fprintf(w, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%g" viewBox="0 0 %[1]d %[2]g" role="img">
<title>Live tensor memory, with a peak of %s</title>
<style>%s</style>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, pictureWidth, height, mem.FormatBytes(peak), pictureStyle, &panels)
	return err
}

// draw returns the height of the last line.
func (p *picture) draw() float64 {
	t, title := p.timeline, "Live tensor memory"
	if t.device != "" {
		title += " on " + shorten(t.device, 32)
	}
	p.text(pictureMargin, 34, "title", title)
	p.text(pictureMargin, 56, "note", fmt.Sprintf("A peak of %s in a run of %s, which ended with %s live.",
		mem.FormatBytes(t.peak), formatMicros(t.end), mem.FormatBytes(t.live)))
	p.drawAxes()
	p.drawArea("high", func(c column) int64 { return c.high })
	p.drawArea("low", func(c column) int64 { return c.low })
	p.drawLegend()
	y := float64(tableTop - tableRowHeight)
	if t.peak > 0 {
		p.drawPeak()
		y = p.drawHolders()
	}
	y += 10
	for _, note := range t.notes() {
		y += 18
		p.text(pictureMargin, y, "note", note)
	}
	return y
}

func (t *timeline) notes() []string {
	notes := []string{"Weights from files and borrowed slices are not counted."}
	if t.untracked > 0 {
		notes = append(notes, fmt.Sprintf("Nor is the %s that was allocated before tracking began.", mem.FormatBytes(t.untracked)))
	}
	if t.merged > 0 {
		notes = append(notes, fmt.Sprintf("The trace's writer fell behind, so %s changes were merged. The peak is exact.", humanize.Comma(t.merged)))
	}
	return notes
}

func (p *picture) x(micros float64) float64 {
	return chartLeft + (chartRight-chartLeft)*min(micros/p.right, 1)
}

func (p *picture) y(bytes float64) float64 { return chartBottom - (chartBottom-chartTop)*bytes/p.top }

func (p *picture) drawAxes() {
	size := max(float64(p.peak), 64)
	unit, name := pickUnit(size, 1024, "B", "KiB", "MiB", "GiB", "TiB", "PiB")
	step := tickStep(size/unit, 7)
	p.top = size * headroom
	for i := 0.0; i*step*unit <= p.top; i++ {
		y := p.y(i * step * unit)
		p.line("grid", chartLeft, y, chartRight, y)
		p.text(chartLeft-8, y+4, "note end", formatTick(i*step, name))
	}
	unit, name = pickUnit(p.right, 1000, "µs", "ms", "s")
	if p.right >= 3*3600e6 {
		unit, name = 3600e6, "h"
	} else if p.right >= 10*60e6 {
		unit, name = 60e6, "min"
	}
	step = tickStep(p.right/unit, 10)
	for i := 0.0; i*step*unit <= p.right; i++ {
		x := p.x(i * step * unit)
		p.line("axis", x, chartBottom, x, chartBottom+5)
		p.text(x, chartBottom+21, "note middle", formatTick(i*step, name))
	}
	p.line("axis", chartLeft, chartBottom, chartRight, chartBottom)
}

func pickUnit(value, base float64, names ...string) (unit float64, name string) {
	for unit = 1; len(names) > 1 && value >= unit*base; names = names[1:] {
		unit *= base
	}
	return unit, names[0]
}

// tickStep returns the least of 1, 2, 5, 10 and so on that covers value in most steps.
func tickStep(value, most float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(value/most)))
	for _, digit := range []float64{1, 2, 5} {
		if digit*power*most >= value {
			return digit * power
		}
	}
	return 10 * power
}

func formatTick(value float64, unit string) string {
	if value == 0 {
		return "0"
	}
	return strconv.FormatFloat(value, 'g', 6, 64) + " " + unit
}

func formatMicros(micros float64) string {
	unit, name := pickUnit(micros, 1000, "µs", "ms", "s")
	return humanize.FtoaWithDigits(micros/unit, 2) + " " + name
}

func (p *picture) drawArea(class string, level func(column) int64) {
	fmt.Fprintf(p, `<path class="%s" d="M%d %d`, class, chartLeft, chartBottom)
	last := int64(0)
	for i, c := range p.columns {
		if level(c) != last {
			last = level(c)
			fmt.Fprintf(p, "H%.1fV%.1f", p.x(float64(i)*p.step), p.y(float64(last)))
		}
	}
	fmt.Fprintf(p, `H%.1fV%dZ"/>`+"\n", p.x(p.end), chartBottom)
}

func (p *picture) drawLegend() {
	const x = chartRight - 180
	p.rect("high", x, 23, 12, 12)
	p.text(x+18, 34, "note", "highest in each "+formatMicros(p.step))
	p.rect("low", x, 45, 12, 12)
	p.text(x+18, 56, "note", "lowest in each "+formatMicros(p.step))
}

func (p *picture) drawPeak() {
	x, y := p.x(p.peakAt), p.y(float64(p.peak))
	fmt.Fprintf(p, `<circle class="mark" cx="%.1f" cy="%.1f" r="4"/>`+"\n", x, y)
	class := "peak"
	if x > (chartLeft+chartRight)/2 {
		class += " end"
	}
	p.text(x, y-10, class, fmt.Sprintf("%s at %s", mem.FormatBytes(p.peak), formatMicros(p.peakAt)))
}

// drawHolders returns the height of the last row.
func (p *picture) drawHolders() (y float64) {
	const barWidth, bytesAt, countAt, opAt, tensorAt, lineAt = 130, 244, 322, 346, 466, 716
	y = tableTop
	p.text(pictureMargin, y, "head", "What held the peak")
	p.text(bytesAt, y, "note end", "size")
	p.text(countAt, y, "note end", "storages")
	p.text(opAt, y, "note", "operation")
	p.text(tensorAt, y, "note", "tensor")
	p.text(lineAt, y, "note", "line")
	p.line("grid", pictureMargin, y+7, chartRight, y+7)
	y += 4
	row := func(bytes int64, count int) {
		y += tableRowHeight
		p.rect("mark", pictureMargin, y-10, max(barWidth*float64(bytes)/float64(p.peak), 1), 11)
		p.text(bytesAt, y, "end", mem.FormatBytes(bytes))
		p.text(countAt, y, "end", humanize.Comma(int64(count)))
	}
	holders := p.holders()
	shown := len(holders)
	if shown > tableRows {
		shown = tableRows - 1
	}
	for _, h := range holders[:shown] {
		row(h.bytes, h.count)
		tensor := h.largest.tensor
		if h.mixed {
			tensor += " and others"
		}
		folders := strings.Split(h.line, "/")
		p.text(opAt, y, "code", shorten(h.op, 15))
		p.text(tensorAt, y, "code", shorten(tensor, 33))
		p.text(lineAt, y, "code", shorten(strings.Join(folders[max(len(folders)-2, 0):], "/"), 32))
	}
	if rest := holders[shown:]; len(rest) > 0 {
		var sum holder
		for _, h := range rest {
			sum.bytes, sum.count = sum.bytes+h.bytes, sum.count+h.count
		}
		row(sum.bytes, sum.count)
		p.text(opAt, y, "note", fmt.Sprintf("%d more", len(rest)))
	}
	return y
}

// shorten cuts the middle out of a text that is longer than its column.
func shorten(text string, most int) string {
	runes := []rune(text)
	if len(runes) <= most {
		return text
	}
	head := most / 3
	return string(runes[:head]) + "…" + string(runes[len(runes)-(most-head-1):])
}

func (p *picture) text(x, y float64, class, text string) {
	fmt.Fprintf(p, `<text class="%s" x="%.1f" y="%.1f">`, class, x, y)
	_ = xml.EscapeText(p, []byte(text)) // a buffer cannot fail
	p.WriteString("</text>\n")
}

func (p *picture) line(class string, x1, y1, x2, y2 float64) {
	fmt.Fprintf(p, `<path class="%s" d="M%.1f %.1fL%.1f %.1f"/>`+"\n", class, x1, y1, x2, y2)
}

func (p *picture) rect(class string, x, y, width, height float64) {
	fmt.Fprintf(p, `<rect class="%s" x="%.1f" y="%.1f" width="%.1f" height="%.1f"/>`+"\n", class, x, y, width, height)
}
