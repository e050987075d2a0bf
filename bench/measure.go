package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/ebbml/ebb/bench/internal/worker"
	"github.com/ebbml/ebb/hub"
)

const (
	// roundSeconds is long enough to hide the waking of threads, and short enough that
	// all sides see the same machine.
	roundSeconds = 0.1
	// A side is timed in as many rounds as fit in sideSeconds, within these bounds.
	sideSeconds             = 3
	leastRounds, mostRounds = 3, 9
)

// measure fails if ebb does, or if results differ. A peer that cannot run is noted.
func measure(ctx context.Context, set *settings, t trial) (m measurement, err error) {
	m = measurement{Date: time.Now().UTC().Format(time.DateOnly), Threads: t.threads, Sizes: t.sizes}
	o := worker.Order{Work: t.work, Threads: t.threads, Sizes: t.sizes, Weights: t.weights}
	if set.quick && t.quick != nil {
		o.Sizes = t.quick
	}
	if model := cmp.Or(choose(set.quick, t.quickRandom, nil), t.random); model != nil {
		o.Model, err = set.cached(model.name, "", nil, model.write)
	} else {
		o.Model, err = fetchModel(ctx, t.model, t.work)
	}
	if err != nil {
		return m, err
	}
	var running []*process
	for i, s := range t.sides {
		m.Sides = append(m.Sides, &sample{Name: s.name})
		if i > 0 && set.without != nil && set.without.MatchString(s.name) {
			m.Sides[i].Missing = "--without " + set.without.String()
			continue
		}
		p, err := s.launch(ctx, &set.installs, o, m.Sides[i], t.traced)
		if err != nil && i == 0 {
			return m, fmt.Errorf("%s: %w", s.name, err)
		} else if err != nil {
			m.Sides[i].Missing = err.Error()
			continue
		}
		defer p.stop()
		switch running = append(running, p); {
		case i == 0:
		case s.name == t.reference || t.reference == "" && !s.apart:
			err = compare(running[0].result, p.result, t.compared, t.tolerance)
		case !s.apart:
			err = compareDirections(running[0].result, p.result, t.leastCosine)
		}
		if err != nil {
			return m, fmt.Errorf("beside %s: %w", s.name, err)
		}
	}
	if t.untimed {
		return m, nil
	}
	return m, timeRounds(running, cmp.Or(set.rounds, choose(set.quick, 1, t.rounds)), t.latency != 0 || set.quick)
}

func (s side) launch(ctx context.Context, in *installs, o worker.Order, into *sample, trace bool) (*process, error) {
	if s.adjust != nil {
		s.adjust(&o)
	}
	cmd, err := s.start(ctx, in, &o)
	if err != nil {
		return nil, err
	}
	return start(cmd, o, into, trace)
}

// fetchModel returns the folder whose files every side reads.
func fetchModel(ctx context.Context, name, work string) (string, error) {
	if name == "" {
		return "", nil
	}
	repo, err := hub.Open(ctx, name)
	if err != nil {
		return "", err
	}
	files := []string{"config.json", "model.safetensors", choose(name == resnetName || name == vitName, "preprocessor_config.json", "tokenizer.json")}
	for _, file := range choose(work == "tokenize", []string{"tokenizer.json"}, files) {
		if _, err := repo.File(ctx, file); err != nil {
			return "", err
		}
	}
	// Converters read the chat template from this.
	if name == smolName {
		_, err = repo.File(ctx, "tokenizer_config.json")
	}
	return repo.Dir(), err
}

// timeRounds times each side once in every round. Unless the count of rounds is fixed, a
// slow side skips some, so that its few timings are still spread over the whole run.
func timeRounds(running []*process, fixed int, singleSteps bool) error {
	rounds := cmp.Or(fixed, mostRounds)
	for round := range rounds {
		for i, p := range running {
			var err error
			if round == 0 {
				err = p.timeFirstRound(fixed, singleSteps)
			} else if p.Missing == "" && len(p.Seconds)*(rounds-1) <= round*(p.rounds-1) {
				err = p.timeRound()
			}
			if err != nil && i == 0 {
				return fmt.Errorf("%s: %w", p.Name, err)
			} else if err != nil {
				*p.sample = sample{Name: p.Name, Missing: err.Error()}
			}
		}
	}
	return nil
}

func (p *process) timeRound() error {
	seconds, err := p.time(p.steps)
	p.Seconds = append(p.Seconds, seconds)
	return err
}

// timeFirstRound finds the count of steps that fills a round, which also warms the worker up.
func (p *process) timeFirstRound(fixed int, singleSteps bool) error {
	for p.steps = 1; ; p.steps *= 4 {
		seconds, err := p.time(p.steps)
		if err != nil {
			return err
		}
		p.rounds = cmp.Or(fixed, int(min(max(sideSeconds/seconds, leastRounds), mostRounds)))
		if p.steps == 1 && (singleSteps || seconds > roundSeconds) {
			p.Seconds = []float64{seconds}
			return nil
		}
		if seconds*float64(p.steps) > roundSeconds/4 {
			p.steps = int(math.Ceil(roundSeconds / seconds))
			return p.timeRound()
		}
	}
}

// compare looks at the first count values, or at all if count is 0. They may differ by a
// share of the peer's largest.
func compare(ours, theirs []float64, count int, tolerance float64) error {
	if len(ours) != len(theirs) || len(ours) == 0 {
		return fmt.Errorf("ebb gives %d values, and the peer %d", len(ours), len(theirs))
	}
	largest := 0.0
	for _, v := range theirs {
		largest = max(largest, math.Abs(v))
	}
	for i := range min(cmp.Or(count, len(ours)), len(ours)) {
		if !(math.Abs(ours[i]-theirs[i]) <= tolerance*largest) {
			return fmt.Errorf("the results differ: value %d is %v in ebb, and %v in the peer", i, ours[i], theirs[i])
		}
	}
	return nil
}

// compareDirections is for a peer that rounds too coarsely for single values to be compared.
func compareDirections(ours, theirs []float64, leastCosine float64) error {
	if len(ours) != len(theirs) {
		return fmt.Errorf("ebb gives %d values, and the peer %d", len(ours), len(theirs))
	}
	var product, ourSquares, theirSquares float64
	for i, v := range ours {
		product, ourSquares, theirSquares = product+v*theirs[i], ourSquares+v*v, theirSquares+theirs[i]*theirs[i]
	}
	if cosine := product / math.Sqrt(ourSquares*theirSquares); !(cosine >= leastCosine) {
		return fmt.Errorf("the results differ: their cosine is %.3f", cosine)
	}
	return nil
}
