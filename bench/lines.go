package main

import (
	"fmt"
	"math"
	"slices"
)

// growthLimit is ten times the work, and a tenth more for noise.
const growthLimit = 11

// A line is a line of a table.
type line struct {
	title, unit string
	cells       map[string]string // by the side's name
	// ratio is the first side's figure to that of against, if there is one.
	ratio   float64
	against string
	// goal is the target in words, if there is one.
	goal    string
	verdict verdict
}

type verdict string

const (
	met      verdict = "met"
	missed   verdict = "**missed**"
	failed   verdict = "**failed**"
	unjudged verdict = "not measured"
)

func (l *line) atLeast(ratio float64) { l.judge("≥", ratio, l.ratio >= ratio) }
func (l *line) atMost(ratio float64)  { l.judge("≤", ratio, l.ratio <= ratio) }

func (l *line) judge(sign string, ratio float64, ok bool) {
	if ratio != 0 {
		l.goal, l.verdict = fmt.Sprint(sign, " ", ratio), choose(l.against == "", unjudged, choose(ok, met, missed))
	}
}

// A gauge reads a figure from a sample, as a cost and in words. Less cost is better, and
// no words mean no figure.
type gauge func(*sample) (cost float64, text string)

func (o outcome) lines() []line {
	switch {
	case o.Failure != "":
		return []line{{title: o.title, verdict: failed}}
	case o.untimed:
		l := o.line(o.title, "perplexity", figure(perplexityFigure, 1), o.sides[1].name)
		l.goal, l.verdict = "0.99 to 1.01", choose(l.against == "", unjudged, choose(math.Abs(l.ratio-1) <= 0.01, met, missed))
		return []line{l}
	case o.latency != 0:
		l := o.line(o.title, "ms", o.timeGauge, "")
		l.goal, l.verdict = fmt.Sprint("all ≤ ", o.latency.Milliseconds()), choose(slices.Max(o.Sides[0].Seconds) <= o.latency.Seconds(), met, missed)
		return []line{l}
	case o.section == "growth":
		took := o.line(o.title, "ms", o.timeGauge, o.sides[1].name)
		held := o.line("– peak resident, above the loaded process", "MiB", residentGauge(true, 0), o.sides[1].name)
		took.atMost(growthLimit)
		held.atMost(growthLimit)
		return []line{took, held}
	}
	return slices.Concat(o.speedLines(), o.memoryLines())
}

// line reads every side, and sets the first beside the named one or else the best peer.
func (o outcome) line(title, unit string, read gauge, against string) line {
	l := line{title: title, unit: unit, cells: map[string]string{}}
	first, best := 0.0, math.Inf(1)
	for i, s := range o.Sides {
		if s.Missing != "" {
			continue
		}
		cost, text := read(s)
		if l.cells[s.Name] = text; i == 0 {
			first = cost
		} else if text != "" && cost < best && (s.Name == against || against == "" && !o.sides[i].apart) {
			best, l.ratio, l.against = cost, first/cost, s.Name
		}
	}
	return l
}

func (o outcome) timeGauge(s *sample) (float64, string) {
	shown := summarise(s.Seconds, func(seconds float64) float64 { return choose(o.unit == "", 1000*seconds, o.units/seconds) })
	return choose(o.unit == "", shown.median, 1/shown.median), shown.String()
}

func (o outcome) speedLine(t target) line {
	l := o.line(o.title, choose(o.unit == "", "ms", o.unit), o.timeGauge, t.against)
	if l.against != "" {
		l.ratio = 1 / l.ratio
	}
	l.atLeast(t.ratio)
	return l
}

func (o outcome) speedLines() []line {
	if len(o.speed) == 0 {
		return []line{o.speedLine(target{})}
	}
	var lines []line
	for i, t := range choose(o.Threads == 1 && o.speedAlone != nil, o.speedAlone, o.speed) {
		l := o.speedLine(t)
		if i > 0 {
			l.title, l.unit, l.cells = "– beside "+choose(t.against == "", "the fastest peer", t.against), "", nil
		}
		lines = append(lines, l)
	}
	if count, ok := o.Sides[0].Figures[allocationsFigure]; ok {
		l := line{title: "– Go allocations", unit: "a step", cells: map[string]string{ours.name: fmt.Sprint(count)}}
		l.goal, l.verdict = "0", choose(count == 0, met, missed)
		lines = append(lines, l)
	}
	return lines
}

func (o outcome) memoryLines() (lines []line) {
	state := o.stateBytes()
	add := func(targets []target, title string, aboveLoaded bool) {
		for _, t := range targets {
			l := o.line("– peak resident"+title, "MiB", residentGauge(aboveLoaded, state), t.against)
			l.atMost(t.ratio)
			lines = append(lines, l)
		}
	}
	what := choose(o.section == "training", "weights and optimizer state", "weights")
	add(o.resident, choose(o.aboveState, fmt.Sprintf(", above %.0f MiB of %s", state/(1<<20), what), ""), false)
	add(o.growth, choose(o.aboveState, ", above those and the loaded process", ", above the loaded process"), true)
	l := o.line("– peak tensor bytes", "MiB", figure(peakFigure, 1<<20), "")
	if share, ok := o.Sides[0].Figures[collectingFigure]; ok {
		collecting := o.line("– time in collections", "%", figure(collectingFigure, 1), "")
		if o.mostCollecting != 0 {
			collecting.goal, collecting.verdict = fmt.Sprint("< ", o.mostCollecting), choose(share < o.mostCollecting, met, missed)
		}
		lines = append(lines, l, collecting)
	}
	if o.leastBytes != 0 {
		l.ratio, l.against = o.Sides[0].Figures[peakFigure]/float64(o.leastBytes), "the least"
		l.atMost(1.1)
		lines = append(lines, l)
	}
	return lines
}

// stateBytes is the size of the weights and optimizer state that the row's memory leaves out.
func (o outcome) stateBytes() float64 {
	return choose(o.aboveState, o.Sides[0].Figures[stateFigure], 0)
}

func residentGauge(aboveLoaded bool, state float64) gauge {
	return func(s *sample) (float64, string) {
		// Mapped weights that are never read are not resident, so this can fall below zero.
		mib := max(float64(s.PeakBytes-choose(aboveLoaded, s.LoadedBytes, 0))-state, 4096) / (1 << 20)
		return mib, choose(s.PeakBytes == 0, "", fmt.Sprintf("%.*f", choose(mib < 100, 1, 0), mib))
	}
}

func figure(name string, unit float64) gauge {
	return func(s *sample) (float64, string) {
		value, ok := s.Figures[name]
		return value, choose(ok, fmt.Sprintf("%.2f", value/unit), "")
	}
}

// meanTargets holds what the sections that are judged as a whole are held to.
var meanTargets = map[string][]target{"products": {{ratio: 1}, {0.9, pytorch.name}}, "onnx": {{1, onnxRuntime.name}}}

func meanLines(group []outcome, targets []target) (lines []line) {
	for _, t := range targets {
		l := line{title: fmt.Sprintf("Geometric mean of these %d", len(group)), ratio: 1, against: choose(t.against == "", "the fastest", t.against)}
		for _, o := range group {
			if o.Failure != "" || o.speedLine(t).against == "" {
				l.against = ""
				break
			}
			l.ratio *= math.Pow(o.speedLine(t).ratio, 1/float64(len(group)))
		}
		l.atLeast(t.ratio)
		lines = append(lines, l)
	}
	return lines
}

type summary struct{ least, median, greatest float64 }

func summarise(seconds []float64, convert func(float64) float64) summary {
	v := slices.Clone(seconds)
	for i := range v {
		v[i] = convert(v[i])
	}
	slices.Sort(v)
	return summary{v[0], (v[(len(v)-1)/2] + v[len(v)/2]) / 2, v[len(v)-1]}
}

// String gives the median three digits or more, and the range as many decimals.
func (s summary) String() string {
	decimals := max(2-int(math.Floor(math.Log10(max(s.median, 1e-6)))), 0)
	return fmt.Sprintf("%.*f (%.*f–%.*f)", decimals, s.median, decimals, s.least, decimals, s.greatest)
}
