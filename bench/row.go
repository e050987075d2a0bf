package main

import "time"

// A row is one piece of work, and what ebb is held to on it.
type row struct {
	name, title, section string
	// sides starts with ebb's.
	sides []side

	// Every side gets these. With --quick, quick stands in for sizes.
	work, model, weights string
	sizes, quick         []int
	// random, unless it is nil, is a model that is written in place of downloading one. With
	// --quick, quickRandom stands in for one that is very large.
	random, quickRandom *randomModel

	// A step does so many units of work. With no unit, its time is shown.
	units float64
	unit  string
	// Results may differ by tolerance, as a share of the peer's largest. Only the first
	// compared values count, unless that is 0.
	tolerance float64
	compared  int
	// reference, if it is set, names the only side whose result is compared in that way. The
	// other sides' results must have a cosine of leastCosine to ebb's.
	reference   string
	leastCosine float64

	// subset marks the rows that run at every count of threads, and not just the first.
	subset       bool
	leastThreads int
	rounds       int
	untimed      bool
	// traced records resident size over the first step, for the plot.
	traced bool

	// speed holds least ratios of speed. The first is shown beside the figures.
	speed []target
	// speedAlone, unless it is nil, takes the place of speed with one thread.
	speedAlone []target
	// resident and growth hold greatest ratios of peak resident size: all of it, and the
	// part above the loaded process.
	resident, growth []target
	// aboveState leaves weights and optimizer state out of both.
	aboveState bool
	// leastBytes is the least that the work's tensors could take.
	leastBytes int
	// mostReserved is the greatest ratio of the peak that is reserved on a GPU.
	mostReserved float64
	// mostCollecting is the greatest percentage of the time that collections may take.
	mostCollecting float64
	// latency is the longest that any step may take.
	latency time.Duration
}

// A target is a ratio to a side, or to the best peer if it names none. A ratio of 0
// shows the comparison and asks for nothing.
type target struct {
	ratio   float64
	against string
}
