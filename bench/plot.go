package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

const (
	ink, faint          = "#24292f", "#d8dee4"
	ebbColour, shortage = "#0969da", "#cf222e"
)

var peerColours = []string{"#bc4c00", "#1a7f37", "#cf222e", "#8250df", "#6e7781"}

// A canvas is an SVG picture on white, which reads the same on a dark page.
type canvas struct{ strings.Builder }

func newCanvas(width, height float64, title, subtitle string) *canvas {
	c := &canvas{}
	c.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]g" height="%[2]g" viewBox="0 0 %[1]g %[2]g" font-family="Helvetica, Arial, sans-serif" font-size="12">`, width, height)
	c.printf(`<rect width="100%%" height="100%%" fill="white"/>`)
	c.printf(`<text x="16" y="26" font-size="15" font-weight="bold" fill="%s">%s</text>`, ink, html.EscapeString(title))
	c.text(16, 44, "start", ink, subtitle)
	return c
}

func (c *canvas) printf(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

func (c *canvas) text(x, y float64, anchor, colour, text string) {
	c.printf(`<text x="%.1f" y="%.1f" text-anchor="%s" fill="%s">%s</text>`, x, y, anchor, colour, html.EscapeString(text))
}

func (c *canvas) line(x1, y1, x2, y2 float64, colour string, width float64) {
	c.printf(`<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" stroke="%s" stroke-width="%g"/>`, x1, y1, x2, y2, colour, width)
}

func (c *canvas) finish() string { return c.String() + "</svg>\n" }

// A logAxis puts the values from least to greatest between two coordinates.
type logAxis struct{ least, greatest, from, to float64 }

func (a logAxis) at(value float64) float64 {
	value = min(max(value, a.least), a.greatest)
	return a.from + (a.to-a.from)*math.Log(value/a.least)/math.Log(a.greatest/a.least)
}

// speedPlot has a bar for each row with a peer, at the most threads.
func (r *results) speedPlot() string {
	all := slices.DeleteFunc(r.outcomes(""), func(o outcome) bool {
		return o.Failure != "" || len(o.speed) == 0 || o.section == "goroutines" || o.section == "engines" || o.speedLine(target{}).against == ""
	})
	if len(all) == 0 {
		return ""
	}
	all = byThreads(all)[0]
	const top, step = 80, 19
	bottom, axis := top+step*float64(len(all)), logAxis{0.25, 16, 380, 720}
	c := newCanvas(880, bottom+16, "The speed of ebb, as a ratio to the fastest peer", withThreads(all[0].Threads)+". Past 1, ebb is the faster. The scale is logarithmic, from 0.25 to 16.")
	for ratio := axis.least; ratio <= axis.greatest; ratio *= 2 {
		c.line(axis.at(ratio), top-4, axis.at(ratio), bottom, choose(ratio == 1, ink, faint), 1)
		c.text(axis.at(ratio), top-10, "middle", ink, fmt.Sprint(ratio))
	}
	prefixes := map[string]string{"products": "Product, ", "training": "Training ", "decoding": "GPT-2, "}
	for i, o := range all {
		l, y := o.speedLine(target{}), top+step*(float64(i)+0.5)
		title := o.title
		if prefix := prefixes[o.section]; prefix != "" {
			title = prefix + strings.ToLower(title[:1]) + title[1:]
		}
		c.text(axis.from-8, y+4, "end", ink, title)
		c.line(axis.at(1), y, axis.at(l.ratio), y, choose(l.ratio >= 1, ebbColour, shortage), 12)
		c.text(axis.at(max(l.ratio, 1))+6, y+4, "start", ink, l.comparison())
	}
	return c.finish()
}

// concatPlot shows each side's memory over its first run of the concat loop.
func (r *results) concatPlot() string {
	all := r.outcomes("loops")
	i := slices.IndexFunc(all, func(o outcome) bool { return o.traced && o.Failure == "" && o.Sides[0].PeakBytes != 0 })
	if i < 0 {
		return ""
	}
	o := all[i]
	times, sizes := logAxis{1e-3, 1, 70, 620}, logAxis{1, 10, 340, 66}
	for _, s := range o.Sides {
		for _, p := range s.Trace {
			times.greatest, sizes.greatest = max(times.greatest, 1.1*p.Seconds), max(sizes.greatest, 1.3*p.mib())
		}
	}
	c := newCanvas(880, 376, fmt.Sprintf("x = concat(x, delta), %d times, up to %.0f MiB", o.sizes[0], float64(o.leastBytes)/(1<<20)),
		"Resident memory above the loaded process, during the first run of the loop. Both scales are logarithmic.")
	for i, label := range []string{"1 ms", "10 ms", "100 ms", "1 s", "10 s", "100 s"} {
		if seconds := math.Pow10(i - 3); seconds <= times.greatest {
			c.line(times.at(seconds), sizes.from, times.at(seconds), sizes.to, faint, 1)
			c.text(times.at(seconds), sizes.from+18, "middle", ink, label)
		}
	}
	for mib := 1.0; mib <= sizes.greatest; mib *= 4 {
		c.line(times.from, sizes.at(mib), times.to, sizes.at(mib), faint, 1)
		c.text(times.from-6, sizes.at(mib)+4, "end", ink, choose(mib < 1024, fmt.Sprint(mib, " MiB"), fmt.Sprint(mib/1024, " GiB")))
	}
	type curve struct {
		*sample
		colour string
		peak   float64
	}
	var curves []curve
	for i, s := range o.Sides {
		if len(s.Trace) > 0 {
			peak := slices.MaxFunc(s.Trace, func(a, b point) int { return int(a.KiB - b.KiB) }).mib()
			curves = append(curves, curve{s, choose(i == 0, ebbColour, peerColours[max(i-1, 0)%len(peerColours)]), peak})
		}
	}
	slices.SortStableFunc(curves, func(a, b curve) int { return int(1024 * (b.peak - a.peak)) })
	labelY := 0.0
	for _, each := range curves {
		var points []string
		var x, y float64
		for _, p := range each.Trace {
			x, y = times.at(p.Seconds), sizes.at(p.mib())
			points = append(points, fmt.Sprintf("%.1f,%.1f", x, y))
		}
		c.printf(`<polyline points="%s" fill="none" stroke="%s" stroke-width="%d" stroke-linejoin="round"/>`, strings.Join(points, " "), each.colour, choose(each.colour == ebbColour, 3, 2))
		c.printf(`<circle cx="%.1f" cy="%.1f" r="4" fill="%s"/>`, x, y, each.colour)
		labelY = max(labelY+17, sizes.at(each.peak)+4)
		c.text(times.to+14, labelY, "start", each.colour, fmt.Sprintf("%s: %.0f MiB, %.0f ms", each.Name, each.peak, 1000*each.Trace[len(each.Trace)-1].Seconds))
	}
	return c.finish()
}

func (p point) mib() float64 { return float64(p.KiB) / 1024 }
